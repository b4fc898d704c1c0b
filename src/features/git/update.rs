//! Puts pulled files in place, each through an edit.
//!
//! A pull into the notes ends whole or not at all. Half of one would be committed as this side's own work, and its
//! lines could then come twice.

use std::{
    collections::HashSet,
    fmt,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    checkout::Checkout,
    command::{fields, listed},
    conflict_names::{is_copy, marked_name, shown},
    dot_git::DotGit,
    ignoring::{exclude, is_rules},
    merge::is_prose,
    mirror::Id,
    pull::pull_whole,
};
use crate::{
    engine::{
        failure::Advice,
        files::{
            edit::{
                Editor,
                present::{Present, Wanted},
            },
            handle::Notes,
            history::scan,
        },
        people,
    },
    sys::{blocking, merge, random, safe_fs, text},
};

const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";
const SET_ASIDE: &str = " (set aside ";

struct Pulled {
    path: PathBuf,
    is_new: bool,
    is_deleted: bool,
    is_submodule: bool,
    /// Of the file that it replaces, if that was found unedited.
    stamp: Option<i64>,
}

/// Folders of the mirror, with the pulled files as they are to be, and as they were.
struct Stage {
    new: PathBuf,
    old: PathBuf,
}

/// A file has been edited in a way that the next merge must settle.
#[derive(Debug)]
struct Edited;

impl fmt::Display for Edited {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("it has been edited meanwhile")
    }
}

fn stamp(root: &Path, path: &Path) -> Option<i64> {
    scan::one(root, path).map(|entry| entry.seen.stamp)
}

impl Checkout<'_> {
    /// Takes the files from `old` to `new`, and returns how many differ. `None` if one of them has been edited
    /// since `old`, and does not merge.
    pub async fn update_files(&self, old: Option<&Id>, new: &Id) -> Result<Option<usize>> {
        let from = self.mirror.tree_of(old).await?;
        let diff =
            self.mirror.git().run(&["diff-tree", "-r", "-z", "--no-renames", from.as_str(), new.as_str()]).await?;
        let root = self.root.clone();
        let mut files = blocking::run(move || parse(&root, &diff)).await?;
        let private = self.private_paths();
        files.retain(|file| !private.iter().any(|private| file.path.starts_with(private)));
        // A clone has git's own history, and the first files of the notes replace nothing.
        let recorded = if self.is_notes() { old.map(|old| (old.clone(), new.clone())) } else { None };
        let can_merge = |file: &Pulled| {
            recorded.is_some() && !file.is_new && !file.is_deleted && !file.is_submodule && is_prose(&file.path)
        };
        let edited: HashSet<_> = self.changed_since(old).await?.into_iter().map(|(path, _)| path).collect();
        for file in files.iter_mut().filter(|file| edited.contains(&file.path)) {
            if !can_merge(file) {
                return Ok(None);
            }
            file.stamp = Some(0);
        }
        // A note that has just been begun under the same name is merged, once it is committed.
        let is_taken =
            |file: &&Pulled| recorded.is_some() && file.is_new && file.stamp.is_some() && is_prose(&file.path);
        let taken: HashSet<_> = files.iter().filter(is_taken).map(|file| &file.path).collect();
        if !taken.is_empty() && self.untracked().await?.iter().any(|path| taken.contains(path)) {
            return Ok(None);
        }
        if files.iter().any(|file| is_rules(&file.path)) && self.is_notes() {
            self.remember_ignored().await?;
        }
        let stage = Stage {
            new: self
                .stage("stage", new, listed(files.iter().filter(|file| !file.is_deleted).map(|file| &file.path)))
                .await
                .map_err(cannot_write)?,
            old: self
                .stage("stage-old", &from, listed(files.iter().filter(|file| can_merge(file)).map(|file| &file.path)))
                .await
                .map_err(cannot_write)?,
        };
        put_in_order(&mut files);
        let root = self.root.clone();
        let write = move |notes: Notes| {
            let put = |editor: &Editor, file: &Pulled| {
                file.put(editor, &root, &stage).with_context(|| file.path.display().to_string())
            };
            let put_all = |editor: &Editor| files.iter().try_for_each(|file| put(editor, file));
            let written = match &recorded {
                Some((old, new)) => pull_whole(notes, old, new, put_all),
                None => put_all(&notes.editor(None)?),
            };
            [&stage.new, &stage.old].into_iter().try_for_each(fs::remove_dir_all)?;
            match written {
                Err(error) if error.is::<Edited>() => Ok(None),
                written => written.map(|()| Some(files.len())),
            }
        };
        self.notes.run(write).await.map_err(cannot_write)
    }

    /// Has git write `paths` into a folder of the mirror. It refuses any path such as `.git/config` or `../a`.
    async fn stage(&self, name: &str, tree: &Id, paths: Vec<u8>) -> Result<PathBuf> {
        let (stage, index) = (self.mirror.dir.join(name), self.mirror.dir.join("stage-index"));
        let own = stage.clone();
        blocking::run(move || fs::remove_dir_all(&own).or(Ok(())).and_then(|()| fs::create_dir(&own))).await??;
        if !paths.is_empty() {
            let git = async || anyhow::Ok(self.git().await?.env("GIT_WORK_TREE", &stage).env("GIT_INDEX_FILE", &index));
            git().await?.run(&["read-tree", tree.as_str()]).await?;
            git().await?.input(paths).run(&["checkout-index", "-z", "--stdin"]).await?;
        }
        Ok(stage)
    }
}

fn cannot_write(error: anyhow::Error) -> anyhow::Error {
    let cause = text::one_line(&format!("{error:#}"), 500);
    Advice(format!("A pulled file cannot be written ({cause}). Make room for it here, or rename it at the remote."))
        .into()
}

