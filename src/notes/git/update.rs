//! Puts pulled files in place: each whole or not at all, on no receipt, and never over an edit.
//!
//! It keeps no journal. What a kill leaves half done is committed by the next sync like any edit, and merges with
//! the remote because it is the same.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::AtFlags;

use super::{
    checkout::Checkout,
    conflicts::{is_copy, marked_name, shown},
    dot_git::DotGit,
    ignoring::{exclude, is_rules},
};
use crate::{
    domain::failure::Advice,
    guard::people,
    notes::{Notes, history::scan},
    services::git::{Id, fields, listed},
    sys::{blocking, random, safe_fs, text},
};

const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";
const SET_ASIDE: &str = " (set aside ";

struct Pulled {
    path: PathBuf,
    is_new: bool,
    is_deleted: bool,
    is_submodule: bool,
    /// Of the file that it replaces, when that was found unedited.
    stamp: Option<i64>,
}

fn stamp(root: &Path, path: &Path) -> Option<i64> {
    scan::one(root, path).map(|entry| entry.seen.stamp)
}

impl Checkout<'_> {
    /// Takes the files from `old` to `new`, and returns how many differ. `None` if one of them has been edited
    /// since `old`; some may have been written by then.
    pub async fn update_files(&self, old: Option<&Id>, new: &Id) -> Result<Option<usize>> {
        let from = self.mirror.tree_of(old).await?;
        let diff =
            self.mirror.git().run(&["diff-tree", "-r", "-z", "--no-renames", from.as_str(), new.as_str()]).await?;
        let root = self.root.clone();
        let mut files = blocking::run(move || parse(&root, &diff)).await?;
        let private = self.private_paths();
        files.retain(|file| !private.iter().any(|private| file.path.starts_with(private)));
        let edited: HashSet<_> = self.changed_since(old).await?.into_iter().map(|(path, _)| path).collect();
        if files.iter().any(|file| edited.contains(&file.path)) {
            return Ok(None);
        }
        if files.iter().any(|file| is_rules(&file.path)) && self.is_notes() {
            self.remember_ignored().await?;
        }
        let stage = self.stage(new, &files).await.map_err(cannot_write)?;
        put_in_order(&mut files);
        let root = self.root.clone();
        let write = move |notes: Notes| {
            let mut is_whole = true;
            for file in &files {
                let failed = || file.path.display().to_string();
                is_whole = is_whole && file.put(notes, &root, &stage).with_context(failed)?;
            }
            fs::remove_dir_all(&stage)?;
            Ok(is_whole.then_some(files.len()))
        };
        self.notes.run(write).await.map_err(cannot_write)
    }

    /// Has git write the new files into a folder of the mirror. It refuses any path such as `.git/config` or `../a`.
    async fn stage(&self, commit: &Id, files: &[Pulled]) -> Result<PathBuf> {
        let (stage, index) = (self.mirror.dir.join("stage"), self.mirror.dir.join("stage-index"));
        let own = stage.clone();
        blocking::run(move || fs::remove_dir_all(&own).or(Ok(())).and_then(|()| fs::create_dir(&own))).await??;
        let git = async || anyhow::Ok(self.git().await?.env("GIT_WORK_TREE", &stage).env("GIT_INDEX_FILE", &index));
        git().await?.run(&["read-tree", commit.as_str()]).await?;
        let paths = listed(files.iter().filter(|file| !file.is_deleted).map(|file| &file.path));
        git().await?.input(paths).run(&["checkout-index", "-z", "--stdin"]).await?;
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
    /// False if the file has been edited.
    fn put(&self, notes: Notes, root: &Path, stage: &Path) -> Result<bool> {
        let (real, staged) = (root.join(&self.path), stage.join(&self.path));
        if self.is_submodule {
            // Its files are never fetched. Git wants an empty folder in its place.
            let make = || Ok(self.is_deleted || safe_fs::parent(&real.join("inside"), true).is_ok());
            return notes.change_unseen(&real, make).map(|_| true);
        }
        let mut expected = self.stamp;
        if self.is_new {
            let is_no_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|found| !found.is_dir());
            let above = real.ancestors().skip(1).take_while(|path| *path != root).filter(is_no_folder).last();
            let is_other = real.symlink_metadata().is_ok() && !is_same(&real, &staged);
            if let Some(in_the_way) = above.or(is_other.then_some(&real)) {
                set_aside(notes, root, in_the_way)?;
            }
            expected = stamp(root, &self.path).filter(|_| is_same(&real, &staged));
        }
        notes.change_unseen(&real, || {
            if stamp(root, &self.path) != expected {
                return Ok(false);
            }
            if self.is_deleted { remove(root, &real) } else { replace(&real, &staged) }.map(|()| true)
        })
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
fn set_aside(notes: Notes, root: &Path, real: &Path) -> Result<()> {
    let (dir, name) = safe_fs::parent(real, false)?;
    if notes.change_unseen(real, || Ok(rustix::fs::unlinkat(&dir, name, AtFlags::REMOVEDIR).is_ok()))? {
        return Ok(());
    }
    exclude(&DotGit::of(root), &[format!("*{SET_ASIDE}*")])?;
    let aside = marked_name(real, SET_ASIDE, &random::hex(4)?);
    let new_name = aside.file_name().unwrap_or_default();
    notes.change_unseen_together(&[real, &aside], || Ok(rustix::fs::renameat(&dir, name, &dir, new_name)?))?;
    let [old, new] = [real, &aside].map(|path| shown(path.strip_prefix(root).unwrap_or(path)));
    let text = format!("A pull needed the name {old}. What was there is not in git, so I have renamed it to {new}.");
    notes.store.run_blocking(|db| people::tell_owner(db, notes.config, &text)).map(drop)
}

/// The folders that it leaves empty go too.
pub(super) fn remove(root: &Path, real: &Path) -> Result<()> {
    let unlink = |path: &Path, flags| {
        let (dir, name) = safe_fs::parent(path, false)?;
        anyhow::Ok(rustix::fs::unlinkat(dir, name, flags)?)
    };
    unlink(real, AtFlags::empty())?;
    let _ = real.ancestors().skip(1).take_while(|dir| *dir != root).try_for_each(|dir| unlink(dir, AtFlags::REMOVEDIR));
    Ok(())
}

fn replace(real: &Path, staged: &Path) -> Result<()> {
    if let Ok(target) = fs::read_link(staged) {
        let (dir, name) = safe_fs::parent(real, true)?;
        let temporary = safe_fs::temporary_name()?;
        rustix::fs::symlinkat(target, &dir, &temporary)?;
        return Ok(rustix::fs::renameat(&dir, &temporary, &dir, name)?);
    }
    let new = staged.metadata()?.permissions().mode();
    // Git knows only whether a file can be run. The rest of its permissions stay.
    let mode = match real.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|old| old.permissions().mode()) {
        Some(old) if new & 0o100 == 0 => old & !0o111,
        Some(old) => old | (old & 0o444) >> 2,
        None => new,
    };
    Ok(safe_fs::write_from(real, fs::File::open(staged)?, Some(mode))?)
}
