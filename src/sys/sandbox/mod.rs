//! Landlock for paths, seccomp for the rest. Neither needs a privilege.

pub mod home;
pub mod limits;
pub mod paths;
pub mod probe;
pub mod syscalls;

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::{
    fs::{FileType, Mode, OFlags},
    thread::CapabilitySet,
};
use seccompiler::BpfProgram;
use serde::{Deserialize, Serialize};

use self::{
    home::Home,
    paths::Paths,
    probe::{Landlock, Support},
    syscalls::filter,
};
use super::safe_fs;

/// The newest that Evie has been tested with. An older kernel enforces what it can.
const WANTED: ABI = ABI::V6;

pub fn landlock_version() -> i64 {
    // SAFETY: with these arguments the call only reports a number.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, 1) }
}

/// What a confined command gets.
#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxRules {
    pub paths: Paths,
    pub home: Home,
    /// Leaves only the home writable.
    pub read_only: bool,
    pub network: bool,
    /// It makes no links, which could mislead another person's agent, and changes no file's mode, owner or
    /// times, which Landlock would let it do to anybody's.
    pub no_links_or_modes: bool,
    /// What does not work here is left out.
    pub support: Support,
}

/// Prepared in the daemon, because a forked child may not allocate.
pub struct Confinement {
    ruleset: Option<OwnedFd>,
    filter: Option<BpfProgram>,
}

impl Confinement {
    pub fn new(rights: &SandboxRules) -> Result<Self> {
        let ruleset = (rights.support.landlock == Landlock::Works).then(|| ruleset(rights)).transpose()?;
        Ok(Self { ruleset, filter: rights.support.seccomp.then(|| filter(rights)).transpose()? })
    }

    /// Confines the calling thread for good. Safe between fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        // Root keeps only what it needs to edit notes of any owner.
        let mut held = rustix::thread::capabilities(None)?;
        held.permitted &= CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
        held.effective &= held.permitted;
        held.inheritable = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, held)?;
        if let Some(ruleset) = &self.ruleset {
            // SAFETY: a plain system call on a descriptor that we own.
            if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        let applied = self.filter.as_deref().map_or(Ok(()), seccompiler::apply_filter);
        applied.map_err(|_| io::Error::last_os_error())
    }
}

fn ruleset(rights: &SandboxRules) -> Result<OwnedFd> {
    let SandboxRules { paths, home, read_only, .. } = rights;
    let only_readable = paths.readable();
    let readable = only_readable.iter().map(PathBuf::as_path).chain(paths.writable());
    let mut writable = vec![&*home.dir, &*home.temp, Path::new("/dev/null")];
    if !read_only {
        writable.extend(paths.writable());
    }
    let mut ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(WANTED))?.scope(Scope::from_all(WANTED))?.create()?;
    let mut write = AccessFs::from_all(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
    if rights.no_links_or_modes {
        write.remove(AccessFs::MakeSym);
    }
    let grants = readable.map(|path| (path, AccessFs::from_read(WANTED)));
    let grants = grants.chain(writable.into_iter().map(|path| (path, write)));
    for rule in grants.filter_map(|(path, access)| rule(path, access).ok()) {
        ruleset = ruleset.add_rule(rule)?;
    }
    Option::from(ruleset).context("Landlock could not be set up")
}

/// `real` has no links in it. If one has appeared since, it is granted nothing.
fn rule(real: &Path, access: BitFlags<AccessFs>) -> io::Result<PathBeneath<OwnedFd>> {
    let (dir, name) = safe_fs::parent(real, false)?;
    let opened = rustix::fs::openat(dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let is_dir = FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode).is_dir();
    Ok(PathBeneath::new(opened, if is_dir { access } else { access & AccessFs::from_file(WANTED) }))
}
