//! The system calls that a confined command is refused: what Landlock does not see.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{SandboxRules, landlock_version};

/// Before this version Landlock does not see truncation.
const SEES_TRUNCATION: i64 = 3;

/// These open sockets unseen, or reach into the kernel or another process.
const WAYS_OUT: &[i64] = &[
    SYS_io_uring_setup,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_process_madvise,
    SYS_process_mrelease,
    SYS_migrate_pages,
    SYS_socket,
];

/// Keys, and System V and POSIX queues, semaphores and memory. They outlive a command, and other programs use them.
const SHARED_OBJECTS: &[i64] = &[
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_mq_open,
    SYS_mq_unlink,
];

/// These act on the process that their first argument names. Only 0, the caller, is allowed.
const ON_A_PROCESS: &[i64] = &[
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setattr,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_move_pages,
];

/// Calls whose second argument is the process. Their first must have this value, which means a single process.
const ON_PROCESSES: [(i64, u64); 2] = [(SYS_setpriority, 0), (SYS_ioprio_set, 1)];

/// The bare numbers, the same everywhere, are `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`.
const METADATA: &[i64] = &[
    SYS_fchmod,
    SYS_fchmodat,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    452,
    463,
    466,
    469,
];
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: &[i64] = &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: &[i64] = &[];
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, which `chattr` uses.
const METADATA_IOCTLS: [u64; 2] = [0x4008_6602, 0x401c_5820];

/// It holds if all of its comparisons do: the argument's index, how it is compared, and with what.
fn rule(comparisons: &[(u8, SeccompCmpOp, u64)]) -> Result<SeccompRule> {
    let condition = |(index, op, value): &(u8, SeccompCmpOp, u64)| {
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value)
    };
    Ok(SeccompRule::new(comparisons.iter().map(condition).collect::<Result<_, _>>()?)?)
}

pub fn filter(rights: &SandboxRules) -> Result<BpfProgram> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    // A call is refused if one of its rules holds, or if it has none.
    let always = |call: &i64| (*call, vec![]);
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = WAYS_OUT.iter().chain(SHARED_OBJECTS).map(always).collect();
    for call in ON_A_PROCESS {
        refused.insert(*call, vec![rule(&[(0, Ne, 0)])?]);
    }
    for (call, one_process) in ON_PROCESSES {
        refused.insert(call, vec![rule(&[(0, Ne, one_process)])?, rule(&[(1, Ne, 0)])?]);
    }
    if rights.read_only || rights.no_links_or_modes {
        refused.extend(METADATA.iter().chain(OLD_METADATA).map(always));
        refused.insert(SYS_ioctl, METADATA_IOCTLS.iter().map(|code| rule(&[(1, Eq, *code)])).collect::<Result<_>>()?);
    }
    if rights.network {
        // Unix sockets stay shut even now: the control socket and Docker's are among them.
        refused.insert(SYS_socket, vec![rule(&[AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family as u64)))?]);
    }
    // One end of a datagram pair can send to any socket. `SOCK_RAW` makes one too.
    let pair = |kind: i32| rule(&[(1, MaskedEq(0xf), kind as u64)]);
    refused.insert(SYS_socketpair, vec![pair(SOCK_DGRAM)?, pair(SOCK_RAW)?]);
    if (1..SEES_TRUNCATION).contains(&landlock_version()) {
        let truncating = |index| -> Result<_> {
            let with = |flags: i32| rule(&[(index, MaskedEq((O_TRUNC | O_ACCMODE) as u64), flags as u64)]);
            Ok(vec![with(O_TRUNC)?, with(O_TRUNC | O_ACCMODE)?])
        };
        refused.extend([(SYS_truncate, vec![]), (SYS_openat2, vec![]), (SYS_openat, truncating(2)?)]);
        #[cfg(target_arch = "x86_64")]
        refused.insert(SYS_open, truncating(1)?);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI offers the same calls under other numbers, and some again from 512 on.
        let numbers: Vec<_> = refused.keys().copied().chain(512..548).collect();
        refused.extend(numbers.into_iter().map(|call| always(&(call | 0x4000_0000))));
    }
    let refusal = SeccompAction::Errno(EACCES as u32);
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
