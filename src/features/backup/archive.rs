//! Puts files and folders into a tar file, while they may be changing.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tar::{Builder, Header};

pub struct Archive<W: Write> {
    tar: Builder<W>,
    /// Real paths that no folder brings along.
    pub skipped: Vec<PathBuf>,
    /// What Evie is not allowed to read, and has left out.
    pub unreadable: Vec<PathBuf>,
    /// The symbolic links that it holds.
    pub links: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub files: usize,
    pub bytes: u64,
}

impl<W: Write> Archive<W> {
    pub fn new(out: W) -> Self {
        let mut tar = Builder::new(out);
        tar.follow_symlinks(false);
        Self { tar, skipped: Vec::new(), unreadable: Vec::new(), links: Vec::new() }
    }

    pub fn add_text(&mut self, name: &Path, text: &str) -> Result<()> {
        let mut header = Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        Ok(self.tar.append_data(&mut header, name, text.as_bytes())?)
    }

    /// With all that is in it. It follows no link.
    pub fn add(&mut self, path: &Path, name: &Path, amount: &mut Amount) -> Result<()> {
        let children = match self.add_entry(path, name, amount) {
            // A lock or a temporary file that has just gone.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.unreadable.extend((!path.ends_with("lost+found")).then(|| path.into()));
                return Ok(());
            }
            added => added.with_context(|| format!("cannot copy {}", path.display()))?,
        };
        for child in children {
            if !self.skipped.contains(&child.path()) {
                self.add(&child.path(), &name.join(child.file_name()), amount)?;
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, path: &Path, name: &Path, amount: &mut Amount) -> io::Result<Vec<fs::DirEntry>> {
        let found = path.symlink_metadata()?;
        let mut header = Header::new_gnu();
        if found.is_dir() {
            let children = fs::read_dir(path)?.collect::<io::Result<_>>()?;
            header.set_metadata(&found);
            // A read-only folder could not be filled again.
            header.set_mode(header.mode()? | 0o700);
            self.tar.append_data(&mut header, name, io::empty())?;
            return Ok(children);
        }
        if found.is_symlink() {
            self.tar.append_path_with_name(path, name)?;
            self.links.push(path.into());
        } else if found.is_file() {
            // The size is fixed first, because a session file may be growing.
            let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
            header.set_metadata(&file.metadata()?);
            let size = header.size()?;
            self.tar.append_data(&mut header, name, file.chain(io::repeat(b'\n')).take(size))?;
            amount.files += 1;
            amount.bytes += size;
        }
        Ok(Vec::new())
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.tar.into_inner()?.flush()?)
    }
}
