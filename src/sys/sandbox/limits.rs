//! Ends a command that takes too much of the machine.
//!
//! The kernel's own limits do not fit. That on processes counts all of a user's, that on memory counts what Node only
//! reserves, and control groups need a privilege. So Evie looks many times a second.

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use crate::sys::{blocking, disk, process::usage};

const MB: u64 = 1_000_000;
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The limits of one command.
#[derive(Clone)]
pub struct Allowance {
    limits: Limits,
    /// A folder on each disk that it writes to, and what was free there. The first is where it runs.
    disks: Vec<(PathBuf, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exceeded {
    MemoryMb(u64),
    Processes(u64),
    DiskMb(u64),
    HalfOfTheRoomMb(u64),
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MemoryMb(most) => write!(f, "the limit of {most} MB of memory (sandbox.max_memory_mb)"),
            Self::Processes(most) => write!(f, "the limit of {most} processes at a time (sandbox.max_processes)"),
            Self::DiskMb(most) => write!(f, "the limit of {most} MB of new data on the disk (sandbox.max_disk_mb)"),
            Self::HalfOfTheRoomMb(most) => write!(f, "{most} MB of new data, which was half of the disk's free space"),
        }
    }
}

impl Allowance {
    /// It blocks.
    pub fn new(limits: Limits, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let disks = folders.into_iter().filter_map(|folder| disk::free_bytes(&folder).map(|free| (folder, free)));
        Self { limits, disks: disks.collect() }
    }

    /// In MB. No command fills a disk, and even on a full one it gets enough to tidy up.
    fn on_disk(&self, free: u64) -> (u64, Exceeded) {
        match (free / 2 / MB).max(1) {
            half if half < self.limits.disk_mb => (half, Exceeded::HalfOfTheRoomMb(half)),
            _ => (self.limits.disk_mb, Exceeded::DiskMb(self.limits.disk_mb)),
        }
    }

    pub fn for_one_file(&self) -> (u64, Exceeded) {
        self.on_disk(self.disks.first().map_or(u64::MAX, |(_, free)| *free))
    }

    /// One file can fill a small disk between two looks, so the kernel stops that.
    pub fn limit_file_size(&self, command: &mut Command) {
        let most =
            Some(self.for_one_file().0.saturating_mul(MB).min(getrlimit(Resource::Fsize).maximum.unwrap_or(u64::MAX)));
        // SAFETY: one plain system call, which allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, Rlimit { current: most, maximum: most })?)) };
    }

    /// Returns once the processes below `root` take too much.
    pub async fn watch(&self, root: u32) -> Result<Exceeded> {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let allowance = self.clone();
            if let Some(exceeded) = blocking::run(move || allowance.exceeded_below(root)).await? {
                return Ok(exceeded);
            }
        }
    }

    fn exceeded_below(&self, root: u32) -> Option<Exceeded> {
        let (used, Limits { memory_mb, processes, .. }) = (usage::below(root), self.limits);
        let overfills = |(folder, free): &(PathBuf, u64)| {
            // What it writes to a pipe takes no room, and what other programs write is not its doing.
            let taken = used.written_bytes.min(free.checked_sub(disk::free_bytes(folder)?)?);
            Some(self.on_disk(*free)).filter(|(most, _)| taken / MB > *most).map(|(_, exceeded)| exceeded)
        };
        if used.processes > processes {
            Some(Exceeded::Processes(processes))
        } else if used.memory_bytes / MB > memory_mb {
            Some(Exceeded::MemoryMb(memory_mb))
        } else {
            self.disks.iter().find_map(overfills)
        }
    }
}

/// What one command may take, with all that it starts.
#[derive(Clone, Copy)]
pub struct Limits {
    pub memory_mb: u64,
    pub processes: u64,
    pub disk_mb: u64,
}
