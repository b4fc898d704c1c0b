//! One open session of such an agent.

use std::{collections::VecDeque, path::PathBuf};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    choices::Choices,
    open::{Bookmark, login_advice, wants_login},
    tool_server::ToolServer,
    turn::Turn,
};
use crate::{
    backends::errors::model_error,
    engine::{
        backend::{
            Model, OfferedSkill, Session,
            event::{AgentEvent, OwnCall, Reply, Request, Response},
            launch::{Image, Prompt},
        },
        failure::{Advice, ModelFailure},
    },
    sys::{
        blocking,
        json_rpc::{Connection, Message, RpcError},
        safe_fs,
    },
};

pub struct AcpSession {
    pub home: PathBuf,
    pub connection: Connection,
    pub tools: ToolServer,
    pub tool_names: Vec<&'static str>,
    pub choices: Choices,
    pub model: Model,
    pub skills: Vec<SkillText>,
    /// Where the bookmark is kept, for a session that lasts.
    pub file: Option<PathBuf>,
    pub bookmark: Bookmark,
    /// In US dollars, as the agent last reported it for the whole session.
    pub cost: f64,
    /// The system prompt, for an agent that takes none. It goes with the first prompt of each process.
    pub unsent_instructions: Option<String>,
    pub turn: Option<Turn>,
    pub pending: VecDeque<AgentEvent>,
}

pub struct SkillText {
    pub name: String,
    pub description: String,
    pub text: String,
    /// For one that the agent may choose by itself.
    pub file: Option<PathBuf>,
}

impl AcpSession {
    /// The agent would take a leading `/` for a command of its own.
    fn with_skill(&self, command: &str) -> String {
        let (name, arguments) = command.split_once(' ').unwrap_or((command, ""));
        let skill = self.skills.iter().find(|skill| name.strip_prefix('/') == Some(&skill.name));
        format!("{}\n\n{arguments}", skill.map_or(name, |skill| &skill.text))
    }

    fn save_bookmark(&self) -> impl Future<Output = Result<()>> + use<> {
        let (file, text) = (self.file.clone(), json!(self.bookmark).to_string());
        blocking::run(move || {
            let Some(file) = file else { return };
            let saved = safe_fs::real_path(&file)
                .and_then(|real| safe_fs::write_if_different(&real, text.as_bytes(), Some(0o600)));
            if let Err(error) = saved {
                tracing::error!("the agent's session will not resume: {error}");
            }
        })
    }

    fn failure(&self, refusal: &RpcError) -> anyhow::Error {
        let error = model_error(format!("the agent failed: {refusal}"));
        match wants_login(refusal) || error.class == ModelFailure::Key {
            true => anyhow::Error::new(error).context(login_advice(&self.bookmark.agent)),
            false => error.into(),
        }
    }

    fn take_in(&mut self, incoming: Message) {
        match (incoming, &mut self.turn) {
            (Message::Request { id, method, params }, Some(turn)) if method == "session/request_permission" => {
                let call = turn.note(&params["toolCall"]);
                let meaning = if call.is_for(self.tool_names.iter().copied()) { None } else { Some(call.meaning()) };
                let (input, refusal) = (self.connection.input.clone(), turn.last_refusal.clone());
                let reply = Reply::new(move |verdict: Option<Result<Response>>| {
                    if let Some(Err(why)) = &verdict {
                        refusal.send_replace(Some(format!("{why:#}")));
                    }
                    input.answer(id, outcome(&params["options"], verdict.map(|verdict| verdict.is_ok())));
                });
                let is_at_home = |paths: &[PathBuf]| {
                    paths.iter().all(|path| safe_fs::real_path(path).is_ok_and(|real| real.starts_with(&self.home)))
                };
                match meaning {
                    Some(OwnCall::Read(paths) | OwnCall::Write { paths, .. }) if is_at_home(&paths) => {
                        reply.send(Ok(Response::Done))
                    }
                    Some(call) => self.pending.push_back(AgentEvent::Request { request: Request::Permit(call), reply }),
                    None => reply.send(Ok(Response::Done)),
                }
            }
            (Message::Request { id, .. }, _) => self.connection.input.decline(id),
            (Message::Notification { method, params }, Some(turn))
                if method == "session/update" && params["sessionId"] == self.bookmark.session =>
            {
                self.pending.extend(turn.update(&params["update"]));
            }
            (Message::Response { id, result }, _) => {
                let Some(turn) = self.turn.take_if(|turn| id == turn.request) else { return };
                let result = turn.outcome(result);
                let failure = match &result {
                    Err(refusal) => Some(self.failure(refusal)),
                    // That is all that Kimi shows of a model that it cannot reach.
                    Ok(result) if turn.is_empty() && result["stopReason"] == "end_turn" => {
                        Some(anyhow!(Advice(format!(
                            "The agent {} has ended its turn without a word. Perhaps it cannot reach its model; `evie doctor` tries that.",
                            self.bookmark.agent
                        ))))
                    }
                    Ok(_) => None,
                };
                self.pending.extend(turn.end(result, &mut self.cost));
                self.pending.push_back(failure.map_or(AgentEvent::TurnEnded, AgentEvent::Rejected));
            }
            (Message::Notification { .. }, _) => {}
        }
    }
}

