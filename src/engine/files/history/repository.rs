//! Evie's own git repository. It only ever gets bytes that Evie has read herself, so no hook, filter,
//! attribute or ignore file of the notes can affect it.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs::{self, File},
    io::Seek,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use git2::{ErrorClass, FileMode, ObjectType, OdbLookupFlags, Oid, Signature, build::TreeUpdateBuilder};
use rustix::fs::AtFlags;

use super::{changes::FileChange, store::Version};
use crate::{
    engine::{failure::Advice, ids::TurnId, layout},
    sys::{disk, safe_fs},
};

/// With more objects than this, one sync of the whole file system is quicker.
const MAX_SINGLE_SYNCS: usize = 50;
/// Plain copies of the files that are too large for a blob, each named by its identity.
const LARGE: &str = "large";
const FULL: &str = "The disk with Evie's state has no room for the history. Make room, or keep large folders out \
                    with notes.exclude.";

pub struct Repository {
    git: git2::Repository,
    /// The objects that [`Self::keep`] has added since the last sync.
    unsynced: RefCell<Vec<Oid>>,
}

impl Repository {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(layout::HISTORY);
        git2::Repository::open_bare(&path)
            .or_else(|_| Self::create(&path))
            .map(|git| Self { git, unsynced: RefCell::default() })
            .with_context(|| format!("cannot open the notes' history; if that lasts, move {} away", path.display()))
    }

    fn create(path: &Path) -> Result<git2::Repository, git2::Error> {
        // Readers open it side by side, and each would remove the files that another is writing.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(made_meanwhile) = git2::Repository::open_bare(path) {
            return Ok(made_meanwhile);
        }
        // Either may be why it does not open. They hold nothing that cannot be made again.
        ["config", "HEAD"].iter().for_each(|file| _ = fs::remove_file(path.join(file)));
        let repository =
            git2::Repository::init_opts(path, git2::RepositoryInitOptions::new().bare(true).external_template(false))?;
        // The database alone names the latest content of unchanged notes, so `git gc` must not drop it.
        repository.config()?.set_str("gc.pruneExpire", "never")?;
        Ok(repository)
    }

    /// What [`Self::keep`] would return.
    pub fn version_of(mode: u32, content: &[u8]) -> Result<Version> {
        let blob = Oid::hash_object(ObjectType::Blob, content)?.as_bytes().try_into()?;
        Ok(Version { mode, size: content.len() as u64, blob: Some(blob), identity: 0 })
    }

    /// Stores the content. If its object is there already, that is checked first, and replaced if it is damaged.
    pub fn keep_sound(&self, mode: u32, content: &[u8]) -> Result<Version> {
        self.find_lost(Self::version_of(mode, content)?.blob.into_iter(), None)?;
        self.keep(mode, content)
    }

    fn large_path(&self, version: Version) -> PathBuf {
        self.git.path().join(LARGE).join(version.identity.to_string())
    }

    /// For a version without a blob.
    pub fn keep_large(&self, version: Version, mut file: &File) -> Result<()> {
        let copy = safe_fs::real_path(&self.large_path(version))?;
        if !copy.exists() {
            ensure!(disk::has_room(self.git.path(), version.size), Advice(FULL.into()));
            file.rewind()?;
            safe_fs::write_from(&copy, file, Some(0o600))?;
        }
        Ok(())
    }

    pub fn large(&self, version: Version) -> Option<File> {
        File::open(self.large_path(version)).ok()
    }

    pub fn prune_large(&self, in_use: &HashSet<i64>) -> Result<()> {
        let copies = self.git.path().join(LARGE).read_dir().into_iter().flatten().flatten();
        let is_used = |copy: &fs::DirEntry| {
            copy.file_name().to_string_lossy().parse().is_ok_and(|identity| in_use.contains(&identity))
        };
        Ok(copies.filter(|copy| !is_used(copy)).try_for_each(|copy| fs::remove_file(copy.path()))?)
    }

    pub fn keep(&self, mode: u32, content: &[u8]) -> Result<Version> {
        let id = Oid::hash_object(ObjectType::Blob, content)?;
        if !self.git.path().join("objects").join(loose_path(id)).exists() {
            ensure!(disk::has_room(self.git.path(), content.len() as u64), Advice(FULL.into()));
            self.unsynced.borrow_mut().push(id);
        }
        // If the object exists already, this only renews its file's time, so that the next scan checks it.
        let blob = self.git.blob(content).context("cannot write the notes' history")?;
        Ok(Version { mode, size: content.len() as u64, blob: Some(blob.as_bytes().try_into()?), identity: 0 })
    }

    /// Those of `blobs` that are missing or damaged. A damaged one is removed, so that it can be kept again.
    ///
    /// An object is read only if its file has changed since all of `workspace`'s were last found sound.
    pub fn find_lost(
        &self,
        blobs: impl Iterator<Item = [u8; 20]>,
        workspace: Option<&str>,
    ) -> Result<HashSet<[u8; 20]>> {
        let objects = File::open(self.git.path().join("objects"))?;
        let odb = self.git.odb()?;
        let marker = workspace.map(|key| self.git.path().join(format!("sound-{}", hex::encode(key))));
        let sound_at = marker.as_ref().and_then(|marker| rustix::fs::stat(marker).ok());
        let sound_at = sound_at.map(|marker| (marker.st_mtime, marker.st_mtime_nsec));
        let mut has_read = false;
        let mut lost = HashSet::new();
        for blob in blobs {
            let id = Oid::from_bytes(&blob)?;
            let path = loose_path(id);
            let is_sound = match rustix::fs::statat(&objects, &path, AtFlags::empty()) {
                // A power cut leaves empty files.
                Ok(file) if file.st_size == 0 => {
                    rustix::fs::unlinkat(&objects, &path, AtFlags::empty()).map(|()| false)?
                }
                Ok(file) if sound_at > Some((file.st_ctime, file.st_ctime_nsec)) => true,
                Ok(_) => {
                    has_read = true;
                    match odb.read(id) {
                        Ok(_) => true,
                        // That says nothing of the object.
                        Err(error) if matches!(error.class(), ErrorClass::Os | ErrorClass::NoMemory) => {
                            return Err(error.into());
                        }
                        Err(_) => rustix::fs::unlinkat(&objects, &path, AtFlags::empty()).map(|()| false)?,
                    }
                }
                // `git gc` may have packed it.
                Err(_) => odb.exists_ext(id, OdbLookupFlags::NO_REFRESH),
            };
            lost.extend((!is_sound).then_some(blob));
        }
        if let Some(marker) = marker
            && has_read
        {
            let _ = File::create(marker);
        }
        if !lost.is_empty() && workspace.is_some() {
            tracing::warn!("the history lacked {} of the notes, which are put back in", lost.len());
        }
        Ok(lost)
    }

    /// Puts what was just kept on the disk. After a power cut, the database must not name an empty object.
    pub fn sync(&self) -> Result<()> {
        let objects = self.git.path().join("objects");
        let unsynced = self.unsynced.take();
        if unsynced.len() > MAX_SINGLE_SYNCS {
            return Ok(rustix::fs::syncfs(File::open(objects)?)?);
        }
        for path in unsynced.into_iter().map(|id| objects.join(loose_path(id))) {
            // One that is not there has been packed by `git gc`.
            if let (Ok(object), Some(folder)) = (File::open(&path), path.parent()) {
                object.sync_data()?;
                File::open(folder)?.sync_all()?;
            }
        }
        Ok(())
    }

    /// Empty for a version that does not exist or was not kept.
    pub fn content(&self, version: Option<Version>) -> Result<Vec<u8>> {
        let Some(blob) = version.and_then(|version| version.blob) else { return Ok(Vec::new()) };
        let found =
            self.git.find_blob(Oid::from_bytes(&blob)?).inspect_err(|error| tracing::warn!("the history: {error}"));
        Ok(found.ok().context("its old content is lost from the history; look for it in a backup")?.content().into())
    }

    /// Writes `refs/turns/TASK`: the changed files after the turn, on a parent with them before it.
    pub fn commit_turn(&self, turn: TurnId, files: &[&FileChange], moves: &str) -> Result<()> {
        let git = &self.git;
        let author = Signature::now("Evie", "evie@localhost")?;
        let empty = git.find_tree(git.treebuilder(None)?.write()?)?;
        let commit = |side: fn(&FileChange) -> Option<Version>,
                      subject: &str,
                      parents: &[&git2::Commit]|
         -> Result<Oid> {
            let mut tree = TreeUpdateBuilder::new();
            for file in files {
                if let Some(version @ Version { blob: Some(blob), .. }) = side(file) {
                    tree.upsert(&file.path, Oid::from_bytes(&blob)?, file_mode(&version));
                }
            }
            let tree = git.find_tree(tree.create_updated(git, &empty)?)?;
            Ok(git.commit(None, &author, &author, format!("{subject} {turn}\n\n{moves}").trim_end(), &tree, parents)?)
        };
        let before = git.find_commit(commit(|file| file.old, "Before turn", &[])?)?;
        git.reference(&format!("refs/turns/{turn}"), commit(|file| file.new, "Turn", &[&before])?, true, "")?;
        Ok(())
    }

    /// Drops the turns in `old`, and every object that neither a turn nor `in_use` needs.
    pub fn prune(&self, old: &[TurnId], in_use: HashSet<[u8; 20]>) -> Result<()> {
        for mut reference in old.iter().filter_map(|turn| self.git.find_reference(&format!("refs/turns/{turn}")).ok()) {
            reference.delete()?;
        }
        let mut needed: HashSet<Oid> = in_use.iter().map(|blob| Oid::from_bytes(blob)).collect::<Result<_, _>>()?;
        for reference in self.git.references()? {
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
            fs::read_dir(self.git.path().join("objects"))?.flatten().filter(|folder| folder.file_name().len() == 2)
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

fn loose_path(id: Oid) -> String {
    let (folder, name) = id.as_bytes().split_at(1);
    format!("{}/{}", hex::encode(folder), hex::encode(name))
}

fn file_mode(version: &Version) -> FileMode {
    match version {
        _ if version.is_link() => FileMode::Link,
        _ if version.mode & 0o100 != 0 => FileMode::BlobExecutable,
        _ => FileMode::Blob,
    }
}

#[cfg(test)]
#[test]
fn readers_that_come_at_once_all_open_a_history_that_is_not_there_yet() {
    let state = tempfile::tempdir().unwrap();
    let start = std::sync::Barrier::new(8);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                Repository::open(state.path()).unwrap();
            });
        }
    });
}
