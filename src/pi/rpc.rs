//! One pi process, spoken to in JSON lines.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{io::AsyncWriteExt, process::ChildStdout, sync::mpsc, time::timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    task::AbortOnDropHandle,
};

use super::{Dialog, Event, Image, Launch, event, launch};
use crate::{
    config::Config,
    failure::Advice,
    process::{Tail, Tree},
    task::Usage,
    text,
};

pub(super) const MAX_RECORD_BYTES: usize = 128 << 20;
const MAX_BACKLOG: usize = 100_000;
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
/// A living pi touches its locks every 15 seconds, and holds most for milliseconds.
const STALE_LOCK: Duration = Duration::from_secs(16);

pub struct Pi {
    tree: Tree,
    responder: Responder,
    writer: AbortOnDropHandle<()>,
    stdout: FramedRead<ChildStdout, LinesCodec>,
    stderr: Option<AbortOnDropHandle<String>>,
    /// Events that came while a response was awaited.
    backlog: VecDeque<Event>,
    requests: u64,
    /// `None` if pi has no credentials for any.
    pub model: Option<Model>,
    _prompt_file: NamedTempFile,
}

#[derive(Clone, Debug)]
pub struct Model {
    /// `provider/id`.
    pub name: String,
    pub context_window: i64,
    pub takes_images: bool,
}

pub struct Compaction {
    pub tokens_before: i64,
    /// An estimate.
    pub tokens_after: i64,
    pub usage: Usage,
}

/// Answers dialogs from another task.
#[derive(Clone)]
pub struct Responder(mpsc::Sender<Value>);

impl Responder {
    pub async fn answer_request(&self, id: &str, result: Result<String>) {
        let answer = result.map_or_else(|error| json!({ "error": format!("{error:#}") }), |ok| json!({ "ok": ok }));
        self.send(json!({ "type": "extension_ui_response", "id": id, "value": answer.to_string() })).await;
    }

    pub async fn answer_dialog(&self, id: &str, dialog: &Dialog, answer: String) {
        let (key, value) =
            if dialog.is_confirm { ("confirmed", json!(answer == "Yes")) } else { ("value", json!(answer)) };
        self.send(json!({ "type": "extension_ui_response", "id": id, key: value })).await;
    }

    pub async fn cancel(&self, id: &str) {
        self.send(json!({ "type": "extension_ui_response", "id": id, "cancelled": true })).await;
    }

    /// A pi that is gone shows on its stdout, so this reports nothing.
    async fn send(&self, record: Value) {
        let _ = self.0.send(record).await;
    }
}

