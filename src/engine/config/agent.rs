//! An agent: where it works, with which model and tools, and how far it is confined.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{addition::Addition, check::Check, prompt::PromptSource, values::WrittenPrompt};
use crate::{
    engine::{events::event::Pattern, ids::is_name},
    sys::{redact, sandbox::limits::Limits},
};

/// The name of the agent that `[pi]` describes. No other may have it.
pub const DEFAULT_AGENT: &str = "default";

/// `[agents.NAME]`. What it leaves out is the default agent's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSetup {
    /// Tells people and other agents what it is for.
    pub description: Option<String>,
    /// Another program than pi: claude, codex, gemini, kimi or opencode, or a command that speaks the Agent Client Protocol.
    pub acp: Option<Vec<String>>,
    /// That program's variables, such as its key. It gets no other.
    pub env: Option<BTreeMap<String, String>>,
    /// The folder in which it works.
    pub workspace: Option<String>,
    /// The name of a [[repo]], in whose clone it works. In place of workspace.
    pub repo: Option<String>,
    pub system_prompt: Option<WrittenPrompt>,
    pub model: Option<String>,
    /// The only tools that it gets. * is a wildcard.
    pub tools: Option<Vec<String>>,
    pub mode: Option<Mode>,
    pub sandbox: Option<SandboxSetup>,
    /// The agents that it may hand tasks to. This is not inherited.
    pub delegates: Option<Vec<String>>,
    /// Its part in events. This is not inherited.
    pub events: Option<EventsSetup>,
}

/// What the shell and the file tools may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxSetup {
    /// More paths to read.
    pub read: Option<Vec<String>>,
    /// More paths to write.
    pub write: Option<Vec<String>>,
    /// The shell has the network without asking.
    pub network: Option<bool>,
    /// The time limit of one command.
    pub timeout: Option<String>,
    /// The memory that one command may take, in MB.
    pub max_memory_mb: Option<NonZeroU32>,
    /// How many processes one command may have at a time.
    pub max_processes: Option<NonZeroU32>,
    /// What one command may add to the disk, in MB.
    pub max_disk_mb: Option<NonZeroU32>,
    /// More variables for the shell.
    pub env: Option<Vec<String>>,
}

/// What an agent may publish, and which shared state it may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsSetup {
    /// Patterns of event topics.
    pub publish: Option<Vec<String>>,
    /// Patterns of MQTT topics, each after the name of an mqtt source: "home/lights/+/set".
    pub mqtt: Option<Vec<String>>,
    /// Keys that it may read and write.
    pub state: Option<Vec<String>>,
    /// Keys that it is shown in each turn.
    pub show: Option<Vec<String>>,
}

#[derive(Clone, Default)]
pub struct EventRights {
    pub publish: Vec<Pattern>,
    /// The first level is a source's name.
    pub mqtt: Vec<Pattern>,
    pub state: Vec<String>,
    pub show: Vec<String>,
}

impl EventRights {
    pub fn check(check: &Check, written: &Option<EventsSetup>) -> Self {
        check.privileged("", written.is_some());
        let EventsSetup { publish, mqtt, state, show } = written.clone().unwrap_or_default();
        Self {
            publish: check.list("publish", &publish, str::parse).unwrap_or_default(),
            mqtt: check.list("mqtt", &mqtt, str::parse).unwrap_or_default(),
            state: state.unwrap_or_default(),
            show: show.unwrap_or_default(),
        }
    }

    /// What it publishes to a broker may come back as an event.
    pub fn reached_topics(&self) -> impl Iterator<Item = Pattern> {
        let echoes = self.mqtt.iter().filter_map(|pattern| format!("source/{}", pattern.as_str()).parse().ok());
        self.publish.iter().cloned().chain(echoes)
    }
}

/// From the strictest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Manual,
    Auto,
    Bypass,
}

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    pub description: String,
    /// `None` is pi.
    pub acp: Option<AcpProgram>,
    pub workspace: PathBuf,
    /// The `[[repo]]` that its workspace is a clone of.
    pub repo: Option<String>,
    /// Replaces `pi.system_prompt`.
    pub system_prompt: Option<PromptSource>,
    pub model: Option<String>,
    /// Patterns; `None` is every tool.
    pub tools: Option<Vec<String>>,
    pub mode: Mode,
    pub sandbox: Sandbox,
    pub delegates: Vec<String>,
    pub events: EventRights,
    /// `None` if it is in the config file.
    pub addition: Option<Arc<Addition>>,
}

#[derive(Clone)]
pub struct AcpProgram {
    /// A name on `PATH`, a preset's name, or an absolute path.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    pub timeout: Duration,
    pub limits: Limits,
    /// Variables that the shell gets beyond the usual few.
    pub env: Vec<String>,
}

impl Agent {
    /// The default agent, before the config has changed anything.
    pub fn new(notes_dir: PathBuf) -> Self {
        Self {
            name: DEFAULT_AGENT.into(),
            description: "Your notes assistant".into(),
            acp: None,
            workspace: notes_dir,
            repo: None,
            system_prompt: None,
            model: None,
            tools: None,
            mode: Mode::Auto,
            sandbox: Sandbox {
                read: vec![],
                write: vec![],
                network: false,
                timeout: Duration::from_secs(120),
                limits: Limits { memory_mb: 1000, processes: 100, disk_mb: 1000 },
                env: vec![],
            },
            delegates: Vec::new(),
            events: EventRights::default(),
            addition: None,
        }
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT_AGENT
    }

