//! A child process that takes and gives a line of JSON at a time.

use std::{fmt, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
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

use super::{Tail, Tree};

/// An agent's line can hold several pictures.
pub const MAX_AGENT_LINE_BYTES: usize = 128 << 20;
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub struct JsonLines {
    /// For errors and the log.
    name: &'static str,
    tree: Tree,
    writer: AbortOnDropHandle<()>,
    stdout: FramedRead<ChildStdout, LinesCodec>,
    stderr: Option<AbortOnDropHandle<String>>,
}

/// The process has ended. The error's words leave out its stderr, which goes to the log.
#[derive(Debug)]
pub struct Exited {
    name: &'static str,
    code: Option<i32>,
    pub stderr: String,
}

impl fmt::Display for Exited {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "{} exited with code {code}", self.name),
            None => write!(f, "{} closed its output", self.name),
        }
    }
}

impl std::error::Error for Exited {}

impl JsonLines {
    /// Also returns its standard input. That the process is gone shows on its output, so a failed send needs no report.
    pub fn spawn(
        name: &'static str,
        command: &mut Command,
        max_line_bytes: usize,
    ) -> Result<(Self, mpsc::UnboundedSender<Value>)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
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
            stdout: FramedRead::new(stdout, LinesCodec::new_with_max_length(max_line_bytes)),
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

    async fn exit_error(&mut self) -> anyhow::Error {
        let name = self.name;
        let status = timeout(EXIT_PATIENCE, self.tree.wait()).await.ok().and_then(Result::ok);
        let mut stderr = String::new();
        if let Some(reader) = self.stderr.take()
            && let Ok(Ok(text)) = timeout(EXIT_PATIENCE, reader).await
            && !text.is_empty()
        {
            tracing::warn!("{name}'s stderr:{text}");
            stderr = text;
        }
        Exited { name, code: status.and_then(|status| status.code()), stderr }.into()
    }

    /// Closes its input, and kills what has not ended soon after.
    pub async fn stop(mut self) {
        self.writer.abort();
        let _ = timeout(EXIT_PATIENCE, async { while self.stdout.next().await.is_some() {} }).await;
        self.tree.kill().await;
    }
}

/// JavaScript escapes half an emoji, which a stream can hold, in a way that Rust refuses.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok().or_else(|| {
        let escape = regex::Regex::new(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}").ok()?;
        let mend = |found: &regex::Captures| found.get(1).map_or("\u{fffd}", |backslash| backslash.as_str()).to_owned();
        serde_json::from_str(&escape.replace_all(text, mend)).ok()
    })
}
