//! Tells which of some files have been read, by whichever process. Opening counts, since a read through mmap is not seen.

use std::{
    collections::HashMap,
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, WatchFlags},
    io::Errno,
};

/// Dropping it takes the kernel some milliseconds.
pub struct ReadWatch {
    events: OwnedFd,
    files: HashMap<i32, PathBuf>,
}

impl ReadWatch {
    /// A file that is not there is left out. It fails where the kernel has no more watches to give.
    pub fn new(files: &[PathBuf]) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watched = HashMap::new();
        for file in files {
            match inotify::add_watch(&events, file, WatchFlags::OPEN | WatchFlags::ONESHOT | WatchFlags::DONT_FOLLOW) {
                Ok(id) => _ = watched.insert(id, file.clone()),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { events, files: watched })
    }

    /// Since it was made.
    pub fn files_read(&self) -> Vec<&Path> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        let mut read = Vec::new();
        while let Ok(event) = reader.next() {
            if event.events().contains(inotify::ReadFlags::OPEN) {
                read.extend(self.files.get(&event.wd()).map(PathBuf::as_path));
            }
        }
        read
    }
}
