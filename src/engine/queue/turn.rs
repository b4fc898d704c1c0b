//! What tasks, queued commands and undos have in common: each is a numbered turn.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{failure::Advice, ids::TurnId, log::conversation::Conversation, trust::Trust},
    sys::timing::Time,
};

/// Work is given up after this many interrupted tries.
pub const MAX_TRIES: u32 = 3;

pub fn given_up() -> Advice {
    Advice(format!("I gave up after {MAX_TRIES} tries: I was shut down each time that I worked on it."))
}

/// The turns of one lane run one at a time. Lanes run side by side.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    Conversation(Conversation),
    /// Messages that overtake a job of this conversation while it waits for approval.
    BesideJob(Conversation),
    /// The model calls of this name.
    Call(String),
    /// All jobs that have a clone of their own, so that together they take only one process from the chats.
    Clones,
    Delegate {
        root: TurnId,
        depth: usize,
        /// That of a sub-agent, from 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        number: Option<usize>,
    },
    /// What one conversation has handed to one agent, to be done in the background.
    Background(Conversation, String),
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Conversation(conversation) | Self::BesideJob(conversation) => conversation.fmt(f),
            Self::Call(name) => write!(f, "the calls of {name}"),
            Self::Clones => write!(f, "the jobs in clones"),
            Self::Background(conversation, agent) => write!(f, "the work of {agent} for {conversation}"),
            Self::Delegate { root, .. } => write!(f, "a delegate of task {root}"),
        }
    }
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

impl State {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Each but `Command` and `Undo` is a task, with the like [`Origin`](super::task::Origin).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    #[serde(rename = "user")]
    Message,
    Call,
    Delegate,
    Background,
    Command,
    Undo,
    /// It is stored under the word that its feature has for it.
    #[serde(other)]
    Job,
}

impl TurnKind {
    /// Whether its answer goes to the chat, and not to a feature or another agent.
    pub fn answers_in_chat(self) -> bool {
        !matches!(self, Self::Call | Self::Delegate)
    }
}

/// A turn of any kind, as lists show it.
#[derive(Clone, Debug)]
pub struct TurnSummary {
    pub id: TurnId,
    pub kind: TurnKind,
    /// The word that `kind` is stored as.
    pub kind_name: String,
    /// In plain words.
    pub cause: String,
    pub conversation: Conversation,
    pub source: Option<String>,
    /// The prompt, or the command as it was typed. Secrets are redacted.
    pub text: String,
    pub trust: Trust,
    pub state: State,
    pub tries: u32,
    pub tools_began: bool,
    pub result: Option<String>,
    pub error: Option<String>,
    pub usage: Usage,
    pub created: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub tokens: i64,
    /// US dollars, as the back end prices them.
    pub cost: f64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost += other.cost;
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} tokens, ${:.4}", self.tokens, self.cost)
    }
}
