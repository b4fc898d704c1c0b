//! JSON-RPC in lines, with one running agent.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use serde_json::{Value, json};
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

use crate::{
    backends::json::parse_json,
    sys::process::{Tail, Tree},
};

const MAX_MESSAGE_BYTES: usize = 128 << 20;
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const UNKNOWN_METHOD: i64 = -32601;

pub struct Connection {
    tree: Tree,
    pub input: Input,
    writer: AbortOnDropHandle<()>,
    output: FramedRead<ChildStdout, LinesCodec>,
    errors: Option<AbortOnDropHandle<String>>,
    requests: u64,
}

/// An agent that is gone shows on its output, so nothing here reports a failure.
#[derive(Clone)]
pub struct Input(mpsc::UnboundedSender<Value>);

impl Input {
    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.0.send(message);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn answer(&self, id: Value, result: Value) {
        self.send(json!({ "id": id, "result": result }));
    }

    /// Evie offers neither files nor terminals: the agent has its own, inside its sandbox.
    pub fn decline(&self, id: Value) {
        self.send(json!({ "id": id, "error": { "code": UNKNOWN_METHOD, "message": "Evie does not offer that" } }));
    }
}

pub enum Incoming {
    Answer { id: u64, result: Result<Value, Refusal> },
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
}

/// The agent has answered a request with an error.
#[derive(Debug)]
pub struct Refusal {
    code: i64,
    text: String,
}

impl Refusal {
    pub fn wants_login(&self) -> bool {
        // The second is how Codex says it.
        self.code == -32000 || self.text.contains("API_KEY is not set")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}

impl Connection {
    pub fn open(command: &mut Command) -> Result<Self> {
        let mut tree = Tree::spawn(command).context("cannot start the agent")?;
        let (mut stdin, stdout) = tree.stdin.take().zip(tree.stdout.take()).context("the agent has no pipes")?;
        let stderr = tree.stderr.take();
        let (sender, mut messages) = mpsc::unbounded_channel::<Value>();
        let write = async move {
            while let Some(message) = messages.recv().await
                && stdin.write_all(format!("{message}\n").as_bytes()).await.is_ok()
            {}
        };
        let read_errors = async move {
            let mut tail = Tail::new(2000);
            tail.fill(stderr).await;
            tail.indented()
        };
        Ok(Self {
            tree,
            input: Input(sender),
            writer: AbortOnDropHandle::new(tokio::spawn(write)),
            output: FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES)),
            errors: Some(AbortOnDropHandle::new(tokio::spawn(read_errors))),
            requests: 0,
        })
    }

    /// Returns the id that its answer will have.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.input.send(json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    /// For use between turns: whatever else comes meanwhile, such as a session's past, is dropped.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        let asked = self.ask(method, params);
        loop {
            match self.receive().await? {
                Incoming::Answer { id, result } if id == asked => return Ok(result?),
                Incoming::Request { id, .. } => self.input.decline(id),
                _ => {}
            }
        }
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Incoming> {
        loop {
            let line = match self.output.next().await {
                Some(Ok(line)) => line,
                Some(Err(error)) => bail!("cannot read the agent's output: {error}"),
                None => return Err(self.exit_error().await),
            };
            // Some agents print a banner.
            let Some(mut message) = parse_json::<Value>(&line).filter(Value::is_object) else { continue };
            let (id, params) = (message["id"].take(), message["params"].take());
            return Ok(match (message["method"].as_str().map(String::from), id.as_u64()) {
                (Some(method), _) if id.is_null() => Incoming::Notification { method, params },
                (Some(method), _) => Incoming::Request { id, method, params },
                (None, Some(id)) if message["error"].is_null() => {
                    Incoming::Answer { id, result: Ok(message["result"].take()) }
                }
                (None, Some(id)) => Incoming::Answer { id, result: Err(refusal(&message["error"])) },
                (None, None) => continue,
            });
        }
    }

    /// The error names the exit code. Stderr goes to the log alone.
    async fn exit_error(&mut self) -> anyhow::Error {
        let status = timeout(EXIT_PATIENCE, self.tree.wait()).await.ok().and_then(Result::ok);
        if let Some(errors) = self.errors.take()
            && let Ok(Ok(text)) = timeout(EXIT_PATIENCE, errors).await
            && !text.is_empty()
        {
            tracing::warn!("the agent's stderr:{text}");
        }
        status
            .and_then(|status| status.code())
            .map_or(anyhow!("the agent closed its output"), |code| anyhow!("the agent exited with code {code}"))
    }

    pub async fn close(mut self) {
        // This closes its input.
        self.writer.abort();
        let _ = timeout(EXIT_PATIENCE, async { while self.output.next().await.is_some() {} }).await;
        self.tree.kill().await;
    }
}

fn refusal(error: &Value) -> Refusal {
    let details =
        Some(&error["data"]).filter(|data| !data.is_null()).map(|data| format!(" {data}")).unwrap_or_default();
    let text = error["message"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("Internal error")
        .trim_start_matches([':', ' ']);
    Refusal { code: error["code"].as_i64().unwrap_or(0), text: format!("{text}{details}") }
}
