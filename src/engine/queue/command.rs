//! Commands that wait for their place among a conversation's tasks, because they use or change its session.

use serde::{Deserialize, Serialize};

use crate::engine::{ids::TurnId, log::conversation::Conversation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionCommand {
    Welcome,
    New,
    Compact,
    Skills,
    /// Without a name, it lists the models.
    Model(Option<String>),
    /// Without a name, it lists the levels.
    Thinking(Option<String>),
    /// Without a name, it lists the agents.
    Agent(Option<String>),
    /// On, off, or the opposite of what it is.
    Plan(Option<bool>),
}

impl SessionCommand {
    /// As a person would type it.
    pub fn typed(&self) -> String {
        let (name, argument) = match self {
            Self::Welcome => ("start", &None),
            Self::New => ("new", &None),
            Self::Compact => ("compact", &None),
            Self::Skills => ("skills", &None),
            Self::Model(name) => ("model", name),
            Self::Thinking(level) => ("thinking", level),
            Self::Agent(name) => ("agent", name),
            Self::Plan(_) => ("plan", &None),
        };
        argument.as_ref().map_or(format!("/{name}"), |argument| format!("/{name} {argument}"))
    }
}

#[derive(Clone, Debug)]
pub struct QueuedCommand {
    pub id: TurnId,
    pub conversation: Conversation,
    pub command: SessionCommand,
}
