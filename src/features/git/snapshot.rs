//! Reads a working folder's files into a tree, as `git add --all` would.

use std::{
    collections::{BTreeSet, HashSet},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use rustix::fs::Access;
use wildmatch::WildMatch;

use super::{
    checkout::Checkout,
    command::{fields, listed},
    conflict_names::shown,
    mirror::Id,
    secrets,
};
use crate::{
    engine::failure::Advice,
    sys::{blocking, safe_fs, text},
};

/// GitHub refuses a larger one, and a commit that has it could then never be pushed.
const MAX_FILE_BYTES: u64 = 100_000_000;
const TRIES: usize = 10;
/// Without these filters' programs, a commit would hold a secret in the clear, or a large file whole.
const NEEDED_FILTERS: [&str; 4] = ["lfs", "crypt", "annex", "sops"];

pub struct Snapshot {
    pub tree: Id,
    pub deleted: usize,
    /// Files that are too large, or cannot be read.
    pub left_out: Vec<PathBuf>,
    /// Those that are left out of the notes' sync because they hold a key or a password.
    pub secret: Vec<PathBuf>,
    pub changed: Vec<PathBuf>,
}

/// What the folder's own index says. It is what somebody who runs git there has left.
struct Staged {
    files: HashSet<PathBuf>,
    /// Those that have not been touched since git took them in.
    untouched: HashSet<PathBuf>,
}

fn paths<T: FromIterator<PathBuf>>(output: &[u8]) -> T {
    fields(output).map(PathBuf::from).collect()
}

fn can_be_stored(file: &Path) -> bool {
    let is_unfit = |found: std::fs::Metadata| match found.is_file() {
        true => found.len() > MAX_FILE_BYTES || rustix::fs::access(file, Access::READ_OK).is_err(),
        false => !found.is_symlink() && !found.is_dir(),
    };
    !file.symlink_metadata().is_ok_and(is_unfit)
}

impl Checkout<'_> {
    /// With half of a move in it, a merge would bring the note back under its old name too.
    pub async fn snapshot(&self, commit: Option<&Id>) -> Result<Snapshot> {
        for _ in 0..TRIES {
            // A move that has begun has mended its links by then.
            self.notes.run(|notes| notes.editor(None).map(drop)).await?;
            if let Some(snapshot) = self.try_snapshot(commit).await? {
                return Ok(snapshot);
            }
        }
        bail!("files kept moving while I read them")
    }

    /// The files that the index lacks.
    pub async fn untracked(&self) -> Result<Vec<PathBuf>> {
        Ok(paths(&self.git().await?.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?))
    }

    /// `None` if a file may have moved meanwhile.
    async fn try_snapshot(&self, commit: Option<&Id>) -> Result<Option<Snapshot>> {
        let mut changes = self.changed_since(commit).await?;
        let mut new = self.untracked().await?;
        let seen: HashSet<_> = new.iter().cloned().collect();
        self.keep_ignoring(&mut new).await?;
        changes.extend(new.iter().map(|path| (path.clone(), false)));
        for path in new.into_iter().filter(|path| safe_fs::is_left_by_a_kill(path)) {
            let (root, real) = (self.root.clone(), self.root.join(path));
            let _ = self.notes.run(move |notes| notes.editor(None)?.remove_with_folders(&root, &real)).await;
        }
        let viewer = &self.mirror.viewer;
        let withheld = self.withheld.as_ref();
        let mut private = self.private_paths();
        let log = safe_fs::real_path(&viewer.notes.log_dir)?;
        let log = log.strip_prefix(&self.root).ok().filter(|log| log.iter().count() > 0);
        if withheld.is_some_and(|withheld| withheld.daily_log) {
            private.extend(log.map(PathBuf::from));
        }
        // A repository inside the folder is listed with a slash at its end.
        changes.retain(|(path, _)| {
            !path.as_os_str().as_bytes().ends_with(b"/")
                && !safe_fs::is_temporary(path)
                && !private.iter().any(|private| path.starts_with(private))
        });
        let mut secret = Vec::new();
        if let Some(withheld) = withheld
            && !changes.is_empty()
        {
            let (root, allowed) =
                (self.root.clone(), Vec::from_iter(withheld.allowed_secrets.iter().map(|it| WildMatch::new(it))));
            let sort = move || {
                let is_allowed = |path: &Path| allowed.iter().any(|pattern| pattern.matches(&path.to_string_lossy()));
                let is_secret = |(path, is_deleted): &mut (PathBuf, bool)| {
                    !*is_deleted && !is_allowed(path) && secrets::holds_secret(&root.join(path))
                };
                (changes.extract_if(.., is_secret).map(|(path, _)| path).collect(), changes)
            };
            (secret, changes) = blocking::run(sort).await?;
        }
        if changes.is_empty() {
            let tree = self.mirror.tree_of(commit).await?;
            return Ok(Some(Snapshot { tree, deleted: 0, left_out: Vec::new(), secret, changed: Vec::new() }));
        }
        let rules = safe_fs::read(&self.root.join(".gitignore"), MAX_FILE_BYTES).unwrap_or_default();
        if rules.contains(&0) || (rules.contains(&b'\r') && !rules.contains(&b'\n')) {
            let advice = "Git cannot read .gitignore as it is saved, and would ignore nothing. Save it as UTF-8, with LF or CRLF.";
            bail!(Advice(advice.into()));
        }
        let staged = self.staged().await?;
        let mut removed: HashSet<_> =
            changes.iter().filter(|(_, is_deleted)| *is_deleted).map(|it| it.0.clone()).collect();
        if !staged.files.is_empty() {
            // `git rm --cached`, and a new rule to ignore it.
            let ignored =
                self.git().await?.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await?;
            removed.extend(paths::<Vec<_>>(&ignored).into_iter().filter(|path| !staged.files.contains(path)));
        }
        let mut added: Vec<_> =
            changes.into_iter().map(|(path, _)| path).filter(|path| !removed.contains(path)).collect();
        let unusable = self.check_attributes(&added, &staged).await?;
        let root = self.root.clone();
        let sort = move || {
            let left_out = added.extract_if(.., |path| unusable.contains(path) || !can_be_stored(&root.join(path)));
            (left_out.collect(), added)
        };
        let (left_out, added) = blocking::run(sort).await?;
        self.git().await?.input(listed(&removed)).run(&["update-index", "-z", "--force-remove", "--stdin"]).await?;
        let add = ["update-index", "-z", "--add", "--remove", "--replace", "--stdin"];
        self.git().await?.input(listed(&added)).run(&add).await?;
        let has_lost_one =
            !removed.is_empty() || added.iter().any(|path| self.root.join(path).symlink_metadata().is_err());
        let is_late = |path: &PathBuf| !seen.contains(path) && !safe_fs::is_temporary(path);
        if (has_lost_one && self.untracked().await?.iter().any(is_late))
            || (!seen.is_empty() && !self.git().await?.run(&["ls-files", "-z", "--deleted"]).await?.is_empty())
        {
            return Ok(None);
        }
        Ok(Some(Snapshot {
            tree: self.git().await?.text(&["write-tree"]).await?.parse()?,
            deleted: removed.len(),
            left_out,
            secret,
            changed: BTreeSet::from_iter(added.into_iter().chain(removed)).into_iter().collect(),
        }))
    }

    /// Empty where there is no index, or one that git cannot read from here.
    async fn staged(&self) -> Result<Staged> {
        let (dot_git, copy) = (self.dot_git.clone(), self.mirror.dir.join("their-index"));
        let own = copy.clone();
        blocking::run(move || anyhow::Ok(std::fs::write(own, dot_git.read("index")?.unwrap_or_default())?)).await??;
        let ask = async |arguments: &[&str]| {
            anyhow::Ok(self.git().await?.env("GIT_INDEX_FILE", &copy).try_run(arguments).await?.output)
        };
        let touched = ask(&["diff-files", "-z", "--name-only", "--ignore-submodules=all"]).await?;
        // A `git stash pop` that has left markers in a note, for one.
        if let Some(unmerged) =
            fields(&ask(&["diff-files", "-z", "--name-only", "--ignore-submodules=all", "--diff-filter=U"]).await?)
                .next()
        {
            bail!(Advice(format!(
                "Git has left a conflict in {}. Resolve it, and `git add` it.",
                shown(unmerged.as_ref())
            )));
        }
        let files: HashSet<_> = paths(&ask(&["ls-files", "-z"]).await?);
        Ok(Staged { untouched: &files - &paths(&touched), files })
    }

    /// Fails if one of `changed` needs a filter. Members can write the shared folder's attributes, and must not be
    /// able to stop the sync, so such files there are only returned.
    async fn check_attributes(&self, changed: &[PathBuf], staged: &Staged) -> Result<HashSet<PathBuf>> {
        let check = ["check-attr", "-z", "--stdin", "filter"];
        let answer = self.git().await?.input(listed(changed)).run(&check).await?;
        let mut unusable = HashSet::new();
        for [path, _, value] in Vec::from_iter(fields(&answer)).as_chunks::<3>().0 {
            let (path, value) = (Path::new(path), value.to_string_lossy());
            if ["unspecified", "unset"].contains(&&*value) {
                continue;
            }
            // A file that differs from its commit without having been touched went through a real filter.
            let is_needed = NEEDED_FILTERS.iter().any(|name| value.contains(name)) || staged.untouched.contains(path);
            if is_needed && path.starts_with(&self.mirror.viewer.notes.shared) {
                unusable.insert(path.into());
            } else if is_needed {
                bail!(Advice(format!(
                    "{} needs git's filter {}, and I run no program that the files name. Take it out of \
                     .gitattributes, or sync this folder in another way.",
                    shown(path),
                    text::one_line(&value, 40)
                )));
            }
        }
        Ok(unusable)
    }
}