/// So that a kill at any point loses no text: a conflict's copy is there before its note is replaced, and a renamed
/// note before its old name goes. Only what is in the way of a new file is deleted first.
fn put_in_order(files: &mut [Pulled]) {
    // Some file systems take two spellings for one name.
    let folded = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    let new: HashSet<_> = files.iter().filter(|file| file.is_new).map(|file| folded(&file.path)).collect();
    let folders: HashSet<_> = new.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let is_in_the_way = |path: PathBuf| folders.contains(&*path) || path.ancestors().any(|it| new.contains(it));
    files.sort_by_cached_key(|file| match file {
        Pulled { is_new: true, path, .. } if is_copy(path) => 0,
        Pulled { is_deleted: true, path, .. } if is_in_the_way(folded(path)) => 1,
        Pulled { is_deleted: false, .. } => 2,
        Pulled { is_deleted: true, .. } => 3,
    });
}

fn parse(root: &Path, diff: &[u8]) -> Vec<Pulled> {
    let file = |[modes, path]: &[&std::ffi::OsStr; 2]| {
        let mut modes = modes.to_str()?.trim_start_matches(':').split(' ');
        let (old, new) = (modes.next()?, modes.next()?);
        Some(Pulled {
            path: path.into(),
            is_new: old == ABSENT || old == SUBMODULE,
            is_deleted: new == ABSENT,
            is_submodule: new == SUBMODULE || (old == SUBMODULE && new == ABSENT),
            stamp: stamp(root, path.as_ref()),
        })
    };
    Vec::from_iter(fields(diff)).as_chunks().0.iter().filter_map(file).collect()
}

impl Pulled {
    fn put(&self, editor: &Editor, root: &Path, stage: &Stage) -> Result<()> {
        let (real, staged) = (root.join(&self.path), stage.new.join(&self.path));
        if self.is_submodule {
            // Its files are never fetched. Git wants an empty folder in its place.
            let make = |present: &Present| match present.found {
                None if !self.is_deleted => Ok(Wanted::Folder { mode: libc::S_IFDIR | 0o755 }),
                _ => Ok(Wanted::AsItIs),
            };
            return editor.change(&real, make).map(drop);
        }
        let mut expected = self.stamp;
        if self.is_new && self.stamp.is_none() && real.is_file() && is_prose(&self.path) {
            bail!(Edited);
        }
        if self.is_new {
            let is_no_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|found| !found.is_dir());
            let above = real.ancestors().skip(1).take_while(|path| *path != root).filter(is_no_folder).last();
            let is_other = real.symlink_metadata().is_ok() && !is_same(&real, &staged);
            if let Some(in_the_way) = above.or(is_other.then_some(&real)) {
                set_aside(editor, root, in_the_way)?;
            }
            // The stamp comes first, so that a write during the comparison shows.
            expected = stamp(root, &self.path);
            if !is_same(&real, &staged) {
                expected = None;
            }
        }
        editor.change(&real, |present| match stamp(root, &self.path) == expected {
            true if self.is_deleted => Ok(Wanted::Gone),
            true => as_staged(&staged, present),
            false => self.merged(stage, present).map_or_else(|| bail!(Edited), |merged| Ok(Wanted::bytes(merged))),
        })?;
        if self.is_deleted { editor.remove_empty_folders(root, &real) } else { Ok(()) }
    }

    /// With what has been written to the note since the commit.
    fn merged(&self, stage: &Stage, present: &Present) -> Option<Vec<u8>> {
        let read = |folder: &Path| safe_fs::read(&folder.join(&self.path), 20_000_000).ok();
        merge::both(
            &read(&stage.old)?,
            if present.found?.is_file() { present.bytes()? } else { return None },
            &read(&stage.new)?,
        )
    }
}

fn is_same(real: &Path, staged: &Path) -> bool {
    let content = |path: &Path| {
        let target = fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes());
        target.or_else(|_| safe_fs::read(path, staged.metadata()?.len())).ok()
    };
    content(staged).is_some_and(|new| content(real) == Some(new))
}

/// For an ignored file or folder, which no commit holds. It stays ignored under its new name.
fn set_aside(editor: &Editor, root: &Path, real: &Path) -> Result<()> {
    if !real.is_symlink() && real.read_dir().is_ok_and(|mut inside| inside.next().is_none()) {
        return editor.change(real, |_| Ok(Wanted::Gone)).map(drop);
    }
    exclude(&DotGit::of(root), &[format!("*{SET_ASIDE}*")])?;
    let aside = marked_name(real, SET_ASIDE, &random::hex(4)?);
    editor.rename(real, &aside, None, None)?;
    let [old, new] = [real, &aside].map(|path| shown(path.strip_prefix(root).unwrap_or(path)));
    let text = format!("A pull needed the name {old}. What was there is not in git, so I have renamed it to {new}.");
    let Notes { store, viewer, .. } = editor.notes;
    store.run_blocking(|db| people::tell_owner(db, &viewer.config, &text)).map(drop)
}

fn as_staged(staged: &Path, present: &Present) -> Result<Wanted> {
    if let Ok(target) = fs::read_link(staged) {
        return Ok(Wanted::Link(target.into_os_string().into_encoded_bytes()));
    }
    let new = staged.metadata()?.permissions().mode();
    // Git knows only whether a file can be run. The rest of its permissions stay.
    let mode = match present.found.filter(|old| old.is_file()).map(|old| old.mode) {
        Some(old) if new & 0o100 == 0 => old & !0o111,
        Some(old) => old | (old & 0o444) >> 2,
        None => new,
    };
    Ok(Wanted::Copy { of: File::open(staged)?, mode: Some(mode) })
}