    /// The agent of the config file that this one is, or that has set it up. The two share what is held for approval.
    pub fn root_name(&self) -> &str {
        self.addition.as_ref().map_or(&self.name, |addition| &addition.agent)
    }

    /// Whether its shell has the network without asking. Another program's shares that program's own.
    pub fn has_network(&self) -> bool {
        self.sandbox.network || self.acp.is_some()
    }

    pub fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.write.iter().chain([&self.workspace])
    }
}

impl AgentSetup {
    fn acp_program(&self, check: &Check) -> Option<AcpProgram> {
        check.privileged("acp", self.acp.is_some());
        if self.env.is_some() {
            check.require("acp", &self.acp, "env is for that program. For pi's shell, use sandbox.env");
        }
        let (program, arguments) = self.acp.as_ref()?.split_first().or_else(|| {
            check.problem("acp", "is empty; name an agent, such as \"claude\"");
            None
        })?;
        if self.tools.is_some() {
            check.problem("tools", "Evie cannot take another program's own tools away; remove this key, or acp");
        }
        if arguments.is_empty() && program.contains(' ') && !program.starts_with(['/', '~']) {
            check.problem("acp", "write a command as a list, such as [\"kimi\", \"acp\"]");
        }
        let env = self.env.clone().unwrap_or_default();
        env.iter().for_each(|(name, value)| redact::register_variable(name, value));
        let program = if program.contains('/') { check.ok("acp", check.author.path(program))? } else { program.into() };
        Some(AcpProgram { program, arguments: arguments.into(), env })
    }

    pub fn check(&self, check: &Check, name: &str, default: &Agent) -> Agent {
        if !is_name(name) || name == DEFAULT_AGENT {
            check.table_problem("an agent's name is letters, digits, - and _, and not \"default\"");
        }
        if self.repo.is_some() && self.workspace.is_some() {
            check.problem("workspace", "an agent with a repo works in its clone; remove one of the two keys");
        }
        check.privileged("repo", self.repo.is_some());
        check.privileged("workspace", self.workspace.is_some());
        let is_allowed = |tool: &String| default.tools.as_ref().is_none_or(|allowed| allowed.contains(tool));
        check.privileged("tools", !self.tools.iter().flatten().all(is_allowed));
        check.privileged("mode", self.mode > Some(default.mode));
        let delegates = self.delegates.clone().unwrap_or_default();
        check_delegates(check, &delegates);
        let acp = self.acp_program(check);
        let mut inherited = default.sandbox.clone();
        if acp.is_some() {
            // They may be keys, and that program's shell has the network.
            inherited.env.clear();
        }
        // One program does not know another's models.
        let inherited_model = if acp.is_none() && default.acp.is_none() { default.model.clone() } else { None };
        Agent {
            name: name.into(),
            description: self.description.clone().unwrap_or_default(),
            workspace: check.path("workspace", &self.workspace).unwrap_or(default.workspace.clone()),
            repo: self.repo.clone(),
            system_prompt: check.prompt("system_prompt", &self.system_prompt),
            model: self.model.clone().or(inherited_model),
            tools: if acp.is_none() { self.tools.clone().or(default.tools.clone()) } else { None },
            acp,
            mode: self.mode.unwrap_or(default.mode),
            sandbox: self.sandbox.clone().unwrap_or_default().check(&check.inner("sandbox"), inherited),
            delegates,
            events: EventRights::check(&check.inner("events"), &self.events),
            addition: None,
        }
    }
}

pub fn check_delegates(check: &Check, names: &[String]) {
    for name in names {
        check.ok("delegates", check.author.check_agent(name));
    }
}

impl SandboxSetup {
    pub fn check(self, check: &Check, default: Sandbox) -> Sandbox {
        check.privileged("network", self.network == Some(true));
        check.privileged("env", self.env.is_some());
        for (key, paths) in [("read", &self.read), ("write", &self.write)] {
            check.privileged(key, paths.as_ref().is_some_and(|paths| !paths.is_empty()));
        }
        let timeout = check.duration("timeout", &self.timeout).unwrap_or(default.timeout);
        check.privileged("timeout", timeout > default.timeout);
        let limit = |key, written: Option<NonZeroU32>, default: u64| {
            let limit = written.map_or(default, |number| number.get().into());
            check.privileged(key, limit > default);
            limit
        };
        let limits = Limits {
            memory_mb: limit("max_memory_mb", self.max_memory_mb, default.limits.memory_mb),
            processes: limit("max_processes", self.max_processes, default.limits.processes),
            disk_mb: limit("max_disk_mb", self.max_disk_mb, default.limits.disk_mb),
        };
        let paths = |key, texts| check.list(key, texts, |text| check.author.path(text));
        Sandbox {
            read: paths("read", &self.read).unwrap_or(default.read),
            write: paths("write", &self.write).unwrap_or(default.write),
            network: self.network.unwrap_or(default.network),
            timeout,
            limits,
            env: self.env.unwrap_or(default.env),
        }
    }
}
