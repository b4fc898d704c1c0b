//! Child processes that leave nothing behind.
//!
//! Every child runs under a *keeper*: a fork of the daemon that only waits. It is a subreaper, so
//! whatever the child starts stays below it, `setsid` or not. When the child ends, or the keeper is
//! told to stop, or the daemon dies, it kills all that is left.

use std::{io, process::ExitStatus, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

const KILL_PATIENCE: Duration = Duration::from_secs(2);

/// A command whose process tree a keeper holds. Later `pre_exec` hooks run in the child alone.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let daemon = rustix::process::getpid().as_raw_pid();
    // SAFETY: between fork and exec this makes plain system calls and allocates nothing.
    unsafe { command.pre_exec(move || fork_keeper(daemon)) };
    command
}

/// A running [`command`]. Dropping it ends the whole tree.
pub struct Tree {
    keeper: Option<Child>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut keeper = command.spawn()?;
        let stdin = keeper.stdin.take();
        let stdout = keeper.stdout.take();
        let stderr = keeper.stderr.take();
        Ok(Self { keeper: Some(keeper), stdin, stdout, stderr })
    }

    /// The child's status, once nothing of its tree is left. A signal shows as 128 plus its number.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.keeper.as_mut().ok_or(io::ErrorKind::NotFound)?.wait().await
    }

    pub async fn kill(&mut self) {
        if let Some(keeper) = self.keeper.take() {
            stop(keeper).await;
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // The keeper needs a moment to do its work before `kill_on_drop` may end it.
        if let (Some(keeper), Ok(runtime)) = (self.keeper.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(stop(keeper));
        }
    }
}

fn stop(mut keeper: Child) -> impl Future<Output = ()> {
    if let Some(pid) = keeper.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, Signal::TERM);
    }
    async move {
        let _ = tokio::time::timeout(KILL_PATIENCE, keeper.wait()).await;
    }
}

/// The end of a stream, in bounded memory however much passes.
pub struct Tail {
    bytes: Vec<u8>,
    keep: usize,
    total: usize,
}

impl Tail {
    pub fn new(keep_bytes: usize) -> Self {
        Self { bytes: Vec::new(), keep: keep_bytes, total: 0 }
    }

    /// Reads to the end. What was read stays if this is cancelled.
    pub async fn fill(&mut self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let mut chunk = vec![0; 16 * 1024];
        while let Ok(read @ 1..) = stream.read(&mut chunk).await {
            self.total += read;
            self.bytes.extend(chunk.iter().take(read));
            self.bytes.drain(..self.bytes.len().saturating_sub(self.keep));
        }
    }

    pub fn is_cut(&self) -> bool {
        self.total > self.keep
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end().into()
    }
}

/// Returns in the child, which goes on to exec. The keeper never returns.
unsafe fn fork_keeper(daemon: libc::pid_t) -> io::Result<()> {
    unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        libc::setsid();
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
        if libc::getppid() != daemon {
            libc::_exit(1);
        }
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            }
            child => keep(child, &all),
        }
    }
}

unsafe fn keep(child: libc::pid_t, signals: &libc::sigset_t) -> ! {
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"evie-keeper".as_ptr());
        // Holding on to the daemon's lock or the child's pipes would keep both open.
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
            (0..4096).for_each(|fd| _ = libc::close(fd));
        }
        let mut code = 128 + libc::SIGKILL;
        'waiting: while libc::sigwaitinfo(signals, std::ptr::null_mut()) != libc::SIGTERM {
            let mut status = 0;
            while let ended @ 1.. = libc::waitpid(-1, &mut status, libc::WNOHANG) {
                if ended == child {
                    let signalled = libc::WIFSIGNALED(status);
                    code = if signalled { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) };
                    break 'waiting;
                }
            }
        }
        libc::kill(-child, libc::SIGKILL);
        // Each death hands the next generation of orphans to the keeper.
        while kill_children() && libc::waitpid(-1, std::ptr::null_mut(), 0) > 0 {}
        libc::_exit(code)
    }
}

/// False where the kernel does not list children; the process group is then all that is ended.
unsafe fn kill_children() -> bool {
    let mut list = [0u8; 4096];
    unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        let read = libc::read(file, list.as_mut_ptr().cast(), list.len());
        libc::close(file);
        let whole_ids = list.split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
        for pid in whole_ids.filter_map(|id| std::str::from_utf8(id).ok()?.parse().ok()) {
            libc::kill(pid, libc::SIGKILL);
        }
        read >= 0
    }
}
