//! `[pi]`, `[security]`, `[sandbox]`, and the `[agents.NAME]` that override them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use reqwest::Url;

use super::reader::Section;
use crate::{
    ids::{Conversation, is_name},
    prompt_script::PromptSource,
    redact,
};

const DEFAULT_SYSTEM_PROMPT: &str = include_str!("system_prompt.md");
const MINUTE: Duration = Duration::from_secs(60);

/// `[pi]`.
pub struct SessionManagerConfig {
    pub command: PathBuf,
    pub system_prompt: PromptSource,
    pub endpoint: Option<Endpoint>,
    pub idle_timeout: Duration,
    pub turn_timeout: Duration,
    pub max_processes: usize,
}

/// An OpenAI-compatible server.
pub struct Endpoint {
    pub base_url: Url,
    pub api_key: Option<String>,
    pub context_window: u32,
    pub images: bool,
}

#[derive(Clone, Default)]
pub struct Security {
    pub approval_timeout: Duration,
    /// Patterns of calls that always ask.
    pub approve: Vec<String>,
    /// Patterns of MCP and extension tools that need not ask.
    pub allow: Vec<String>,
    /// Patterns of calls whose results mark the conversation.
    pub outside_content: Vec<String>,
}

#[derive(Clone)]
pub struct Agent {
    /// `None` is the default agent.
    pub name: Option<String>,
    pub description: String,
    pub workspace: PathBuf,
    /// Replaces `pi.system_prompt`.
    pub system_prompt: Option<PromptSource>,
    pub model: Option<String>,
    /// Patterns; `None` is every tool.
    pub tools: Option<Vec<String>>,
    pub mode: Mode,
    pub sandbox: Sandbox,
    pub delegates: Vec<String>,
}

/// From the strictest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Manual,
    Auto,
    Bypass,
}

#[derive(Clone)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    pub timeout: Duration,
    /// Variables that the shell gets beyond the usual few.
    pub env: Vec<String>,
}

const MODES: [(&str, Mode); 3] = [("manual", Mode::Manual), ("auto", Mode::Auto), ("bypass", Mode::Bypass)];

pub fn read_default(top: &mut Section, notes_dir: &Path) -> (SessionManagerConfig, Security, Agent) {
    let mut pi = top.section("pi");
    let mut security = top.section("security");
    let sandbox = Sandbox { read: vec![], write: vec![], network: false, timeout: 2 * MINUTE, env: vec![] };
    let agent = Agent {
        name: None,
        description: "Your notes assistant".into(),
        workspace: notes_dir.into(),
        system_prompt: None,
        model: pi.string("model"),
        tools: pi.strings("tools"),
        mode: security.choice("mode", &MODES).unwrap_or(Mode::Auto),
        sandbox: sandbox.overridden(top.section("sandbox")),
        delegates: pi.strings("delegates").unwrap_or_default(),
    };
    let reading = pi.reading;
    let command = |text: &str| if text.contains('/') { reading.absolute(text) } else { Ok(text.into()) };
    let manager = SessionManagerConfig {
        command: pi.parsed("command", command).unwrap_or("pi".into()),
        system_prompt: pi.prompt("system_prompt").unwrap_or(PromptSource::Literal(DEFAULT_SYSTEM_PROMPT.into())),
        endpoint: Endpoint::read(&mut pi),
        idle_timeout: pi.duration("idle_timeout").unwrap_or(15 * MINUTE),
        turn_timeout: pi.duration("turn_timeout").unwrap_or(30 * MINUTE),
        max_processes: pi.positive("max_processes").unwrap_or(4) as usize,
    };
    if manager.endpoint.is_some() && agent.model.is_none() {
        pi.problem("model", "is missing; with base_url, name the model as that server lists it, such as \"qwen3:8b\"");
    }
    let security = Security {
        approval_timeout: security.duration("approval_timeout").unwrap_or(5 * MINUTE),
        approve: security.strings("approve").unwrap_or_default(),
        allow: security.strings("allow").unwrap_or_default(),
        outside_content: security
            .strings("outside_content")
            .unwrap_or(vec!["mcp__*".into(), "read_mcp_resource".into()]),
    };
    (manager, security, agent)
}

pub fn read_named(top: &mut Section, default: &Agent) -> BTreeMap<String, Agent> {
    let read = |(name, mut section): (String, Section)| {
        if !is_name(&name) || name == "default" {
            section.problem("", "an agent's name is letters, digits, - and _, and not \"default\"");
        }
        let agent = Agent {
            name: Some(name.clone()),
            description: section.string("description").unwrap_or_default(),
            workspace: section.path("workspace").unwrap_or(default.workspace.clone()),
            system_prompt: section.prompt("system_prompt"),
            model: section.string("model").or(default.model.clone()),
            tools: section.strings("tools").or(default.tools.clone()),
            mode: section.choice("mode", &MODES).unwrap_or(default.mode),
            sandbox: default.sandbox.clone().overridden(section.section("sandbox")),
            delegates: section.strings("delegates").unwrap_or_default(),
        };
        (name, agent)
    };
    let agents: BTreeMap<_, _> = top.named("agents").into_iter().map(read).collect();
    for agent in [default].into_iter().chain(agents.values()) {
        let key = agent.name.as_ref().map_or("pi.delegates".into(), |name| format!("agents.{name}.delegates"));
        agent.delegates.iter().filter_map(|name| known(name, &agents).err()).for_each(|error| top.problem(&key, error));
    }
    agents
}

pub fn read_chats(top: &mut Section, agents: &BTreeMap<String, Agent>) -> Vec<(Conversation, String)> {
    let read = |mut section: Section| {
        section.require("chat_id", "name the chat");
        section.require("agent", "name the agent that answers there");
        section.target().zip(section.agent(agents))
    };
    top.repeated("chat").into_iter().filter_map(read).collect()
}

fn known(name: &str, agents: &BTreeMap<String, Agent>) -> Result<String> {
    let found = agents.keys().find(|known| *known == name).cloned();
    found.ok_or_else(|| anyhow!("there is no agent named {name:?}; add an [agents.{name}] table"))
}

impl Section<'_> {
    pub fn agent(&mut self, agents: &BTreeMap<String, Agent>) -> Option<String> {
        self.parsed("agent", |name| known(name, agents))
    }
}

impl Agent {
    pub fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.write.iter().chain([&self.workspace])
    }
}

impl Endpoint {
    fn read(pi: &mut Section) -> Option<Self> {
        if pi.has("api_key") {
            pi.require(
                "base_url",
                "api_key is for that server. A provider's key, such as OPENAI_API_KEY, goes in .env",
            );
        }
        let api_key = pi.string("api_key").inspect(|key| redact::register(key));
        let context_window = pi.positive("context_window").unwrap_or(128_000);
        let images = pi.flag("images").unwrap_or(false);
        Some(Self { base_url: pi.url("base_url")?, api_key, context_window, images })
    }
}

impl Sandbox {
    fn overridden(self, mut section: Section) -> Self {
        Self {
            read: section.paths("read").unwrap_or(self.read),
            write: section.paths("write").unwrap_or(self.write),
            network: section.flag("network").unwrap_or(self.network),
            timeout: section.duration("timeout").unwrap_or(self.timeout),
            env: section.strings("env").unwrap_or(self.env),
        }
    }
}
