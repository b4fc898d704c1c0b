//! The home and the temp directory of a confined program.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::sys::safe_fs;

/// Real paths.
#[derive(Clone, Serialize, Deserialize)]
pub struct Home {
    pub dir: PathBuf,
    pub temp: PathBuf,
}

impl Home {
    /// Makes both usable, whatever an earlier command has done to them.
    pub fn prepare(&self) -> io::Result<()> {
        for dir in self.temp.parent().into_iter().chain([&*self.temp, &*self.dir]) {
            if dir.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                fs::remove_file(dir)?;
            }
            safe_fs::private_dir(dir)?;
        }
        if let Ok(mut file) =
            safe_fs::open(&self.dir.join(".gitconfig"), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
        {
            // A command must also run on a full disk: it may be the one that makes room.
            let _ = file.write_all(b"[user]\n\tname = Evie\n\temail = evie@localhost\n");
        }
        Ok(())
    }
}
