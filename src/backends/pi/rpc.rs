//! One pi process, spoken to in JSON lines.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::{event, launch, providers};
use crate::{
    engine::{
        backend::{
            Compaction, Model, OfferedSkill, Session,
            event::AgentEvent,
            launch::{Image, Launch, Prompt},
        },
        failure::Advice,
        log::settings::OutsideRequest,
        people::viewer::Viewer,
        queue::turn::Usage,
    },
    sys::{
        blocking,
        process::json_lines::{JsonLines, MAX_AGENT_LINE_BYTES, parse_json},
        text,
    },
};

const MAX_BACKLOG: usize = 100_000;
/// A living pi touches its locks every 15 seconds, and holds most for milliseconds.
const STALE_LOCK: Duration = Duration::from_secs(16);

pub struct Process {
    child: JsonLines,
    input: PiInput,
    /// Events that came while a response was awaited.
    backlog: VecDeque<AgentEvent>,
    requests: u64,
    /// What the extension is told during a compaction that Evie has asked for.
    outside: Option<Vec<OutsideRequest>>,
    model: Option<Model>,
    thinking: Option<String>,
    _files: Vec<NamedTempFile>,
}

/// pi's standard input. It never has more records waiting than pi has dialogs open.
#[derive(Clone)]
pub struct PiInput(mpsc::UnboundedSender<Value>);

impl PiInput {
    /// A pi that is gone shows on its stdout, so this reports nothing.
    pub fn send(&self, record: Value) {
        let _ = self.0.send(record);
    }
}

impl Process {
    /// Returns once pi answers.
    pub async fn start(viewer: Viewer, launch: Launch, system_prompt: String) -> Result<Self> {
        let thinking = launch.thinking.clone();
        let servers = providers::all(&viewer, launch.model.as_deref()).await;
        let prepare = move || {
            launch::missing(&viewer.config).map_or(Ok(()), |advice| Err(Advice(advice)))?;
            launch::clear_stale_locks(&viewer.config.state_dir, STALE_LOCK);
            launch.command(&viewer, &servers, &system_prompt)
        };
        let (mut command, files) = blocking::run(prepare).await??;
        let (child, input) = JsonLines::spawn("pi", &mut command, MAX_AGENT_LINE_BYTES)?;
        let mut pi = Self {
            child,
            input: PiInput(input),
            backlog: VecDeque::new(),
            requests: 0,
            outside: None,
            model: None,
            thinking,
            _files: files,
        };
        pi.model = model(&pi.request(json!({ "type": "get_state" })).await?["model"]);
        Ok(pi)
    }

    async fn list(&mut self, command: &str, key: &str) -> Result<Vec<Value>> {
        Ok(self.request(json!({ "type": command })).await?[key].as_array().cloned().unwrap_or_default())
    }

    async fn request(&mut self, mut command: Value) -> Result<Value> {
        self.requests += 1;
        let id = self.requests.to_string();
        let in_turn = command["type"] == "steer";
        command["id"] = id.as_str().into();
        self.input.send(command);
        loop {
            let record = self.record().await?;
            if record["type"] == "response" && record["id"] == id.as_str() {
                ensure!(record["success"] == true, "pi refused: {}", record["error"].as_str().unwrap_or_default());
                return Ok(record["data"].clone());
            }
            match event::parse(&record, &self.input) {
                Some(AgentEvent::Summarising(reply)) if let Some(outside) = self.outside.take() => reply.send(outside),
                // Outside a turn nobody answers, and an open dialog would hold up the response.
                Some(event) if !in_turn && event.awaits_reply() => event.refuse(),
                event => self.backlog.extend(event),
            }
            ensure!(self.backlog.len() < MAX_BACKLOG, "pi does not answer");
        }
    }

    async fn record(&mut self) -> Result<Value> {
        loop {
            let line = self.child.line().await?;
            // These only repeat the turn's messages, which can be large.
            if line.starts_with(r#"{"type":"agent_end""#) || line.starts_with(r#"{"type":"turn_end""#) {
                continue;
            }
            match parse_json(&line) {
                Some(record) => return Ok(record),
                None => tracing::warn!("pi wrote a line that is not JSON: {}", text::one_line(&line, 200)),
            }
        }
    }
}

