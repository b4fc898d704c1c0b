//! Child processes that leave nothing behind.
//!
//! Every child runs under a *keeper*: a fork of the daemon that only waits. It is a subreaper, so
//! whatever the child starts stays below it, `setsid` or not. When the child ends, or the keeper is
//! told to stop, or the daemon dies, it kills all that is left. If the keeper itself is killed, the
//! daemon does that.

pub mod json_lines;
pub mod keeper;
pub mod orphans;
pub mod pty;
pub mod usage;

use std::{io, os::unix::process::ExitStatusExt, path::PathBuf, process::ExitStatus, time::Duration};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

use super::{blocking, text};

const MAX_LOGGED_LINES: usize = 60;
const KILL_PATIENCE: Duration = Duration::from_secs(2);

/// For this process and all that it starts, since their memory holds keys.
pub fn forbid_core_dumps() -> io::Result<()> {
    // A limit of 0 does not keep a dump from a crash collector. One of 1 byte does.
    let limit = Some(getrlimit(Resource::Core).maximum.map_or(1, |most| most.min(1)));
    Ok(setrlimit(Resource::Core, Rlimit { current: limit, maximum: limit })?)
}

/// Evie's own program. After an upgrade has replaced its file, that is the one on `PATH`.
pub fn own_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("evie".into())
}

/// A command whose process tree a keeper holds. Later `pre_exec` hooks run in the child alone.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let daemon = nix::unistd::getpid();
    // SAFETY: `pre_exec` calls this between fork and exec, and nothing else calls it.
    let fork_keeper = move || unsafe { keeper::fork_keeper(daemon) };
    // SAFETY: the keeper makes only plain system calls. It allocates nothing and takes no lock.
    unsafe { command.pre_exec(fork_keeper) };
    command
}

/// A running [`command`]. Dropping it ends the whole tree.
pub struct Tree {
    keeper: Option<(Child, orphans::Known)>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (mut keeper, known) = orphans::spawn(command)?;
        let stdin = keeper.stdin.take();
        let stdout = keeper.stdout.take();
        let stderr = keeper.stderr.take();
        Ok(Self { keeper: Some((keeper, known)), stdin, stdout, stderr })
    }

    /// The id of the process that all the others are below.
    pub fn root(&self) -> Option<u32> {
        self.keeper.as_ref()?.0.id()
    }

    /// The child's status, once nothing of its tree is left. A signal shows as 128 plus its number.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        wait(&mut self.keeper.as_mut().ok_or(io::ErrorKind::NotFound)?.0).await
    }

    pub async fn kill(&mut self) {
        if let Some(keeper) = self.keeper.take() {
            stop(keeper).await;
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // The signal goes out at once. It is never killed on drop, since it needs a moment to do its work.
        if let (Some(stopping), Ok(runtime)) = (self.keeper.take().map(stop), tokio::runtime::Handle::try_current()) {
            runtime.spawn(stopping);
        }
    }
}

async fn wait(keeper: &mut Child) -> io::Result<ExitStatus> {
    let status = keeper.wait().await?;
    if status.signal().is_some() {
        let _ = tokio::time::timeout(KILL_PATIENCE, blocking::run(orphans::end_all)).await;
    }
    Ok(status)
}

fn stop((mut keeper, known): (Child, orphans::Known)) -> impl Future<Output = ()> {
    if let Some(pid) = keeper.id().and_then(|id| Pid::from_raw(id as i32)) {
        // Its command may have suspended it.
        let _ = kill_process(pid, Signal::TERM).and(kill_process(pid, Signal::CONT));
    }
    async move {
        if tokio::time::timeout(KILL_PATIENCE, keeper.wait()).await.is_err() {
            let _ = keeper.start_kill();
        }
        let _ = tokio::time::timeout(KILL_PATIENCE, wait(&mut keeper)).await;
        drop(known);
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

    /// For the end of a log record. Each line is indented, so that none can pass for a record itself.
    pub fn indented(&self) -> String {
        let text = self.text();
        let lines = text.lines().skip(text.lines().count().saturating_sub(MAX_LOGGED_LINES));
        lines.map(|line| format!("\n    {}", text::visible(line))).collect()
    }

    pub fn text(&self) -> String {
        text::decode(&self.bytes).trim_end().into()
    }
}
