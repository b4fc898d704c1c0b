//! File access in places where the agent can plant links.
//!
//! A caller resolves a path once with [`real_path`] and judges the result. Everything else here
//! follows no link at any step, so a link that appears in between fails the call.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, openat},
    io::Errno,
};
use unicode_normalization::UnicodeNormalization;

use super::random;

const MAX_LINKS: usize = 40;

/// The absolute `path` with links and `..` resolved. Its end need not exist.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::from("/");
    let mut ahead: Vec<_> = path.iter().rev().map(OsStr::to_owned).collect();
    let mut links = 0;
    while let Some(part) = ahead.pop() {
        if part == ".." {
            real.pop();
        } else if part != "." {
            real.push(part);
            if let Ok(target) = fs::read_link(&real) {
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                real.pop();
                ahead.extend(target.iter().rev().map(OsStr::to_owned));
            }
        }
    }
    Ok(real)
}

/// `path`, with each name spelt as an existing file's is that looks the same. macOS stores `ä` as two characters.
pub fn as_stored(path: &Path) -> PathBuf {
    let composed = |name: &OsStr| name.to_string_lossy().nfc().collect::<String>();
    let mut stored = PathBuf::new();
    for part in path {
        let may_differ = !part.is_ascii() && stored.join(part).symlink_metadata().is_err();
        let entries = may_differ.then(|| stored.read_dir().ok()).flatten().into_iter().flatten().flatten();
        let twin = entries.map(|entry| entry.file_name()).find(|name| composed(name) == composed(part));
        stored.push(twin.as_deref().unwrap_or(part));
    }
    stored
}

/// The real path for a path of the config. One that is written as part of a folder in `writable`
/// must stay in it: the agent could have put a link in its place.
pub fn anchored_path<'a>(path: &Path, writable: impl IntoIterator<Item = &'a PathBuf>) -> io::Result<PathBuf> {
    let real = real_path(path)?;
    for folder in writable.into_iter().filter(|folder| path.starts_with(folder)) {
        if !real.starts_with(real_path(folder)?) {
            return Err(io::Error::other(format!("{} leads out of {}", path.display(), folder.display())));
        }
    }
    Ok(real)
}

/// The directory that holds `real`, and its name there.
pub fn parent(real: &Path, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (dirs, name) = real.parent().zip(real.file_name()).ok_or(Errno::ISDIR)?;
    let mut dir = rustix::fs::open("/", flags, Mode::empty())?;
    for part in dirs.components().skip(1) {
        let Component::Normal(part) = part else { return Err(Errno::INVAL.into()) };
        dir = match openat(&dir, part, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => match mkdirat(&dir, part, Mode::from(0o777)) {
                Ok(()) | Err(Errno::EXIST) => openat(&dir, part, flags, Mode::empty()),
                Err(error) => Err(error),
            },
            opened => opened,
        }?;
    }
    Ok((dir, name))
}

/// Opens a regular file. A planted pipe or device neither blocks nor opens.
pub fn open_at(dir: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat(dir, name, flags, Mode::from(0o666))?);
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("not a regular file")),
    }
}

pub fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    let (dir, name) = parent(real, flags.contains(OFlags::CREATE))?;
    open_at(dir, name, flags)
}

