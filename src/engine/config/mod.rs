//! The config file, read once into validated types. Nothing outside this module sees raw config.

pub mod add_on;
pub mod agent;
pub mod author;
pub mod check;
pub mod env;
pub mod file;
pub mod file_author;
pub mod http;
pub mod json_schema;
pub mod load;
pub mod models;
pub mod notes;
pub mod pi;
pub mod prompt;
pub mod reader;
pub mod reload;
pub mod security;
pub mod tables;
pub mod telegram;
#[cfg(test)]
mod tests;
pub mod values;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use chrono_tz::Tz;

use self::{
    add_on::{McpServer, Skill},
    agent::Agent,
    env::Env,
    http::Http,
    models::NamedModel,
    notes::NotesConfig,
    pi::SessionManagerConfig,
    security::{Budget, Security, Transcription},
    telegram::Telegram,
};
use crate::{
    engine::{layout, log::conversation::Conversation, people::profile, queue::task::Overrides},
    features::{
        automations::{
            routes::route::Route,
            setups::{registry::LoadedSetup, stored::StoredSetup},
            sources::source::{Mailbox, Mqtt, Source, SourceKind},
        },
        git::remote::{NotesSync, Remote, Repo},
        internet::settings::{Calendar, Internet},
        reminders::schedule::{Kind, Schedule},
    },
    prompt_script::{self, PromptContext, Trigger},
    sys::{process, proxy::Proxy},
};

/// What `evie init` writes.
pub const DEFAULT_FILE: &str = include_str!("default.toml");

#[derive(Clone)]
pub struct Config {
    pub file: PathBuf,
    pub env: Env,
    pub proxy: Proxy,
    pub notes_dir: PathBuf,
    pub state_dir: PathBuf,
    pub members_dir: PathBuf,
    pub zone: Tz,
    pub expose_errors: bool,
    pub prompt_script_timeout: Duration,
    pub task_retention: Duration,
    pub event_retention: Duration,
    pub notes: NotesConfig,
    pub telegram: Option<Telegram>,
    pub transcription: Option<Transcription>,
    pub pi: SessionManagerConfig,
    pub named_models: BTreeMap<String, NamedModel>,
    pub security: Security,
    pub default_agent: Agent,
    pub agents: BTreeMap<String, Agent>,
    /// The agent that a chat or topic starts with.
    pub chat_agents: Vec<(Conversation, String)>,
    pub budget: Budget,
    pub schedules: Vec<Schedule>,
    pub sources: Vec<Source>,
    pub routes: Vec<Route>,
    pub skills: Vec<Skill>,
    pub mcp_servers: Vec<McpServer>,
    /// What has been set up from chats. The parts of those that work are also in the fields above.
    pub setups: Vec<Arc<LoadedSetup>>,
    pub http: Option<Http>,
    pub internet: Internet,
    pub calendars: Vec<Calendar>,
    pub sync: Option<NotesSync>,
    pub repos: Vec<Repo>,
    /// Values that pi has no use for, and so never gets.
    pub secrets: Vec<String>,
    /// Every script that the config names.
    pub scripts: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub problems: Vec<String>,
    /// `None` unless this is the config of a member.
    pub view: Option<profile::MemberView>,
}

impl Config {
    pub fn agent(&self, name: &str) -> Result<&Agent> {
        let found = self.all_agents().find(|agent| agent.name == name);
        found.with_context(|| format!("the config has no agent named {name:?}"))
    }

    pub fn has_bot(&self) -> bool {
        self.telegram.as_ref().is_some_and(|telegram| telegram.token.is_some())
    }

    /// The address at which people open the web app, if the config names one.
    pub fn public_url(&self) -> Option<&reqwest::Url> {
        self.owners().http.as_ref()?.public_url.as_ref()
    }

    /// Whether the web app has a terminal.
    pub fn has_terminal(&self) -> bool {
        self.http.as_ref().is_some_and(|http| http.terminal)
    }

