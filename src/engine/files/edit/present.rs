//! What is at a path now, and putting something else there unless that has changed.

use std::{
    ffi::OsStr,
    fs::File,
    io::{ErrorKind, Read, Seek},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Result, bail};
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::{
    engine::files::history::{repository::Repository, scan, store::Version},
    sys::{
        replace::{self, Original},
        safe_fs,
    },
};

pub struct Present {
    /// Known by its metadata. `None` if nothing is there.
    pub found: Option<Version>,
    original: Option<Original>,
    link: Option<Vec<u8>>,
}

/// What is to be at a path. Without a mode, a file keeps its own.
pub enum Wanted {
    AsItIs,
    Gone,
    File {
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    /// For content that need not fit in memory.
    Copy {
        of: File,
        mode: Option<u32>,
    },
    Link(Vec<u8>),
    Folder {
        mode: u32,
    },
}

impl Wanted {
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { bytes: bytes.into(), mode: None }
    }

    /// A copy of up to `max_bytes` becomes its bytes.
    pub fn read_up_to(self, max_bytes: u64) -> Result<Self> {
        match self {
            Self::Copy { mut of, mode } if of.metadata()?.len() <= max_bytes => {
                let mut bytes = Vec::new();
                of.rewind()?;
                of.read_to_end(&mut bytes)?;
                Ok(Self::File { bytes, mode })
            }
            other => Ok(other),
        }
    }
}

pub fn version_at(real: &Path) -> Option<Version> {
    scan::one(real.parent()?, real.file_name()?.as_ref()).map(|entry| entry.seen.version)
}

impl Present {
    pub fn read(real: &Path, max_bytes: u64) -> Result<Self> {
        let nothing = Self { found: None, original: None, link: None };
        replace::wait_until_back(real);
        match version_at(real) {
            None if real.symlink_metadata().is_ok() && version_at(real).is_none() => bail!("not a regular file"),
            None => Ok(nothing),
            Some(link) if link.is_link() => {
                Ok(Self { found: Some(link), link: Some(scan::content(real, link, 0)?), ..nothing })
            }
            Some(folder) if folder.is_dir() => Ok(Self { found: Some(folder), ..nothing }),
            found => match Original::read(real, max_bytes) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(nothing),
                original => Ok(Self { found, original: Some(original?), link: None }),
            },
        }
    }

    /// A file's content, unless it is too large; or where a link points.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.original.as_ref().and_then(|original| original.bytes.as_deref()).or(self.link.as_deref())
    }

    pub fn file(&self) -> Option<&File> {
        self.original.as_ref().map(Original::file)
    }

    /// Known by its content, where that has been read.
    pub fn version(&self) -> Result<Option<Version>> {
        match self.found.zip(self.bytes()) {
            Some((found, bytes)) => Repository::version_of(found.mode, bytes).map(Some),
            None => Ok(self.found),
        }
    }

    pub fn is(&self, version: Option<Version>) -> Result<bool> {
        Ok(self.found == version || self.version()? == version)
    }

    pub fn is_already(&self, wanted: &Wanted) -> bool {
        match (wanted, self.found) {
            (Wanted::AsItIs, _) | (Wanted::Gone, None) => true,
            (Wanted::File { bytes, mode }, Some(found)) => {
                found.is_file() && self.bytes() == Some(bytes) && mode.is_none_or(|mode| mode == found.mode)
            }
            (Wanted::Link(target), _) => self.link.as_ref() == Some(target),
            (Wanted::Folder { mode }, Some(found)) => *mode == found.mode,
            _ => false,
        }
    }

    /// False if somebody has changed it since it was read. Then it stays as they have left it.
    pub fn replace(&self, real: &Path, wanted: &Wanted) -> Result<bool> {
        let is_folder = self.found.is_some_and(|found| found.is_dir());
        Ok(match (wanted, &self.original) {
            (Wanted::AsItIs, _) => true,
            (Wanted::File { bytes, mode }, Some(original)) => original.replace_with_bytes(real, bytes, *mode)?,
            (Wanted::Copy { of, mode }, Some(original)) => original.replace(real, from_its_start(of)?, *mode)?,
            (Wanted::Folder { mode }, _) if is_folder => set_folder_mode(real, *mode)?,
            _ => self.remove(real)? && create(real, wanted)?,
        })
    }

    fn remove(&self, real: &Path) -> Result<bool> {
        match (&self.original, self.found) {
            (Some(original), _) => Ok(original.remove(real)?),
            (None, Some(found)) if version_at(real) == Some(found) => {
                let (dir, name) = safe_fs::parent(real, false)?;
                rustix::fs::unlinkat(dir, name, if found.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
                Ok(true)
            }
            (None, found) => Ok(found.is_none()),
        }
    }
}

fn from_its_start(mut file: &File) -> Result<&File> {
    file.rewind()?;
    Ok(file)
}

fn create(real: &Path, wanted: &Wanted) -> Result<bool> {
    Ok(match wanted {
        Wanted::AsItIs | Wanted::Gone => true,
        Wanted::File { bytes, mode } => replace::create(real, bytes.as_slice(), *mode)?,
        Wanted::Copy { of, mode } => replace::create(real, from_its_start(of)?, *mode)?,
        Wanted::Link(target) => {
            let (dir, name) = safe_fs::parent(real, true)?;
            rustix::fs::symlinkat(OsStr::from_bytes(target), dir, name).map(|()| true)?
        }
        Wanted::Folder { mode } => {
            safe_fs::parent(&real.join("inside"), true)?;
            set_folder_mode(real, *mode)?
        }
    })
}

fn set_folder_mode(real: &Path, mode: u32) -> Result<bool> {
    let (dir, name) = safe_fs::parent(real, false)?;
    let folder = rustix::fs::openat(&dir, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let mode = Mode::from_bits_truncate(mode & 0o7777);
    if Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode) != mode {
        rustix::fs::fchmod(folder, mode)?;
    }
    Ok(true)
}