/// Never for good: Evie is to see each call.
fn outcome(options: &Value, is_allowed: Option<bool>) -> Value {
    let kind = is_allowed.map(|is_allowed| if is_allowed { "allow_once" } else { "reject_once" });
    match options.as_array().into_iter().flatten().find(|option| kind.is_some() && option["kind"].as_str() == kind) {
        Some(option) => json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } }),
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}

#[async_trait]
impl Session for AcpSession {
    fn model(&self) -> Option<&Model> {
        Some(&self.model)
    }

    fn prompt(&mut self, prompt: Prompt) {
        // Not sooner, because an agent keeps no session that has had no prompt.
        drop(self.save_bookmark());
        let instructions =
            self.unsent_instructions.take().map(|text| format!("<instructions>\n{text}\n</instructions>\n"));
        let asked = if prompt.is_skill { self.with_skill(&prompt.text) } else { prompt.text };
        let text = json!({ "type": "text", "text": instructions.unwrap_or_default() + &prompt.preface + &asked });
        let image =
            |Image { mime, bytes }| json!({ "type": "image", "mimeType": mime, "data": BASE64_STANDARD.encode(bytes) });
        let blocks = Vec::from_iter([text].into_iter().chain(prompt.images.into_iter().map(image)));
        self.turn = Some(Turn::new(
            self.connection.ask("session/prompt", json!({ "sessionId": self.bookmark.session, "prompt": blocks })),
        ));
        self.pending.extend([AgentEvent::UserMessage, AgentEvent::AnswerBegan]);
    }

    async fn next(&mut self) -> Result<AgentEvent> {
        loop {
            // What was noticed at the start waits for a turn, in which somebody hears it.
            let is_waiting = self.turn.is_none() && matches!(self.pending.back(), Some(AgentEvent::Notice(_)));
            if !is_waiting && let Some(event) = self.pending.pop_front() {
                return Ok(event);
            }
            tokio::select! {
                biased;
                incoming = self.connection.receive() => self.take_in(incoming?),
                Some(call) = self.tools.calls.recv() => return Ok(call),
            }
        }
    }

    async fn abort(&mut self) -> Result<Vec<AgentEvent>> {
        self.connection.input.notify("session/cancel", json!({ "sessionId": self.bookmark.session }));
        let mut events = Vec::new();
        while self.turn.is_some() {
            match self.next().await? {
                event if event.awaits_reply() => event.refuse(),
                event => events.push(event),
            }
        }
        events.extend(self.pending.drain(..));
        Ok(events)
    }

    async fn stop(mut self: Box<Self>) {
        // Claude too keeps its total only when it is stopped. After a kill it counts on from the stop before.
        if std::mem::replace(&mut self.bookmark.cost, self.cost) != self.cost {
            let _ = self.save_bookmark().await;
        }
        self.connection.close().await;
    }

    async fn models(&mut self) -> Result<Vec<String>> {
        Ok(self.choices.names("model"))
    }

    async fn thinking_levels(&mut self) -> Result<Vec<String>> {
        Ok(self.choices.names("thought_level"))
    }

    async fn skills(&mut self) -> Result<Vec<OfferedSkill>> {
        Ok(self
            .skills
            .iter()
            .map(|skill| OfferedSkill { name: skill.name.clone(), description: skill.description.clone() })
            .collect())
    }
}
