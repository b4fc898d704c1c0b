//! Looks at what is in a workspace, without following a link.

use std::{
    ffi::OsStr,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use rustix::fs::{AtFlags, Dir, Mode, OFlags, Stat};

use super::store::{ScannedFile, Version};
use crate::sys::{clock::Clock, pattern::regex, safe_fs, text};

/// Folders nested deeper than this are not looked into.
const MAX_DEPTH: usize = 64;
/// A file changed this recently could change again within the same tick of the kernel's clock.
const TICK_NANOS: i64 = 20_000_000;

/// In a `.git`, beside the hooks.
const RUN_PROGRAMS: [&str; 4] = ["config", "config.worktree", "commondir", "info/attributes"];
const MAX_CONFIG_BYTES: u64 = 1_000_000;

/// A path with its metadata. Its content has not been read.
pub struct DirEntry {
    pub path: PathBuf,
    pub seen: ScannedFile,
    pub is_fresh: bool,
    /// In seconds since 1970.
    pub modified: i64,
}

/// A nested repository is one entry: its content is never kept, but a change to its hooks or config shows.
pub fn is_repository(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Everything under `root` but the real paths in `skip`.
pub fn all(root: &Path, skip: &[PathBuf]) -> io::Result<Vec<DirEntry>> {
    let skip: Vec<_> = skip.iter().filter_map(|path| path.strip_prefix(root).ok()).collect();
    let mut entries = Vec::new();
    let (dir, name) = safe_fs::parent(root, false)?;
    walk(dir.as_fd(), name, Path::new(""), &mut |dir, path, stat| {
        if skip.contains(&path) {
            return false;
        }
        entries.extend(entry(dir, path, stat));
        version(stat).is_dir() && !is_repository(path)
    })?;
    Ok(entries)
}

/// The regular files under `root`, without what is hidden or at one of the real paths in `skip`.
pub fn visible_files(root: &Path, skip: &[PathBuf]) -> io::Result<Vec<DirEntry>> {
    let skip: Vec<_> = skip.iter().filter_map(|path| path.strip_prefix(root).ok()).collect();
    let mut entries = Vec::new();
    let (dir, name) = safe_fs::parent(root, false)?;
    walk(dir.as_fd(), name, Path::new(""), &mut |dir, path, stat| {
        let is_hidden = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
        let is_visible = !is_hidden && skip.iter().all(|skipped| skipped.as_os_str() != path.as_os_str());
        if is_visible && version(stat).is_file() {
            entries.extend(entry(dir, path, stat));
        }
        is_visible
    })?;
    Ok(entries)
}

pub fn one(root: &Path, path: &Path) -> Option<DirEntry> {
    let real = root.join(path);
    let (dir, name) = safe_fs::parent(&real, false).ok()?;
    entry(dir.as_fd(), path, &rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).ok()?)
}

/// A file's bytes, or where a link points.
pub fn content(real: &Path, version: Version, max_bytes: u64) -> io::Result<Vec<u8>> {
    if version.is_link() {
        let (dir, name) = safe_fs::parent(real, false)?;
        return Ok(rustix::fs::readlinkat(dir, name, Vec::new())?.into_bytes());
    }
    safe_fs::read(real, max_bytes)
}

/// Calls `visit` with each entry's directory, path and metadata. It returns whether to look inside.
fn walk(
    parent: BorrowedFd,
    name: &OsStr,
    path: &Path,
    visit: &mut dyn FnMut(BorrowedFd, &Path, &Stat) -> bool,
) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let dir = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    for child in Dir::read_from(&dir)? {
        let child = child?;
        let name = OsStr::from_bytes(child.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let Ok(stat) = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
        let path = path.join(name);
        if visit(dir.as_fd(), &path, &stat) && version(&stat).is_dir() && path.components().count() < MAX_DEPTH {
            // A folder that cannot be entered, or has just gone, counts as empty.
            let _ = walk(dir.as_fd(), name, &path, visit);
        }
    }
    Ok(())
}

fn version(stat: &Stat) -> Version {
    let version = Version::unkept(stat.st_mode);
    if version.is_dir() { version } else { Version { size: stat.st_size as u64, ..version } }
}

fn entry(dir: BorrowedFd, path: &Path, stat: &Stat) -> Option<DirEntry> {
    let mut version = version(stat);
    let mut stamp = stamp(path, stat);
    if version.is_dir() && is_repository(path) {
        stamp = hash((stat.st_ino, repository_stamp(dir, path.file_name()?)));
        version.identity = stamp;
    } else if version.is_file() || version.is_link() {
        version.identity = hash((stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec));
    } else if !version.is_dir() {
        return None;
    }
    let changed = stat.st_ctime.saturating_mul(1_000_000_000).saturating_add(stat.st_ctime_nsec as i64);
    // Some file systems count in whole seconds, or in twos.
    let tick = if stat.st_ctime_nsec == 0 { 2_000_000_000 } else { TICK_NANOS };
    let now = Clock::system().now().timestamp_nanos_opt().unwrap_or(0);
    let is_fresh = now.saturating_sub(changed).saturating_abs() < tick;
    Some(DirEntry { path: path.into(), seen: ScannedFile { version, stamp }, is_fresh, modified: stat.st_mtime })
}

fn hash(value: impl Hash) -> i64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as i64
}

