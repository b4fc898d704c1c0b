//! Finds out what this machine's kernel enforces, by trying it on the notes.
//! A version number does not tell: Docker Desktop has Landlock, and under it denies every mounted folder.

use std::{fmt, fs::File, net::UdpSocket, path::Path};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::{Confinement, SandboxRules, home::Home, landlock_version, paths::Paths};

/// The parts of the sandbox that work here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub landlock: Landlock,
    pub seccomp: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Landlock {
    Works,
    Missing,
    /// It would keep the shell out of the notes.
    DeniesNotes,
}

impl Support {
    /// Looks at the file system, so call it off the async threads. It leaves nothing in the notes.
    pub fn probe(notes: &Path, paths: &Paths) -> Self {
        let rights = |landlock, seccomp| SandboxRules {
            no_links_or_modes: false,
            paths: paths.clone(),
            home: Home { dir: "/dev/null".into(), temp: "/dev/null".into() },
            read_only: false,
            network: false,
            support: Self { landlock, seccomp },
        };
        let is_socket_refused = || UdpSocket::bind("127.0.0.1:0").is_err();
        let seccomp = confined(&rights(Landlock::Missing, true), is_socket_refused) == Some(true);
        let try_paths = || (std::fs::read_dir("/proc").is_err(), access(notes));
        let tried = (landlock_version() > 0).then(|| confined(&rights(Landlock::Works, false), try_paths));
        let landlock = match tried.flatten() {
            // Landlock works if the notes can be used with it exactly as they can without it.
            Some((true, got)) if Some(got) == confined(&rights(Landlock::Missing, false), || access(notes)) => {
                Landlock::Works
            }
            Some((true, _)) => Landlock::DeniesNotes,
            Some((false, _)) | None => Landlock::Missing,
        };
        Self { landlock, seccomp }
    }

    /// Why a command cannot be confined, if it cannot.
    pub fn lack(self) -> Option<Lack> {
        match self.landlock {
            Landlock::Missing => Some(Lack::Landlock),
            Landlock::DeniesNotes => Some(Lack::LandlockOnNotes),
            Landlock::Works if !self.seccomp => Some(Lack::Seccomp),
            Landlock::Works => None,
        }
    }
}

/// Runs `look` in a thread of its own, since a confinement holds for one thread and for good.
fn confined<T: Send>(rights: &SandboxRules, look: impl FnOnce() -> T + Send) -> Option<T> {
    let confinement = Confinement::new(rights).ok()?;
    std::thread::scope(|scope| scope.spawn(|| confinement.enter().ok().map(|()| look())).join().ok().flatten())
}

/// Whether the notes can be listed, read and written.
fn access(notes: &Path) -> [bool; 3] {
    let entries = notes.read_dir();
    let can_list = entries.is_ok();
    let file = entries.into_iter().flatten().flatten().find(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let nameless = rustix::fs::open(notes, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o600));
    [can_list, file.is_some_and(|file| File::open(file.path()).is_ok()), nameless.is_ok()]
}

/// Why this machine cannot confine a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lack {
    Landlock,
    LandlockOnNotes,
    Seccomp,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Landlock => "This kernel has no Landlock, so a command runs unconfined.",
            Self::LandlockOnNotes => "Landlock cannot work on the notes' file system, so a command runs unconfined.",
            Self::Seccomp => "This kernel has no seccomp, so a command has the network.",
        })
    }
}
