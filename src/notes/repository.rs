//! Evie's own git repository. It only ever gets bytes that Evie has read herself, so no hook, filter,
//! attribute or ignore file of the notes can affect it.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result};
use git2::{FileMode, Oid, Signature, build::TreeUpdateBuilder};

use crate::{ids::TaskId, layout, store::Version};

/// With more objects than this, one sync of the whole file system is quicker.
const MAX_SINGLE_SYNCS: usize = 50;

pub struct Repository(git2::Repository);

impl Repository {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(layout::HISTORY);
        git2::Repository::open_bare(&path)
            .or_else(|_| Self::create(&path))
            .map(Self)
            .context("cannot open the notes' history")
    }

    fn create(path: &Path) -> Result<git2::Repository, git2::Error> {
        let repository =
            git2::Repository::init_opts(path, git2::RepositoryInitOptions::new().bare(true).external_template(false))?;
        // The database alone names the latest content of unchanged notes, so `git gc` must not drop it.
        repository.config()?.set_str("gc.pruneExpire", "never")?;
        Ok(repository)
    }

    pub fn keep(&self, mode: u32, content: &[u8]) -> Result<Version> {
        let blob = self.0.blob(content).context("cannot write the notes' history")?;
        Ok(Version { mode, size: content.len() as u64, blob: Some(blob.as_bytes().try_into()?), identity: 0 })
    }

    /// Puts what was just kept on the disk. After a power cut, the database must not name an empty object.
    pub fn sync(&self, blobs: &[[u8; 20]]) -> Result<()> {
        let objects = self.0.path().join("objects");
        if blobs.len() > MAX_SINGLE_SYNCS {
            return Ok(rustix::fs::syncfs(File::open(objects)?)?);
        }
        for [first, rest @ ..] in blobs {
            let folder = objects.join(hex::encode([*first]));
            // One that is not there has been packed by `git gc`.
            if let Ok(object) = File::open(folder.join(hex::encode(rest))) {
                object.sync_data()?;
                File::open(folder)?.sync_all()?;
            }
        }
        Ok(())
    }

    /// Empty for a version that does not exist or was not kept.
    pub fn content(&self, version: Option<Version>) -> Result<Vec<u8>> {
        let Some(blob) = version.and_then(|version| version.blob) else { return Ok(Vec::new()) };
        Ok(self.0.find_blob(Oid::from_bytes(&blob)?).context("the history lacks this content")?.content().into())
    }

    /// Writes `refs/turns/TASK`: the changed files after the turn, on a parent with them before it.
    pub fn commit_turn(&self, task: TaskId, files: &[(&Path, [Option<Version>; 2])]) -> Result<()> {
        let git = &self.0;
        let author = Signature::now("Evie", "evie@localhost")?;
        let empty = git.find_tree(git.treebuilder(None)?.write()?)?;
        let commit = |side: usize, subject: &str, parents: &[&git2::Commit]| -> Result<Oid> {
            let mut tree = TreeUpdateBuilder::new();
            for (path, versions) in files {
                if let Some(Some(version @ Version { blob: Some(blob), .. })) = versions.get(side) {
                    tree.upsert(path, Oid::from_bytes(blob)?, file_mode(version));
                }
            }
            let tree = git.find_tree(tree.create_updated(git, &empty)?)?;
            Ok(git.commit(None, &author, &author, &format!("{subject} {task}"), &tree, parents)?)
        };
        let before = git.find_commit(commit(0, "Before turn", &[])?)?;
        git.reference(&format!("refs/turns/{task}"), commit(1, "Turn", &[&before])?, true, "")?;
        Ok(())
    }

    /// Drops the turns in `old`, and every object that neither a turn nor `in_use` needs.
    pub fn prune(&self, old: &[TaskId], in_use: HashSet<[u8; 20]>) -> Result<()> {
        for mut reference in old.iter().filter_map(|task| self.0.find_reference(&format!("refs/turns/{task}")).ok()) {
            reference.delete()?;
        }
        let mut needed: HashSet<Oid> = in_use.iter().map(|blob| Oid::from_bytes(blob)).collect::<Result<_, _>>()?;
        for reference in self.0.references()? {
            let after = reference?.peel_to_commit()?;
            for commit in after.parents().chain([after.clone()]) {
                needed.extend([commit.id(), commit.tree_id()]);
                commit.tree()?.walk(git2::TreeWalkMode::PreOrder, |_, entry| {
                    needed.insert(entry.id());
                    git2::TreeWalkResult::Ok
                })?;
            }
        }
        for folder in
            fs::read_dir(self.0.path().join("objects"))?.flatten().filter(|folder| folder.file_name().len() == 2)
        {
            for object in fs::read_dir(folder.path())?.flatten() {
                let id = format!("{}{}", folder.file_name().display(), object.file_name().display());
                if id.parse().is_ok_and(|id| !needed.contains(&id)) {
                    fs::remove_file(object.path())?;
                }
            }
        }
        Ok(())
    }
}

fn file_mode(version: &Version) -> FileMode {
    match version {
        _ if version.is_link() => FileMode::Link,
        _ if version.mode & 0o100 != 0 => FileMode::BlobExecutable,
        _ => FileMode::Blob,
    }
}
