//! What a back end is handed: the settings of a session, and the prompt of a turn.

use std::path::PathBuf;

use serde_json::Value;

use super::skills::ShippedSkill;
use crate::engine::{
    config::add_on::{McpServer, Skill},
    ids::TurnId,
};

/// Everything that only a new process can change.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub agent: String,
    pub workspace: PathBuf,
    /// For a back end whose writes do not pass the dispatcher.
    pub is_read_only: bool,
    /// `None` keeps no history.
    pub session: Option<PathBuf>,
    /// The back end's name for it; `None` leaves the choice to the back end.
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// The daemon's own tools.
    pub tools: Vec<ToolSpec>,
    /// Patterns of the only tools that the model gets; `None` is all.
    pub only_tools: Option<Vec<String>>,
    /// Whether it loads what the owner has installed in it: skills, prompts, extensions and MCP servers.
    pub has_add_ons: bool,
    pub skills: Vec<ShippedSkill>,
    /// Those that the config names, or that were added from a chat.
    pub own_skills: Vec<Skill>,
    pub mcp_servers: Vec<McpServer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: String,
    /// A JSON schema.
    pub parameters: Value,
    /// The model is shown it only once it has searched for it.
    pub is_deferred: bool,
}

pub struct Prompt {
    /// The same for each try of one request, so that the model is shown only the last.
    pub request: TurnId,
    /// Starts with the time, so that the agent never takes a leading `/` in `text` for a command.
    pub preface: String,
    pub text: String,
    /// `text` is the command of a skill or a prompt template.
    pub is_skill: bool,
    pub images: Vec<Image>,
}

/// Of a kind that models take.
pub struct Image {
    pub mime: &'static str,
    pub bytes: Vec<u8>,
}