pub fn read(real: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = open(real, OFlags::RDONLY)?;
    if file.metadata()?.len() > max_bytes {
        return Err(io::Error::other(format!("larger than the limit of {} MB", max_bytes / 1_000_000)));
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Tells this process's temporary files from those that a killed one has left.
static PROCESS_MARK: LazyLock<String> = LazyLock::new(|| random::hex(2).unwrap_or("0000".into()));

/// For a file that is being written.
pub fn temporary_name() -> io::Result<String> {
    Ok(format!(".evie-{}{}", *PROCESS_MARK, random::hex(4)?))
}

fn temporary_id(path: &Path) -> Option<&str> {
    let id = path.file_name()?.to_str()?.strip_prefix(".evie-");
    id.filter(|id| hex::decode(id).is_ok_and(|bytes| bytes.len() == 6))
}

pub fn is_temporary(path: &Path) -> bool {
    temporary_id(path).is_some()
}

pub fn is_left_by_a_kill(path: &Path) -> bool {
    temporary_id(path).is_some_and(|id| !id.starts_with(&*PROCESS_MARK))
}

/// What a kill has left in the folder of `real`.
pub fn leftovers_beside(real: &Path) -> impl Iterator<Item = PathBuf> {
    let beside = real.parent().into_iter().flat_map(Path::read_dir).flatten().flatten().map(|entry| entry.path());
    beside.filter(|path| is_left_by_a_kill(path))
}

pub fn remove_file(real: &Path) -> io::Result<()> {
    let (dir, name) = parent(real, false)?;
    Ok(rustix::fs::unlinkat(dir, name, AtFlags::empty())?)
}

/// A file under a temporary name. Whatever has that name is removed when this is dropped.
pub struct Draft<'a> {
    dir: &'a OwnedFd,
    pub name: String,
    pub file: File,
}

impl<'a> Draft<'a> {
    /// It gets the owner of `like`, and its permissions unless `mode` is given.
    pub fn write(
        dir: &'a OwnedFd,
        mut content: impl Read,
        like: Option<&fs::Metadata>,
        mode: Option<u32>,
    ) -> io::Result<Self> {
        let name = temporary_name()?;
        let file = open_at(dir, name.as_ref(), OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL)?;
        let mut draft = Self { dir, name, file };
        if let Some(like) = like {
            // Only root can keep another user's ownership, and only root needs to.
            let _ = std::os::unix::fs::fchown(&draft.file, Some(like.uid()), Some(like.gid()));
        }
        if let Some(mode) = mode.or(like.map(MetadataExt::mode)) {
            rustix::fs::fchmod(&draft.file, Mode::from_bits_truncate(mode & 0o7777))?;
        }
        io::copy(&mut content, &mut draft.file)?;
        draft.file.sync_data().map(|()| draft)
    }

    /// What has its name, opened only to read.
    pub fn into_reader(self) -> io::Result<File> {
        open_at(self.dir, self.name.as_ref(), OFlags::RDONLY)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(self.dir, &self.name, AtFlags::empty());
    }
}

/// For Evie's own files; a note is changed through an `Editor`.
/// Replaces the file whole or not at all. It keeps its permissions unless `mode` is given.
pub fn write(real: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    write_from(real, bytes, mode)
}

/// Writes the file, unless it has that content already. Only for places that no agent can write.
pub fn write_if_different(real: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    if fs::read(real).is_ok_and(|old| old == bytes) { Ok(()) } else { write(real, bytes, mode) }
}

/// Replaces the file in one step, with content that need not fit in memory.
pub fn write_from(real: &Path, content: impl Read, mode: Option<u32>) -> io::Result<()> {
    let (dir, name) = parent(real, true)?;
    let old = real.symlink_metadata().ok().filter(fs::Metadata::is_file);
    let draft = Draft::write(&dir, content, old.as_ref(), mode)?;
    Ok(rustix::fs::renameat(&dir, &draft.name, &dir, name)?)
}

pub fn append(real: &Path, text: &str) -> io::Result<()> {
    open(real, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)?.write_all(text.as_bytes())
}

/// Names the path, its owner and the fix.
pub fn why_not_writable(dir: &Path) -> Option<String> {
    let owner = rustix::fs::stat(dir).ok()?.st_uid;
    let error = rustix::fs::access(dir, rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK).err()?;
    let path = dir.display();
    let user = rustix::process::getuid().as_raw();
    Some(format!(
        "{path} is not writable ({error}): it belongs to uid {owner}, and Evie runs as uid {user}. \
         Run Evie as its owner (in Docker, set EVIE_UID), or give uid {user} write access"
    ))
}

/// Creates a directory that only this user can enter, or makes an existing one so.
pub fn private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_planted_after_the_check_is_not_followed() {
        let temp = tempfile::tempdir().unwrap();
        let root = real_path(temp.path()).unwrap();
        write(&root.join("secret/file"), b"canary", None).unwrap();
        let judged = real_path(&root.join("notes/./x/../file")).unwrap();
        assert_eq!(judged, root.join("notes/file"));

        symlink("secret", root.join("notes")).unwrap();
        assert!(read(&judged, 100).is_err());
        assert!(write(&judged, b"x", None).is_err());
        assert_eq!(real_path(&judged).unwrap(), root.join("secret/file"));
    }
}
