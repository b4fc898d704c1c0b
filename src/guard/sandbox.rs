//! Landlock for paths, seccomp for sockets. Neither needs a privilege.

use std::{
    collections::BTreeMap,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use anyhow::Result;
use landlock::{ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};
use rustix::{
    fs::{FileType, Mode, OFlags},
    thread::CapabilitySet,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::Paths;
use crate::safe_fs;

/// The newest that Evie has been tested with. An older kernel enforces what it can.
const WANTED: ABI = ABI::V6;
/// Before this version Landlock does not see truncation, so seccomp has to.
const SEES_TRUNCATION: i64 = 3;

/// The bare numbers, the same everywhere, are `fchmodat2`, `setxattrat` and `removexattrat`.
const METADATA_CALLS: [i64; 14] = [
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    452,
    463,
    466,
];
#[cfg(target_arch = "x86_64")]
const OLD_METADATA_CALLS: &[i64] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA_CALLS: &[i64] = &[];

fn landlock_version() -> i64 {
    // SAFETY: with these arguments the call only reports a number.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0, 1) }
}

pub fn has_landlock() -> bool {
    landlock_version() >= 1
}

/// What a confined command gets.
pub struct Rights {
    pub paths: Paths,
    pub home: PathBuf,
    /// Leaves only the home writable.
    pub read_only: bool,
    pub network: bool,
}

/// Prepared in the daemon, because a forked child may not allocate.
pub struct Confinement {
    /// `None` without Landlock.
    ruleset: Option<OwnedFd>,
    filter: BpfProgram,
}

impl Confinement {
    pub fn new(rights: &Rights) -> Result<Self> {
        let Rights { paths, home, read_only, .. } = rights;
        let only_readable = paths.readable();
        let readable = only_readable.iter().map(PathBuf::as_path).chain(paths.writable());
        let writable = paths.writable().filter(|_| !read_only).chain([home, Path::new("/dev/null")]);
        let mut ruleset =
            Ruleset::default().handle_access(AccessFs::from_all(WANTED))?.scope(Scope::from_all(WANTED))?.create()?;
        let write = AccessFs::from_all(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
        let grants = readable.map(|path| (path, AccessFs::from_read(WANTED)));
        let grants = grants.chain(writable.map(|path| (path, write)));
        for rule in grants.filter_map(|(path, access)| rule(path, access).ok()) {
            ruleset = ruleset.add_rule(rule)?;
        }
        let ruleset: Option<OwnedFd> = ruleset.into();
        anyhow::ensure!(ruleset.is_some() == has_landlock(), "Landlock could not be set up");
        Ok(Self { ruleset, filter: filter(rights)? })
    }

    /// Confines the calling process for good. Safe between fork and exec.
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
        seccompiler::apply_filter(&self.filter).map_err(|_| io::ErrorKind::PermissionDenied.into())
    }
}

/// `real` has no links in it. If one has appeared since, it is granted nothing.
fn rule(real: &Path, access: BitFlags<AccessFs>) -> io::Result<PathBeneath<OwnedFd>> {
    let (dir, name) = safe_fs::parent(real, false)?;
    let opened = rustix::fs::openat(dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let is_dir = FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode).is_dir();
    Ok(PathBeneath::new(opened, if is_dir { access } else { access & AccessFs::from_file(WANTED) }))
}

fn filter(rights: &Rights) -> Result<BpfProgram> {
    use SeccompCmpOp::{MaskedEq, Ne};
    let argument = |index, op, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
    // A call with no rule is always refused. io_uring would open sockets unseen; the rest reach other programs.
    let always = [
        libc::SYS_io_uring_setup,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_bpf,
        libc::SYS_shmat,
        libc::SYS_msgsnd,
        libc::SYS_msgrcv,
        libc::SYS_socket,
    ];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = always.into_iter().map(|call| (call, vec![])).collect();
    if rights.read_only {
        // Landlock does not see changes of mode, owner or time.
        refused.extend(METADATA_CALLS.iter().chain(OLD_METADATA_CALLS).map(|call| (*call, vec![])));
    }
    if rights.network {
        // Unix sockets stay shut even now: the control socket and Docker's are among them.
        let other = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, Ne, family));
        refused.insert(libc::SYS_socket, vec![SeccompRule::new(other.into_iter().collect::<Result<_, _>>()?)?]);
    }
    // One end of a datagram pair can send to any socket. `SOCK_RAW` makes one too.
    let pair = |kind| SeccompRule::new(vec![argument(1, MaskedEq(0xf), kind)?]);
    refused.insert(libc::SYS_socketpair, vec![pair(libc::SOCK_DGRAM)?, pair(libc::SOCK_RAW)?]);
    if (1..SEES_TRUNCATION).contains(&landlock_version()) {
        let mask = MaskedEq((libc::O_TRUNC | libc::O_ACCMODE) as u64);
        let without_writing = [libc::O_TRUNC, libc::O_TRUNC | libc::O_ACCMODE];
        let rules = |index| {
            without_writing
                .iter()
                .map(|flags| SeccompRule::new(vec![argument(index, mask.clone(), *flags)?]))
                .collect::<Result<_, _>>()
        };
        refused.extend([(libc::SYS_truncate, vec![]), (libc::SYS_openat2, vec![]), (libc::SYS_openat, rules(2)?)]);
        #[cfg(target_arch = "x86_64")]
        refused.insert(libc::SYS_open, rules(1)?);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI offers the same calls under other numbers.
        refused.extend(refused.clone().into_keys().map(|call| (call | 0x4000_0000, vec![])));
    }
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
