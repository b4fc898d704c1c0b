//! The config file, read once into validated types. Nothing outside this module sees raw config.

mod agents;
mod env;
mod load;
mod prompts;
mod reader;
mod routes;
mod schedules;
mod sections;
mod sources;
mod telegram;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub use agents::{Agent, Mode, Security, SessionManagerConfig};
use anyhow::{Context, Result};
use chrono_tz::Tz;
use env::Env;
pub use routes::{Call, Filling, Route, Wording};
use sections::{Budget, Http, NoteKeeping};
pub use sources::{Mqtt, Source, SourceKind};
pub use telegram::{Telegram, Transcription};

use crate::{
    ids::{ChatId, Conversation},
    prompt_script::{PromptContext, Trigger},
    schedule::Schedule,
};

/// What `evie init` writes.
pub const DEFAULT_FILE: &str = include_str!("default.toml");

pub struct Config {
    pub file: PathBuf,
    pub env: Env,
    pub notes_dir: PathBuf,
    pub state_dir: PathBuf,
    pub zone: Tz,
    pub expose_errors: bool,
    pub prompt_script_timeout: Duration,
    pub task_retention: Duration,
    pub event_retention: Duration,
    pub notes: NoteKeeping,
    pub telegram: Option<Telegram>,
    pub transcription: Option<Transcription>,
    pub pi: SessionManagerConfig,
    pub security: Security,
    pub default_agent: Agent,
    pub agents: BTreeMap<String, Agent>,
    /// The agent that a chat or topic starts with.
    pub chat_agents: Vec<(Conversation, String)>,
    pub budget: Budget,
    pub schedules: Vec<Schedule>,
    pub sources: Vec<Source>,
    pub routes: Vec<Route>,
    pub http: Option<Http>,
    /// Values that pi has no use for, and so never gets.
    pub secrets: Vec<String>,
    /// Every script that the config names.
    pub scripts: Vec<PathBuf>,
    pub warnings: Vec<String>,
    problems: Vec<String>,
}

impl Config {
    /// `None` is the default agent.
    pub fn agent(&self, name: Option<&str>) -> Result<&Agent> {
        name.map_or(Ok(&self.default_agent), |name| {
            self.agents.get(name).with_context(|| format!("the config has no agent named {name:?}"))
        })
    }

    pub fn has_bot(&self) -> bool {
        self.telegram.as_ref().is_some_and(|telegram| telegram.token.is_some())
    }

    pub fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        [&self.default_agent].into_iter().chain(self.agents.values())
    }

    /// Every folder that some agent can write.
    pub fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.all_agents().flat_map(Agent::writable_paths)
    }

    /// What a script runs with. `TZ` is set so that its clock agrees with the schedules'.
    pub fn prompt_context(&self, trigger: Trigger, target: Option<&Conversation>) -> PromptContext {
        PromptContext {
            trigger,
            chat_id: target.map_or(ChatId(0), Conversation::chat_id),
            notes_dir: self.notes_dir.clone(),
            timeout: self.prompt_script_timeout,
            env: self.env.file_values().chain([("TZ".into(), self.zone.name().into())]).collect(),
        }
    }

    /// Every model that the config names.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let of_schedules = self.schedules.iter().map(|schedule| &schedule.options.model);
        let of_routes = self
            .routes
            .iter()
            .flat_map(|route| route.call.iter().map(|call| &call.model).chain([&route.options.model]));
        self.all_agents().map(|agent| &agent.model).chain(of_schedules).chain(of_routes).filter_map(Option::as_deref)
    }

    /// The keys that differ from `old` and are only read at start.
    pub fn needs_restart_from(&self, old: &Self) -> Vec<&'static str> {
        let bot = |config: &Self| config.telegram.as_ref().map(|bot| (bot.token.clone(), bot.api_url.clone()));
        let listen = |config: &Self| config.http.as_ref().map(|http| http.listen);
        let keys = [
            ("notes_dir", self.notes_dir != old.notes_dir),
            ("state_dir", self.state_dir != old.state_dir),
            ("telegram.token or api_url", bot(self) != bot(old)),
            ("http.listen", listen(self) != listen(old)),
            ("pi.max_processes", self.pi.max_processes != old.pi.max_processes),
        ];
        keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }

    /// The environment of pi and of an unconfined shell: all but Evie's own secrets.
    pub fn agent_env(&self) -> impl Iterator<Item = (String, String)> {
        let is_secret = |value: &str| {
            self.secrets.iter().any(|secret| value == secret || (secret.len() >= 8 && value.contains(secret)))
        };
        let shared = self.env.all().filter(move |(name, value)| name != "TELEGRAM_BOT_TOKEN" && !is_secret(value));
        shared.chain([("TZ".into(), self.zone.name().into())])
    }

    /// Files and directories that hold secrets or decide what Evie does.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let token_file = self.telegram.as_ref().and_then(|telegram| telegram.token_file.clone());
        [self.file.clone(), self.file.with_file_name(".env"), self.state_dir.clone()]
            .into_iter()
            .chain(token_file)
            .chain(self.scripts.clone())
            .collect()
    }
}
