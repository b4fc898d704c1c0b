//! What people add to the config file from a chat: whose it is, and where it can be used.

use serde::{Deserialize, Serialize};

use super::agent::Agent;
use crate::engine::{ids::AdditionId, log::conversation::Conversation, people::member::Member};

/// Where an agent, a skill or an MCP server comes from, if not from the config file.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub id: AdditionId,
    /// Where it was made.
    pub conversation: Conversation,
    /// The agent that made it. It has no more rights than that one.
    pub agent: String,
    pub reach: Reach,
    /// Whose it is, if that is a member.
    pub member: Option<Member>,
}

/// Where an addition can be used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Conversation,
    /// Wherever its agent answers.
    Agent,
    All,
}

impl Addition {
    pub fn reaches(&self, conversation: &Conversation, agent: &Agent) -> bool {
        match self.reach {
            _ if self.conversation == *conversation => true,
            Reach::Conversation => false,
            Reach::Agent => agent.root_name() == self.agent,
            Reach::All => true,
        }
    }
}
