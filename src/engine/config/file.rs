//! The top level of the config file, and the pass that validates all of it.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Value;

use super::{
    Config,
    add_on::{McpSetup, SkillSetup},
    agent::{Agent, AgentSetup, SandboxSetup},
    check::Check,
    env::Env,
    feature_settings::AllSettings,
    file_author::ConfigFile,
    http::HttpSection,
    load::Sources,
    models::ModelSection,
    notes::NotesSection,
    pi::PiSection,
    reader,
    security::{Budget, Security},
    stored,
    tables::{self, ChatSection, repeated},
    telegram::Telegram,
};
use crate::{
    engine::{layout, people::profile::Profile},
    sys::{proxy::Proxy, timing},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Evie's config.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// Where the agent works.
    notes_dir: String,
    /// The database, conversations, logins and history.
    state_dir: String,
    /// Holds a folder of notes for each invited member. The default is EVIE_MEMBERS_DIR, else in the state.
    members_dir: Option<String>,
    /// Such as "Europe/Berlin". The default is TZ, else the system's zone.
    timezone: Option<String>,
    /// Tell the chat the cause of an error, and not only where to find it in the log.
    expose_errors: bool,
    /// The time limit of each run of a prompt script.
    prompt_script_timeout_secs: u32,
    /// How long finished tasks and sent messages are kept.
    task_retention: Option<String>,
    /// How long events are kept.
    event_retention: Option<String>,
    telegram: Option<Telegram>,
    pi: PiSection,
    models: BTreeMap<String, ModelSection>,
    security: Security,
    sandbox: SandboxSetup,
    notes: NotesSection,
    budget: Budget,
    http: Option<HttpSection>,
    // There may be thousands of these tables. Each is read by itself, so that a fault in one has only that one
    // read again.
    #[schemars(with = "BTreeMap<String, AgentSetup>")]
    agents: BTreeMap<String, Value>,
    #[schemars(with = "BTreeMap<String, SkillSetup>")]
    skills: BTreeMap<String, Value>,
    #[schemars(with = "BTreeMap<String, McpSetup>")]
    mcp: BTreeMap<String, Value>,
    #[schemars(with = "Vec<ChatSection>")]
    chat: Option<Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Folders {
    pub notes: PathBuf,
    pub state: PathBuf,
    pub members: PathBuf,
}

impl Folders {
    /// In the order of [`Self::all`].
    pub const KEYS: [&str; 3] = ["notes_dir", "state_dir", "members_dir"];

    pub fn all(&self) -> [&PathBuf; 3] {
        [&self.notes, &self.state, &self.members]
    }
}

impl Default for File {
    fn default() -> Self {
        Self {
            notes_dir: "~/notes".into(),
            state_dir: "~/.local/state/evie".into(),
            members_dir: None,
            timezone: None,
            expose_errors: false,
            prompt_script_timeout_secs: 10,
            task_retention: None,
            event_retention: None,
            telegram: None,
            pi: PiSection::default(),
            models: BTreeMap::new(),
            security: Security::default(),
            sandbox: SandboxSetup::default(),
            notes: NotesSection::default(),
            budget: Budget::default(),
            http: None,
            agents: BTreeMap::new(),
            skills: BTreeMap::new(),
            mcp: BTreeMap::new(),
            chat: None,
        }
    }
}

impl File {
    /// The keys that belong above the first section.
    pub const PLAIN_KEYS: [&str; 8] = [
        "notes_dir",
        "state_dir",
        "members_dir",
        "timezone",
        "expose_errors",
        "prompt_script_timeout_secs",
        "task_retention",
        "event_retention",
    ];

    /// They are needed before all else: the stored settings are in the state. What is wrong with them is reported later.
    pub fn folders(table: &toml::Table, path: &Path, env: &Env) -> Folders {
        let author = ConfigFile::new(path, env, Vec::new());
        let check = Check { table: String::new(), findings: &RefCell::default(), author: &author };
        let own = Folders::KEYS.into_iter().filter_map(|key| Some((key.to_owned(), table.get(key)?.clone())));
        let written: Self = reader::read(&Value::Table(own.collect()), env, &check).unwrap_or_default();
        written.checked_folders(&check, env)
    }

    fn checked_folders(&self, check: &Check, env: &Env) -> Folders {
        let (notes, state) =
            (directory(check, "notes_dir", &self.notes_dir), directory(check, "state_dir", &self.state_dir));
        let members = self.members_dir.clone().or(env.filled("EVIE_MEMBERS_DIR"));
        let members = members.map_or(state.join(layout::MEMBERS), |dir| directory(check, "members_dir", &dir));
        Folders { notes, state, members }
    }

    /// Whatever is wrong goes to `check`, and takes its default. The features have yet to add their settings.
    pub fn validate(self, check: &Check, sources: &Sources) -> Config {
        let Sources { file: path, env, stored, locked, features } = *sources;
        let Folders { notes: notes_dir, state: state_dir, members: members_dir } = self.checked_folders(check, env);
        let zone =
            check.parse("timezone", &self.timezone, timing::parse_zone).unwrap_or_else(|| system_zone(check, env));

        let base = Agent::new(notes_dir.clone());
        let sandbox = self.sandbox.check(&check.inner("sandbox"), base.sandbox.clone());
        let default_agent =
            self.pi.default_agent(&check.inner("pi"), Agent { mode: self.security.mode, sandbox, ..base });
        let agents = tables::agents(check, env, &self.agents, &default_agent);
        let http = match self.http.or(HttpSection::from_env(env)) {
            None if !locked.contains(stored::BOT_TOKEN) => {
                HttpSection::implied(env, self.telegram.as_ref().is_some_and(|bot| bot.allowed_users.is_empty()))
            }
            written => written,
        };
        let named_model = |(name, section): (String, ModelSection)| {
            Some((name.clone(), section.validate(&check.inner(&format!("models.{name}")), &name)?))
        };
        let owner = Profile {
            notes_dir,
            zone,
            expose_errors: self.expose_errors,
            notes: self.notes.validate(&check.inner("notes"), &state_dir),
            system_prompt: self.pi.system_prompt(&check.inner("pi")),
            default_agent,
            agents,
            chat_agents: tables::chat_agents(repeated(check, env, "chat", &self.chat)),
            skills: tables::named(check, env, "skills", &self.skills, SkillSetup::check),
            mcp_servers: tables::named(check, env, "mcp", &self.mcp, McpSetup::check),
            jobs: Vec::new(),
            private_hosts: Vec::new(),
            allowed: Vec::new(),
            features: AllSettings::default(),
        };
        Config {
            file: path.into(),
            env: env.clone(),
            proxy: proxy(check, env),
            prompt_script_timeout: Duration::from_secs(self.prompt_script_timeout_secs.into()),
            task_retention: check.duration("task_retention", &self.task_retention).unwrap_or(30 * DAY),
            event_retention: check.duration("event_retention", &self.event_retention).unwrap_or(7 * DAY),
            telegram: self.telegram.map(|section| section.validate(&check.inner("telegram"))),
            http: http.and_then(|section| section.validate(&check.inner("http"), sources, &state_dir)),
            pi: self.pi.validate(&check.inner("pi"), env),
            named_models: self.models.into_iter().filter_map(named_model).collect(),
            security: self.security,
            budget: self.budget,
            state_dir,
            members_dir,
            owner,
            features,
            secrets: Vec::new(),
            scripts: Vec::new(),
            key_files: Vec::new(),
            published_folders: Vec::new(),
            heard_topics: Vec::new(),
            stored: stored.clone(),
            locked: locked.clone(),
            set_aside: Vec::new(),
            warnings: Vec::new(),
            problems: Vec::new(),
        }
    }
}

fn directory(check: &Check, key: &str, text: &str) -> PathBuf {
    let path = check.ok(key, check.author.path(text)).unwrap_or_default();
    if path.exists() && !path.is_dir() {
        check.problem(key, format!("{} is not a directory", path.display()));
    }
    path
}

/// A bad address only warns: the variable may be meant for other programs.
fn proxy(check: &Check, env: &Env) -> Proxy {
    let (proxy, unusable) = Proxy::from_variables(|name| env.get(name));
    for name in unusable {
        check.warn(&name, "is ignored, because it is not an address such as http://HOST:3128 or socks5://HOST:1080");
    }
    proxy
}

fn system_zone(check: &Check, env: &Env) -> Tz {
    let named = env.get("TZ").filter(|name| !name.is_empty() && !name.ends_with("/etc/localtime"));
    let name = named.or_else(|| iana_time_zone::get_timezone().ok()).unwrap_or("UTC".into());
    let name = name.trim_start_matches(':').rsplit("zoneinfo/").next().unwrap_or_default();
    timing::parse_zone(name).unwrap_or_else(|error| {
        check.problem("timezone", format!("is not set, and TZ or the system's zone will not do: {error}"));
        Tz::UTC
    })
}
