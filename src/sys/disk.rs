//! Room on a disk, and a folder's old files.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// What stays free for the database, so that Evie can still answer and say what is wrong.
pub const RESERVE_BYTES: u64 = 1_000_000;
const RESERVE_FILES: u64 = 20;

/// Whether a file of `bytes` fits beside the reserve. What cannot be measured is taken to fit.
pub fn has_room(dir: &Path, bytes: u64) -> bool {
    rustix::fs::statvfs(dir).map_or(true, |disk| {
        // A file system that sets no limit reports a total of 0.
        let has_bytes = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes + RESERVE_BYTES;
        has_bytes && (disk.f_files == 0 || disk.f_favail >= RESERVE_FILES)
    })
}

/// `None` where that cannot be measured.
pub fn free_bytes(dir: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(dir).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// What `top` and all below it take on the disk. An empty file takes something too.
pub fn bytes(top: &Path) -> u64 {
    let mut total = 0;
    let mut paths = vec![top.to_owned()];
    while let Some(path) = paths.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        total += found.blocks().max(1) * 512;
        if found.is_dir() {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    total
}

pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn changed_before(dir: &Path, time: SystemTime) -> impl Iterator<Item = PathBuf> + use<> {
    entries(dir).filter(move |path| {
        path.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|changed| changed <= time)
    })
}

/// A file that cannot be removed is named in the log, and holds up no other.
pub fn remove_files(files: impl Iterator<Item = PathBuf>) {
    for file in files {
        if let Err(error) = std::fs::remove_file(&file) {
            tracing::warn!("cannot remove {}: {error}", file.display());
        }
    }
}

#[cfg(test)]
#[test]
fn what_cannot_be_removed_holds_up_no_other_file() {
    let dir = tempfile::tempdir().unwrap();
    let [folder, file] = ["folder", "file"].map(|name| dir.path().join(name));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&file, "").unwrap();
    remove_files([folder.clone(), file].into_iter());
    assert_eq!(Vec::from_iter(entries(dir.path())), [folder]);
}