fn stamp(path: &Path, stat: &Stat) -> i64 {
    let content = (stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec);
    let content = if version(stat).is_dir() { None } else { Some(content) };
    hash((path.as_os_str(), stat.st_mode, content))
}

/// Covers only what can make git run a program, so that a commit, a pull or a push changes nothing.
fn repository_stamp(parent: BorrowedFd, name: &OsStr) -> i64 {
    let mut sum = 0i64;
    let _ = walk(parent, name, Path::new(""), &mut |dir, path, stat| {
        let lower = PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let is_named = |names: &[&str]| names.iter().any(|name| lower.ends_with(name));
        let config = is_named(&["config"]).then(|| read_config(dir, path.file_name()?)).flatten();
        if let Some(config) = config {
            sum = sum.wrapping_add(hash((path, without_tracking(&config))));
        } else if is_named(&RUN_PROGRAMS) || lower.iter().any(|part| part == "hooks") || version(stat).is_link() {
            sum = sum.wrapping_add(stamp(path, stat));
        }
        // A submodule's repository may have any name, so only the top's own are passed over.
        !["objects", "refs", "logs"].iter().any(|data| lower == Path::new(data))
    });
    sum
}

fn read_config(dir: BorrowedFd, name: &OsStr) -> Option<Vec<u8>> {
    let file = safe_fs::open_at(dir, name, OFlags::RDONLY).ok()?;
    let mut config = Vec::new();
    file.take(MAX_CONFIG_BYTES).read_to_end(&mut config).ok().filter(|read| (*read as u64) < MAX_CONFIG_BYTES)?;
    Some(config)
}

/// Without the sections by which `git switch` and `git push -u` note a branch's counterpart at `origin`.
fn without_tracking(config: &[u8]) -> String {
    static TRACKING: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^branch "[^"\\\n]+"\]\n\tremote = origin\n\tmerge = refs/heads/[^"\\\n]+\n?$"#));
    let config = text::decode_in_place(config);
    Vec::from_iter(config.split("\n[").filter(|section| !TRACKING.is_match(section)).map(str::trim_end)).join("\n[")
}

/// The values are stored, and Rust does not promise this hasher. If it changes, take SipHash 1-3 from a crate.
#[cfg(test)]
#[test]
fn the_hash_is_that_of_earlier_releases() {
    assert_eq!(hash((OsStr::new("a.md"), 1u32, Some((2u64, 3i64)))), -7173084536147308654);
}

#[cfg(test)]
#[test]
fn only_a_branchs_plain_counterpart_is_no_change_to_the_config() {
    let plain = "[core]\n\tbare = false\n";
    let tracking = "[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n";
    let is_same =
        |more: &str| without_tracking(format!("{plain}{more}").as_bytes()) == without_tracking(plain.as_bytes());
    assert!(is_same(tracking) && is_same(&tracking.repeat(2)));
    assert!(!is_same(&tracking.replace("origin", "ext::sh")));
    assert!(!is_same(&format!("{tracking}\t[core]fsmonitor = sh\n")));
}