    /// Those of set-ups come last, so that none lends its name to a workspace.
    pub fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        let named = |is_set_up| self.agents.values().filter(move |agent| agent.setup.is_some() == is_set_up);
        [&self.default_agent].into_iter().chain(named(false)).chain(named(true))
    }

    pub fn mailboxes(&self) -> impl Iterator<Item = &Mailbox> {
        self.sources
            .iter()
            .filter_map(|source| if let SourceKind::Mailbox(mailbox) = &source.kind { Some(mailbox) } else { None })
    }

    /// Where the files of a set-up are, or else those of the config file's sources and skills.
    pub fn files_of(&self, setup: Option<&StoredSetup>) -> PathBuf {
        self.state_dir.join(layout::SETUPS).join(setup.map_or("config".into(), |setup| setup.id.to_string()))
    }

    pub fn uploads_of(&self, source: &Source) -> PathBuf {
        self.files_of(source.setup.as_deref()).join(layout::UPLOADS).join(&source.name)
    }

    pub fn broker(&self, source: &str) -> Result<&Mqtt> {
        match self.sources.iter().find(|it| it.topic() == format!("source/{source}")).map(|it| &it.kind) {
            Some(SourceKind::Mqtt(broker)) => Ok(broker),
            _ => bail!("there is no mqtt source named {source:?}"),
        }
    }

    /// Every folder that some agent can write.
    pub fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.all_agents().flat_map(Agent::writable_paths)
    }

    /// What a script runs with. `TZ` is set so that its clock agrees with the schedules', and `EVIE_BIN` and
    /// `EVIE_CONFIG` so that it can run `evie agenda` and the like.
    pub fn prompt_context(&self, trigger: Trigger, target: Option<&Conversation>) -> PromptContext {
        let program = process::own_program();
        let own = [
            ("TZ", self.zone.name().into()),
            ("EVIE_BIN", program.to_string_lossy()),
            ("EVIE_CONFIG", self.file.to_string_lossy()),
        ];
        PromptContext {
            trigger,
            chat_id: prompt_script::chat_id(target),
            notes_dir: self.notes_dir.clone(),
            timeout: self.prompt_script_timeout,
            env: self.env.file_values().chain(own.map(|(name, value)| (name.into(), value.into()))).collect(),
        }
    }

    fn job_overrides(&self) -> impl Iterator<Item = &Overrides> {
        let scheduled = self
            .schedules
            .iter()
            .filter_map(|it| if let Kind::Prompt { overrides, .. } = &it.kind { Some(overrides) } else { None });
        scheduled.chain(self.routes.iter().map(|route| &route.overrides))
    }

    fn is_for_acp(&self, overrides: &Overrides) -> bool {
        overrides.agent.as_ref().and_then(|name| self.agents.get(name)).is_some_and(|agent| agent.acp.is_some())
    }

    /// Every model that the config names for pi.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let mut chosen: Vec<_> =
            self.all_agents().filter(|agent| agent.acp.is_none()).map(|agent| &agent.model).collect();
        chosen.extend(
            self.job_overrides().filter(|overrides| !self.is_for_acp(overrides)).map(|overrides| &overrides.model),
        );
        chosen.extend(self.routes.iter().filter_map(|route| Some(&route.call.as_ref()?.model)));
        chosen.into_iter().flatten().chain(&self.pi.fallback_models).chain(self.named_models.keys()).map(String::as_str)
    }

    /// The keys that differ from `old` and are only read at start.
    pub fn needs_restart_from(&self, old: &Self) -> Vec<&'static str> {
        let bot = |config: &Self| config.telegram.as_ref().map(|bot| (bot.token.clone(), bot.api_url.clone()));
        let listen = |config: &Self| config.http.as_ref().map(|http| http.listen);
        let keys = [
            ("notes_dir", self.notes_dir != old.notes_dir),
            ("state_dir", self.state_dir != old.state_dir),
            ("members_dir", self.members_dir != old.members_dir),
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

    /// Files and directories that hold secrets or other people's notes, or decide what Evie does.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let token_file = self.telegram.as_ref().and_then(|telegram| telegram.token_file.clone());
        let members = Some(self.members_dir.clone()).filter(|dir| !dir.starts_with(&self.state_dir));
        [self.file.clone(), self.file.with_file_name(".env"), self.state_dir.clone()]
            .into_iter()
            .chain(members)
            .chain(token_file)
            .chain(self.owners().remotes().filter_map(Remote::key_file).cloned())
            .chain(self.scripts.clone())
            .collect()
    }
}
