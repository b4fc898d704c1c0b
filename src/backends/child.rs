//! An agent's process, which takes and gives a line of JSON at a time.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdout, Command},
    sync::mpsc,
    time::timeout,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    task::AbortOnDropHandle,
};

use crate::sys::process::{Tail, Tree};

pub const MAX_LINE_BYTES: usize = 128 << 20;
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Child {
    /// For errors and the log.
    name: &'static str,
    tree: Tree,
    writer: AbortOnDropHandle<()>,
    stdout: FramedRead<ChildStdout, LinesCodec>,
    stderr: Option<AbortOnDropHandle<String>>,
}

impl Child {
    /// Also returns its standard input. That the process is gone shows on its output, so a failed send needs no report.
    pub fn spawn(name: &'static str, command: &mut Command) -> Result<(Self, mpsc::UnboundedSender<Value>)> {
        let mut tree = Tree::spawn(command).with_context(|| format!("cannot start {name}"))?;
        let (mut stdin, stdout) = tree.stdin.take().zip(tree.stdout.take()).context("the process has no pipes")?;
        let stderr = tree.stderr.take();
        let (input, mut lines) = mpsc::unbounded_channel::<Value>();
        let write = async move {
            while let Some(line) = lines.recv().await
                && stdin.write_all(format!("{line}\n").as_bytes()).await.is_ok()
            {}
        };
        let read_stderr = async move {
            let mut tail = Tail::new(2000);
            tail.fill(stderr).await;
            tail.indented()
        };
        let child = Self {
            name,
            tree,
            writer: AbortOnDropHandle::new(tokio::spawn(write)),
            stdout: FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES)),
            stderr: Some(AbortOnDropHandle::new(tokio::spawn(read_stderr))),
        };
        Ok((child, input))
    }

    /// Safe to cancel.
    pub async fn line(&mut self) -> Result<String> {
        match self.stdout.next().await {
            Some(line) => line.map_err(|error| anyhow!("cannot read {}'s output: {error}", self.name)),
            None => Err(self.exit_error().await),
        }
    }

    /// The error names the exit code. Stderr goes to the log alone.
    async fn exit_error(&mut self) -> anyhow::Error {
        let name = self.name;
        let status = timeout(EXIT_PATIENCE, self.tree.wait()).await.ok().and_then(Result::ok);
        if let Some(stderr) = self.stderr.take()
            && let Ok(Ok(text)) = timeout(EXIT_PATIENCE, stderr).await
            && !text.is_empty()
        {
            tracing::warn!("{name}'s stderr:{text}");
        }
        match status.and_then(|status| status.code()) {
            Some(code) => anyhow!("{name} exited with code {code}"),
            None => anyhow!("{name} closed its output"),
        }
    }

    /// Closes its input, and kills what has not ended soon after.
    pub async fn stop(mut self) {
        self.writer.abort();
        let _ = timeout(EXIT_PATIENCE, async { while self.stdout.next().await.is_some() {} }).await;
        self.tree.kill().await;
    }
}
