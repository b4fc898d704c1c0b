//! The JSON of the API and of `--json`. It is promised to stay, so nothing else is serialised for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    engine::{
        ids::{EventId, MessageId, TurnId},
        live,
        log::{Body, Cause, LogEntry, conversation::Conversation, message, transcript},
        queue::turn::{self, TurnKind, TurnSummary},
    },
    features::{
        automations::{self, RouteOutcome},
        reminders::{ScheduleEntry, ScheduleId},
    },
    frontends::conversations::Summary,
    sys::{redact, timing::Time},
};

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub id: TurnId,
    pub conversation: Conversation,
    /// A command and an undo count as `user`.
    pub origin: String,
    /// `None` for what a person typed.
    pub source: Option<String>,
    pub prompt: String,
    pub state: State,
    pub tries: u32,
    pub tools_began: bool,
    pub result: Option<String>,
    pub error: Option<String>,
    pub usage: Usage,
    pub created: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
    Stopped,
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub tokens: i64,
    pub cost: f64,
}

impl From<turn::State> for State {
    fn from(state: turn::State) -> Self {
        match state {
            turn::State::Queued => Self::Queued,
            turn::State::Running => Self::Running,
            turn::State::Done => Self::Done,
            turn::State::Failed => Self::Failed,
            turn::State::Stopped => Self::Stopped,
        }
    }
}

impl From<TurnSummary> for Task {
    fn from(turn: TurnSummary) -> Self {
        let origin = match turn.kind {
            TurnKind::Message | TurnKind::Command | TurnKind::Undo => "user",
            TurnKind::Call | TurnKind::Job => &turn.kind_name,
            TurnKind::Delegate | TurnKind::Background => "delegate",
        };
        Self {
            id: turn.id,
            conversation: turn.conversation,
            origin: origin.into(),
            source: turn.source,
            prompt: turn.text,
            state: turn.state.into(),
            tries: turn.tries,
            tools_began: turn.tools_began,
            // Until then it is only what the agent has said so far.
            result: if turn.state.is_finished() { turn.result } else { None },
            error: turn.error,
            usage: Usage { tokens: turn.usage.tokens, cost: turn.usage.cost },
            created: turn.created,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    /// `None` for a dry run.
    pub id: Option<EventId>,
    pub topic: String,
    pub payload: Value,
    pub hops: u32,
    pub time: Time,
    /// `None` until it is routed.
    pub outcomes: Option<Vec<Outcome>>,
}

/// What one route did with an event.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub route: String,
    pub text: String,
}

impl Event {
    /// An event that nothing has led to.
    pub fn new(
        id: Option<EventId>,
        topic: &str,
        payload: &Value,
        time: Time,
        outcomes: Option<Vec<RouteOutcome>>,
    ) -> Self {
        let payload = redact::text(&payload.to_string());
        Self {
            id,
            topic: redact::text(topic),
            payload: serde_json::from_str(&payload).unwrap_or(payload.into()),
            hops: 0,
            time,
            outcomes: outcomes
                .map(|all| all.into_iter().map(|RouteOutcome { route, text, .. }| Outcome { route, text }).collect()),
        }
    }
}

impl From<automations::Event> for Event {
    fn from(event: automations::Event) -> Self {
        Self { hops: event.hops, ..Self::new(Some(event.id), &event.topic, &event.payload, event.time, event.outcomes) }
    }
}

#[derive(Serialize)]
pub struct Schedule {
    pub name: String,
    /// RFC 3339, in the schedule's zone.
    pub next: Vec<String>,
    /// `None` until the daemon has seen it.
    pub id: Option<ScheduleId>,
    pub timing: String,
    pub conversation: Option<Conversation>,
    pub paused: bool,
    pub last_result: Option<String>,
}

impl Schedule {
    pub fn new(entry: &ScheduleEntry, next: impl Iterator<Item = Time>) -> Self {
        Self {
            name: entry.schedule.name.clone(),
            next: next.map(|time| entry.rfc3339(time)).collect(),
            id: entry.id,
            timing: entry.schedule.timing.describe(),
            conversation: entry.target.clone(),
            paused: entry.progress.paused,
            last_result: entry.progress.last_result.clone(),
        }
    }
}

/// What a message or a press became, and where in the stream its effects begin.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    /// [`NO_TASK`] if it was dealt with on the spot.
    pub task: TurnId,
    pub after: MessageId,
}

/// The API's `task` where there is none to wait for. A stream that is given it ends once it has caught up.
pub const NO_TASK: TurnId = TurnId(0);

impl Sent {
    pub fn task(&self) -> Option<TurnId> {
        Some(self.task).filter(|task| *task != NO_TASK)
    }
}

/// When a stream ends. On the wire it is `task`: absent, 0, or a number.
#[derive(Clone, Copy)]
pub enum Until {
    Disconnect,
    CaughtUp,
    EndOf(TurnId),
}