#[async_trait]
impl Session for Process {
    fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    fn prompt(&mut self, prompt: Prompt) {
        self.input.send(prompt.into_command("prompt"));
    }

    async fn next(&mut self) -> Result<AgentEvent> {
        if let Some(event) = self.backlog.pop_front() {
            return Ok(event);
        }
        loop {
            if let Some(event) = event::parse(&self.record().await?, &self.input) {
                return Ok(event);
            }
        }
    }

    async fn abort(&mut self) -> Result<Vec<AgentEvent>> {
        // With steering messages left, pi would go on.
        self.clear_steering().await?;
        self.request(json!({ "type": "abort" })).await?;
        Ok(self.backlog.drain(..).collect())
    }

    async fn stop(self: Box<Self>) {
        self.child.stop().await;
    }

    async fn steer(&mut self, prompt: Prompt) -> Result<()> {
        self.request(prompt.into_command("steer")).await.map(drop)
    }

    async fn clear_steering(&mut self) -> Result<()> {
        self.request(json!({ "type": "clear_queue" })).await.map(drop)
    }

    async fn compact(&mut self, outside: Vec<OutsideRequest>) -> Result<Option<Compaction>> {
        self.outside = Some(outside);
        let result = self.request(json!({ "type": "compact" })).await;
        self.outside = None;
        let mut usage = Usage::default();
        for event in self.backlog.drain(..) {
            usage += event.usage();
            if let AgentEvent::SummaryFailed(error) = event {
                return Err(error.class.error(format!("the summary failed: {error}")));
            }
        }
        let needless = ["Nothing to compact", "Already compacted", "Compaction cancelled"];
        let result = match result {
            Err(error) if needless.iter().any(|words| error.to_string().contains(words)) => return Ok(None),
            result => result?,
        };
        let tokens = |key: &str| result[key].as_i64().unwrap_or(0);
        Ok(Some(Compaction {
            tokens_before: tokens("tokensBefore"),
            tokens_after: tokens("estimatedTokensAfter"),
            left_out: event::left_out(&result),
            usage,
        }))
    }

    async fn models(&mut self) -> Result<Vec<String>> {
        let models = self.list("get_available_models", "models").await?;
        Ok(models.iter().filter_map(model).map(|model| model.name).collect())
    }

    async fn switch_model(&mut self, names: &[String]) -> Result<bool> {
        let available = self.models().await?;
        let found = names.iter().find(|name| available.contains(name));
        let Some((provider, id)) = found.and_then(|name| name.split_once('/')) else { return Ok(false) };
        self.model = model(&self.request(json!({ "type": "set_model", "provider": provider, "modelId": id })).await?);
        if let Some(level) = self.thinking.clone() {
            self.request(json!({ "type": "set_thinking_level", "level": level })).await?;
        }
        Ok(true)
    }

    async fn thinking_levels(&mut self) -> Result<Vec<String>> {
        let levels = self.list("get_available_thinking_levels", "levels").await?;
        Ok(levels.iter().filter_map(Value::as_str).map(Into::into).collect())
    }

    /// An extension's command never ends a turn, so none is listed.
    async fn skills(&mut self) -> Result<Vec<OfferedSkill>> {
        let commands = self.list("get_commands", "commands").await?;
        let skill = |command: &Value| {
            Some(OfferedSkill {
                name: command["name"].as_str()?.into(),
                description: event::string(&command["description"]),
            })
        };
        Ok(commands.iter().filter(|command| command["source"] != "extension").filter_map(skill).collect())
    }
}

impl Prompt {
    /// The extension takes off what follows the NUL.
    fn into_command(self, kind: &str) -> Value {
        let (text, preface) =
            if self.is_skill { (self.text, Some(self.preface)) } else { (self.preface + &self.text, None) };
        let message = format!("{}\0{}", text.replace('\0', ""), json!({ "request": self.request, "preface": preface }));
        let image = |Image { mime, bytes }: Image| json!({ "type": "image", "mimeType": mime, "data": BASE64_STANDARD.encode(bytes) });
        json!({ "type": kind, "message": message, "images": self.images.into_iter().map(image).collect::<Vec<_>>() })
    }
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