impl Pi {
    /// Returns once pi answers. The caller bounds the wait, as it does for every other method.
    pub async fn start(config: Arc<Config>, launch: Launch, system_prompt: String) -> Result<Self> {
        let prepare = move || {
            launch::missing(&config).map_or(Ok(()), |advice| Err(Advice(advice)))?;
            launch::clear_stale_locks(&config.state_dir, STALE_LOCK);
            launch.command(&config, &system_prompt)
        };
        let (mut command, prompt_file) = tokio::task::spawn_blocking(prepare).await??;
        let mut tree = Tree::spawn(&mut command).context("cannot start pi")?;
        let (mut stdin, stdout) = tree.stdin.take().zip(tree.stdout.take()).context("pi has no pipes")?;
        let stderr = tree.stderr.take();
        let (sender, mut records) = mpsc::channel::<Value>(128);
        let write = async move {
            while let Some(record) = records.recv().await
                && stdin.write_all(format!("{record}\n").as_bytes()).await.is_ok()
            {}
        };
        let read_stderr = async move {
            let mut tail = Tail::new(2000);
            tail.fill(stderr).await;
            tail.text()
        };
        let mut pi = Self {
            tree,
            responder: Responder(sender),
            writer: AbortOnDropHandle::new(tokio::spawn(write)),
            stdout: FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_RECORD_BYTES)),
            stderr: Some(AbortOnDropHandle::new(tokio::spawn(read_stderr))),
            backlog: VecDeque::new(),
            requests: 0,
            model: None,
            _prompt_file: prompt_file,
        };
        pi.model = model(&pi.request(json!({ "type": "get_state" })).await?["model"]);
        Ok(pi)
    }

    pub fn responder(&self) -> Responder {
        self.responder.clone()
    }

    /// A refusal comes as [`Event::Rejected`]. A leading `/` in `text` would be taken for a command.
    pub async fn prompt(&self, text: &str, images: &[Image]) {
        self.responder.send(input("prompt", text, images)).await;
    }

    /// Runs a skill or a prompt template. The extension puts `preface` before it, as a message of
    /// its own: in the same one it would be taken for arguments.
    pub async fn invoke(&self, command: &str, preface: &str) {
        self.prompt(&format!("{}\0{preface}", command.replace('\0', "")), &[]).await;
    }

    /// Queues a message for the running turn. Whether it got there shows as [`Event::UserMessage`].
    pub async fn steer(&mut self, text: &str, images: &[Image]) -> Result<()> {
        self.request(input("steer", text, images)).await.map(drop)
    }

    pub async fn clear_queue(&mut self) -> Result<()> {
        self.request(json!({ "type": "clear_queue" })).await.map(drop)
    }

    /// Ends the running turn, and returns what it did meanwhile. With the queue left, pi would go on.
    pub async fn abort(&mut self) -> Result<Vec<Event>> {
        self.clear_queue().await?;
        self.request(json!({ "type": "abort" })).await?;
        Ok(self.backlog.drain(..).collect())
    }

    /// `None` if the conversation is too short.
    pub async fn compact(&mut self) -> Result<Option<Compaction>> {
        let is_needless = |why: &str| why.contains("Nothing to compact") || why.contains("Already compacted");
        let result = match self.request(json!({ "type": "compact" })).await {
            Err(error) if is_needless(&error.to_string()) => return Ok(None),
            result => result?,
        };
        let cost = self
            .backlog
            .drain(..)
            .find_map(|event| if let Event::Compacted(usage) = event { Some(usage) } else { None });
        let tokens = |key: &str| result[key].as_i64().unwrap_or(0);
        Ok(Some(Compaction {
            tokens_before: tokens("tokensBefore"),
            tokens_after: tokens("estimatedTokensAfter"),
            usage: cost.unwrap_or_default(),
        }))
    }

    pub async fn models(&mut self) -> Result<Vec<String>> {
        Ok(self
            .list("get_available_models", "models")
            .await?
            .iter()
            .filter_map(model)
            .map(|model| model.name)
            .collect())
    }

    pub async fn thinking_levels(&mut self) -> Result<Vec<String>> {
        Ok(self
            .list("get_available_thinking_levels", "levels")
            .await?
            .iter()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect())
    }

    /// Skills and prompt templates, with their descriptions. Extension commands never settle, so none is listed.
    pub async fn skills(&mut self) -> Result<Vec<(String, String)>> {
        let commands = self.list("get_commands", "commands").await?;
        let skill = |command: &Value| {
            Some((command["name"].as_str()?.into(), command["description"].as_str().unwrap_or_default().into()))
        };
        Ok(commands.iter().filter(|command| command["source"] != "extension").filter_map(skill).collect())
    }

    async fn list(&mut self, command: &str, key: &str) -> Result<Vec<Value>> {
        Ok(self.request(json!({ "type": command })).await?[key].as_array().cloned().unwrap_or_default())
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Event> {
        if let Some(event) = self.backlog.pop_front() {
            return Ok(event);
        }
        loop {
            if let Some(event) = event::parse(&self.record().await?) {
                return Ok(event);
            }
        }
    }

    async fn request(&mut self, mut command: Value) -> Result<Value> {
        self.requests += 1;
        let id = self.requests.to_string();
        let in_turn = command["type"] == "steer";
        command["id"] = id.as_str().into();
        self.responder.send(command).await;
        loop {
            let record = self.record().await?;
            if record["type"] == "response" && record["id"] == id.as_str() {
                ensure!(record["success"] == true, "pi refused: {}", record["error"].as_str().unwrap_or_default());
                return Ok(record["data"].clone());
            }
            match event::parse(&record) {
                // Outside a turn nobody answers, and an open dialog would hold up the response.
                Some(Event::Dialog { id, .. } | Event::Request { id, .. }) if !in_turn => {
                    self.responder.cancel(&id).await
                }
                event => self.backlog.extend(event),
            }
            ensure!(self.backlog.len() < MAX_BACKLOG, "pi does not answer");
        }
    }

    async fn record(&mut self) -> Result<Value> {
        loop {
            match self.stdout.next().await {
                // These only repeat the turn's messages, which can be large.
                Some(Ok(line))
                    if line.starts_with(r#"{"type":"agent_end""#) || line.starts_with(r#"{"type":"turn_end""#) => {}
                Some(Ok(line)) => match event::parse_json(&line) {
                    Some(record) => return Ok(record),
                    None => tracing::warn!("pi wrote a line that is not JSON: {}", text::one_line(&line, 200)),
                },
                Some(Err(error)) => bail!("cannot read pi's output: {error}"),
                None => return Err(self.obituary().await),
            }
        }
    }

    /// The error names the exit code. Stderr goes to the log alone.
    async fn obituary(&mut self) -> anyhow::Error {
        let status = timeout(EXIT_PATIENCE, self.tree.wait()).await.ok().and_then(Result::ok);
        if let Some(stderr) = self.stderr.take()
            && let Ok(Ok(text)) = timeout(EXIT_PATIENCE, stderr).await
            && !text.is_empty()
        {
            tracing::warn!("pi's last words: {text}");
        }
        match status.and_then(|status| status.code()) {
            Some(code) => anyhow!("pi exited with code {code}"),
            None => anyhow!("pi closed its output"),
        }
    }

    /// Closes pi's input, gives it a moment to finish, and ends whatever is left.
    pub async fn stop(mut self) {
        self.writer.abort();
        let _ = timeout(EXIT_PATIENCE, async { while self.stdout.next().await.is_some() {} }).await;
        self.tree.kill().await;
    }
}

fn input(kind: &str, text: &str, images: &[Image]) -> Value {
    let image = |Image { mime, bytes }: &Image| {
        let data = BASE64_STANDARD.encode(bytes);
        json!({ "type": "image", "mimeType": mime, "data": data })
    };
    json!({ "type": kind, "message": text, "images": images.iter().map(image).collect::<Vec<_>>() })
}

fn model(model: &Value) -> Option<Model> {
    Some(Model {
        name: format!(
            "{}/{}",
            model["provider"].as_str().filter(|provider| *provider != "unknown")?,
            model["id"].as_str()?
        ),
        context_window: model["contextWindow"].as_i64().unwrap_or(0),
        takes_images: model["input"].as_array().is_some_and(|input| input.contains(&json!("image"))),
    })
}
