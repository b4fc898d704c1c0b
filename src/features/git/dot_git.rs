//! The `.git` of a working folder. An agent can write it, so it is only ever read and written as data.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{mirror::Id, remote::is_branch};
use crate::{
    engine::failure::Advice,
    sys::{safe_fs, text},
};

const MAX_FILE_BYTES: u64 = 200_000_000;
const UNFINISHED: [&str; 5] = ["MERGE_HEAD", "rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
/// With these, its objects or branches are not where Evie looks for them.
const UNUSUAL: [&str; 3] = ["commondir", "reftable", "objects/info/alternates"];

#[derive(Clone)]
pub struct DotGit(PathBuf);

/// What is checked out.
#[derive(Clone, PartialEq)]
pub struct Head {
    pub branch: String,
    /// `None` before the first commit.
    pub commit: Option<Id>,
}

/// For git's config and attributes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl DotGit {
    /// `root` is a real path.
    pub fn of(root: &Path) -> Self {
        Self(root.join(".git"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.0.join(name);
        match safe_fs::read(&path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.0.join(name);
        // Among the refs, git would take such a file for damage.
        safe_fs::leftovers_beside(&path).for_each(|draft| _ = safe_fs::remove_file(&draft));
        safe_fs::write(&path, content.as_ref(), None).with_context(|| format!("cannot write {}", path.display()))
    }

    fn has(&self, name: &str) -> bool {
        self.0.join(name).symlink_metadata().is_ok()
    }

    /// `None` if there is no repository yet. It fails where somebody is in the middle of using git.
    pub fn head(&self) -> Result<Option<Head>> {
        let place = self.0.parent().unwrap_or(&self.0).display();
        let is_elsewhere = self.0.symlink_metadata().is_ok_and(|found| !found.is_dir());
        if is_elsewhere || UNUSUAL.iter().any(|name| self.has(name)) {
            bail!(Advice(format!(
                "{place} is a worktree, a submodule or another unusual repository. Use a plain clone there."
            )));
        }
        let busy = format!("A merge or a rebase is unfinished in {place}. Finish it, or abort it.");
        ensure!(!UNFINISHED.iter().any(|name| self.has(name)), Advice(busy));
        let Some(head) = self.read("HEAD")? else { return Ok(None) };
        let head = text::decode(&head);
        let branch = head.trim().strip_prefix("ref: refs/heads/").filter(|name| is_branch(name));
        let branch = branch.with_context(|| Advice(format!("{place} is on no branch. Use `git switch` there.")))?;
        Ok(Some(Head { branch: branch.into(), commit: self.reference(&format!("refs/heads/{branch}"))? }))
    }

    pub fn reference(&self, name: &str) -> Result<Option<Id>> {
        if let Some(loose) = self.read(name)? {
            return text::decode(&loose).trim().parse().map(Some);
        }
        let packed = text::decode(&self.read("packed-refs")?.unwrap_or_default());
        let mut lines = packed.lines().filter_map(|line| line.split_once(' '));
        lines.find(|(_, its)| *its == name).map(|(id, _)| id.parse()).transpose()
    }

    /// Makes a repository with no commit, as `git clone` would have set it up. `HEAD` comes last, so that a kill
    /// leaves none that counts as made.
    pub fn create(&self, url: &str, branch: &str) -> Result<()> {
        for folder in ["objects/pack", "refs/heads"] {
            self.make_folder(folder)?;
        }
        if !self.has("config") {
            let config = format!(
                "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\
                 [remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\
                 [branch {}]\n\tremote = origin\n\tmerge = {}\n",
                quoted(url),
                quoted(branch),
                quoted(&format!("refs/heads/{branch}"))
            );
            self.write("config", config)?;
        }
        self.write("HEAD", format!("ref: refs/heads/{branch}\n"))
    }

    fn make_folder(&self, name: &str) -> io::Result<()> {
        safe_fs::parent(&self.0.join(name).join("inside"), true).map(drop)
    }
}
