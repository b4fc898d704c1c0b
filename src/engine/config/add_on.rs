//! Skills and MCP servers.

use std::{collections::BTreeMap, sync::Arc};

use reqwest::{Url, header::HeaderMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    addition::Addition,
    agent::Agent,
    check::Check,
    values::{Verbatim, headers, http_url},
};
use crate::{engine::log::conversation::Conversation, sys::redact};

/// The limits of the Agent Skills format.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

/// `[skills.NAME]`: instructions that the agent reads when they fit the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillSetup {
    /// What it is for, and when to use it.
    description: Option<String>,
    /// The instructions.
    text: Option<Verbatim>,
    /// The only agent that has it.
    agent: Option<String>,
}

/// `[mcp.NAME]`. It needs one of command and url.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSetup {
    /// What its tools are for.
    description: Option<String>,
    /// A program and its arguments.
    command: Option<Vec<String>>,
    /// Variables for that program.
    env: Option<BTreeMap<String, String>>,
    /// A server that speaks streamable HTTP.
    url: Option<String>,
    headers: Option<BTreeMap<String, Verbatim>>,
    /// The only agent that has it.
    agent: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AddOn<T> {
    pub name: String,
    pub description: String,
    pub agent: Option<String>,
    /// `None` if it is in the config file.
    pub addition: Option<Arc<Addition>>,
    pub content: T,
}

/// Its content is the instructions.
pub type Skill = AddOn<String>;
pub type McpServer = AddOn<McpTransport>;

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Local { program: String, arguments: Vec<String>, env: BTreeMap<String, String> },
    Remote { url: Url, headers: HeaderMap },
}

impl<T> AddOn<T> {
    pub fn is_for(&self, conversation: &Conversation, agent: &Agent) -> bool {
        self.agent.as_ref().is_none_or(|only| *only == agent.name)
            && self.addition.as_ref().is_none_or(|addition| addition.reaches(conversation, agent))
    }

    fn new(name: &str, description: &Option<String>, agent: &Option<String>, content: T) -> Self {
        let description = description.clone().unwrap_or_default();
        Self { name: name.into(), description, agent: agent.clone(), addition: None, content }
    }
}

fn check_name(check: &Check, name: &str) {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if name.len() > MAX_NAME_CHARS || !name.split('-').all(is_word) {
        check.table_problem("its name is words of a to z and digits, joined by -, such as weekly-review");
    }
}

impl SkillSetup {
    pub fn check(&self, check: &Check, name: &str) -> Option<Skill> {
        check_name(check, name);
        check.require("description", &self.description, "say what it is for, and when to use it");
        if self.description.as_ref().is_some_and(|text| text.chars().count() > MAX_DESCRIPTION_CHARS) {
            check.problem(
                "description",
                format!("can have {MAX_DESCRIPTION_CHARS} characters; the rest belongs in text"),
            );
        }
        let text =
            self.text.as_ref().map(|Verbatim::Text(text)| text.trim().to_owned()).filter(|text| !text.is_empty());
        check.require("text", &text, "write the instructions");
        Some(AddOn::new(name, &self.description, &self.agent, text?))
    }
}

impl McpSetup {
    pub fn check(&self, check: &Check, name: &str) -> Option<McpServer> {
        check_name(check, name);
        let transport = match (self.command.as_deref(), &self.url) {
            (Some([program, arguments @ ..]), None) if self.headers.is_none() => {
                if arguments.is_empty() && program.contains(' ') && !program.starts_with('/') {
                    check.problem("command", "write it as a list, such as [\"python3\", \"server.py\"]");
                }
                let env = self.env.clone().unwrap_or_default();
                // The secrets of a set-up are those that a person has entered, and are known already.
                if check.author.may_raise_trust() {
                    env.iter().for_each(|(name, value)| redact::register_variable(name, value));
                }
                McpTransport::Local { program: program.clone(), arguments: arguments.into(), env }
            }
            (None, Some(url)) if self.env.is_none() => {
                McpTransport::Remote { url: check.ok("url", http_url(url))?, headers: headers(check, &self.headers) }
            }
            _ => {
                check.table_problem("needs either command, which may have env, or url, which may have headers");
                return None;
            }
        };
        Some(AddOn::new(name, &self.description, &self.agent, transport))
    }
}
