//! The keeper: the process between Evie and each of her children.
//!
//! It is a fork of a process with threads, so nothing in this file may allocate or take a lock.

use std::io;

use nix::{
    sys::{
        prctl,
        signal::{SigSet, SigmaskHow, Signal, kill, killpg},
    },
    unistd::{ForkResult, Pid, fork, getppid, setpgid, setsid},
};
use rustix::{
    fs::{Mode, OFlags},
    process::{WaitOptions, wait},
};

/// The shell's convention: a process that a signal ended reports this plus the signal's number.
const SIGNALLED: i32 = 128;

/// Splits the calling process. The child returns, and goes on to exec. The parent becomes its keeper.
///
/// # Safety
///
/// Call it only between fork and exec. The keeper closes every descriptor, and never returns.
pub unsafe fn fork_keeper(daemon: Pid) -> io::Result<()> {
    let signals_before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // Where a kernel lacks one of these, the command still runs, and its process group is still ended.
    let _ = setsid();
    let _ = prctl::set_child_subreaper(true);
    let _ = prctl::set_pdeathsig(Signal::SIGTERM);
    if getppid() != daemon {
        exit(1);
    }
    // SAFETY: this process is a fresh fork, so it has one thread. Both sides make only plain system calls.
    match unsafe { fork() }? {
        ForkResult::Child => {
            let _ = setpgid(Pid::this(), Pid::this());
            let _ = prctl::set_pdeathsig(Signal::SIGKILL);
            Ok(signals_before.thread_set_mask()?)
        }
        ForkResult::Parent { child } => keep(child),
    }
}

fn keep(child: Pid) -> ! {
    let _ = prctl::set_name(c"evie-keeper");
    close_all_files();
    let code = wait_for(child);
    let _ = killpg(child, Signal::SIGKILL);
    // Each death hands the next generation of orphans to the keeper.
    while kill_children().is_ok() && wait(WaitOptions::empty()).is_ok() {}
    exit(code)
}

/// Returns the child's exit code once it has ended, or that of a kill if the keeper is told to stop first.
fn wait_for(child: Pid) -> i32 {
    let killed = SIGNALLED + Signal::SIGKILL as i32;
    let awaited = Signal::SIGCHLD | Signal::SIGTERM;
    while awaited.wait() != Ok(Signal::SIGTERM) {
        while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
            if ended.as_raw_pid() == child.as_raw() {
                let by_signal = status.terminating_signal().map(|signal| SIGNALLED + signal);
                return status.exit_status().or(by_signal).unwrap_or(killed);
            }
        }
    }
    killed
}

/// It fails where the kernel does not list children. Only the process group is ended then.
fn kill_children() -> io::Result<()> {
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty())?;
    let mut list = [0u8; 4096];
    rustix::io::read(file, &mut list)?;
    // An id without its space has been cut off, and is read whole in the next round.
    let whole_ids = list.split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
    for id in whole_ids.filter_map(|id| str::from_utf8(id).ok()?.parse().ok()) {
        let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
    }
    Ok(())
}

/// Otherwise the keeper would hold the daemon's lock and the child's pipes open.
fn close_all_files() {
    // SAFETY: the keeper never returns to the code that owns these descriptors, so none is used or closed again.
    let has_closed = unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) } == 0;
    if !has_closed {
        // Linux before 5.9.
        for descriptor in 0..4096 {
            let _ = nix::unistd::close(descriptor);
        }
    }
}

fn exit(code: i32) -> ! {
    // SAFETY: it ends the process at once. `std::process::exit` would run the daemon's exit handlers here.
    unsafe { libc::_exit(code) }
}