/// One line of a conversation's stream.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    /// More of the answer. With `restart`, what came before no longer counts.
    Delta {
        text: String,
        restart: bool,
    },
    Tool {
        text: String,
    },
    /// What a person wrote. Only a reader with a name gets these.
    Incoming {
        id: MessageId,
        text: String,
    },
    Message(Message),
    /// The buttons of an earlier message have ended.
    Settled {
        id: MessageId,
        message: MessageId,
        outcome: String,
    },
    Done {
        state: State,
    },
    /// Only a reader that asks for them gets these.
    Status(ConversationStatus),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ConversationStatus {
    pub agent: String,
    pub model: Option<String>,
    pub mode: String,
    pub context_tokens: i64,
    pub context_window: i64,
    pub busy: bool,
}

impl From<Summary> for ConversationStatus {
    fn from(Summary { agent, model, mode, context_tokens, context_window, is_busy }: Summary) -> Self {
        Self { agent, model, mode, context_tokens, context_window, busy: is_busy }
    }
}

/// A part of a message's text.
#[derive(Serialize, Deserialize)]
pub struct Block {
    pub format: Format,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Markdown,
    Plain,
    Diff,
    Code,
}

impl From<&message::Block> for Block {
    fn from(block: &message::Block) -> Self {
        let format = match block {
            message::Block::Markdown(_) => Format::Markdown,
            message::Block::Plain(_) => Format::Plain,
            message::Block::Code { language, .. } if language == "diff" => Format::Diff,
            message::Block::Code { .. } => Format::Code,
        };
        Self { format, text: block.text().into() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub conversation: Conversation,
    pub title: String,
    pub pinned: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub about: String,
}

#[derive(Serialize, Deserialize)]
pub struct WebLink {
    pub url: String,
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub text: String,
    /// The same text, in its parts.
    pub blocks: Vec<Block>,
    /// Numbered from 0. Empty once they no longer work.
    pub buttons: Vec<String>,
    /// The task that this is the answer to.
    pub answers: Option<TurnId>,
    /// A turn is waiting for a press or, with `takes_text`, for the next message.
    pub is_question: bool,
    pub takes_text: bool,
}

impl Line {
    /// That of its entry in the log, if it has one.
    pub fn id(&self) -> Option<MessageId> {
        match self {
            Self::Incoming { id, .. } | Self::Settled { id, .. } | Self::Message(Message { id, .. }) => Some(*id),
            Self::Delta { .. } | Self::Tool { .. } | Self::Done { .. } | Self::Status(_) => None,
        }
    }

    pub fn of(entry: LogEntry) -> Option<Self> {
        let LogEntry { id, body, cause, buttons_live, .. } = entry;
        match body {
            Body::Incoming { text, .. } => Some(Self::Incoming { id, text }),
            Body::New(message) => Some(Self::Message(Message {
                id,
                text: message.text(),
                blocks: message.blocks.iter().map(Into::into).collect(),
                buttons: if buttons_live {
                    message.all_buttons().map(|button| button.label.clone()).collect()
                } else {
                    Vec::new()
                },
                answers: if let Some(Cause::Answer(turn)) = cause { Some(turn) } else { None },
                is_question: buttons_live && matches!(cause, Some(Cause::Question { .. })),
                takes_text: matches!(cause, Some(Cause::Question { takes_text: true, .. })),
            })),
            Body::CloseButtons { message, outcome } => Some(Self::Settled { id, message, outcome }),
            Body::Delete(_) => None,
        }
    }
}

#[derive(Serialize)]
pub struct Transcript {
    pub messages: Vec<TranscriptLine>,
    pub questions: Vec<Line>,
}

#[derive(Serialize)]
pub struct TranscriptLine {
    pub time: Time,
    pub speaker: String,
    pub text: String,
}

impl From<transcript::TranscriptLine> for TranscriptLine {
    fn from(transcript::TranscriptLine { time, speaker, text, .. }: transcript::TranscriptLine) -> Self {
        Self { time, speaker, text }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Undo {
    pub complete: bool,
    pub needs_confirming: bool,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub healthy: bool,
    /// Why not.
    pub problems: Vec<String>,

    pub history_bytes: u64,
    pub version: String,
    pub started: Time,
    /// Telegram and each source.
    pub parts: BTreeMap<String, PartHealth>,
    pub running: usize,
    pub waiting: usize,
    /// Jobs wait for tomorrow.
    pub budget_spent: bool,
    pub unsent: usize,
    /// The latest messages that Telegram refused for good.
    pub refused: Vec<Refused>,
}

#[derive(Serialize, Deserialize)]
pub struct Refused {
    pub conversation: Conversation,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct PartHealth {
    pub last_success: Option<Time>,
    pub problem: Option<String>,
}

impl From<live::PartHealth> for PartHealth {
    fn from(live::PartHealth { last_success, problem, .. }: live::PartHealth) -> Self {
        Self { last_success, problem }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Synced {
    pub text: String,
    /// How many files the pull changed.
    pub pulled: usize,
    pub pushed: bool,
    /// How many conflict copies the notes hold.
    pub conflicts: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub name: String,
    pub conversation: String,
    /// `on`, or what is wrong.
    pub condition: String,
    pub summary: String,
    pub toml: String,
}

#[derive(Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub used_for: String,
    pub is_set: bool,
    /// Its value, if Evie has made that up.
    pub generated: Option<String>,
}
