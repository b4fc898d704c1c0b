//! The config file, read once into validated types. Nothing outside this module sees raw config.

mod agents;
mod env;
mod prompts;
mod reader;
mod routes;
mod schedules;
mod sources;
mod telegram;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

pub use agents::{Agent, Mode, Security, SessionManagerConfig};
use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono_tz::Tz;
pub use env::Env;
use reader::{Reading, Section};
pub use routes::{Call, Filling, Route, Wording};
use serde::Deserialize;
pub use sources::{Mqtt, Source, SourceKind};
pub use telegram::{Telegram, Transcription};

use crate::{
    ids::{ChatId, Conversation},
    prompt_script::{PromptContext, Trigger},
    schedule::Schedule,
    template, timing,
};

/// What `evie init` writes.
pub const DEFAULT_FILE: &str = include_str!("default.toml");

const DAY: Duration = Duration::from_secs(24 * 3600);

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
    pub notes: Notes,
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
}

pub struct Notes {
    /// Relative to the notes, as `attachments` is.
    pub inbox: PathBuf,
    pub attachments: PathBuf,
    pub log_dir: PathBuf,
    pub history_retention: Duration,
    pub search_retention: Duration,
    pub max_file_bytes: u64,
    pub max_memory_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub daily_cost: Option<f64>,
    pub daily_tokens: Option<u32>,
}

pub struct Http {
    pub listen: SocketAddr,
    /// Without one, the API's token is the one in the state directory.
    pub token: Option<String>,
}

impl Config {
    /// Reports all problems at once. Runs no script, and touches neither the network nor the state.
    pub fn load(file: &Path) -> Result<Self> {
        let file = &std::path::absolute(file)?;
        ensure!(file.exists(), "there is no config at {}; `evie init` writes one", file.display());
        let text = env::read_text(file).with_context(|| file.display().to_string())?;
        let mut problems = Vec::new();
        let env = Env::load(&file.with_file_name(".env"), &mut problems);
        let table = text.parse().map_err(|error| syntax_error(file, &text, &error))?;
        let reading = Reading {
            file,
            env: &env,
            problems: problems.into(),
            warnings: Vec::new().into(),
            secrets: Vec::new().into(),
            scripts: Vec::new().into(),
        };
        let config = Self::read(Section::new(&reading, String::new(), table));
        match reading.problems.take().as_slice() {
            [] => Ok(Self {
                warnings: reading.warnings.take(),
                secrets: reading.secrets.take(),
                scripts: reading.scripts.take(),
                ..config
            }),
            [problem] => bail!("{problem}"),
            problems => bail!("the config has {} problems:\n  {}", problems.len(), problems.join("\n  ")),
        }
    }

    fn read(mut top: Section) -> Self {
        let notes_dir = directory(&mut top, "notes_dir", "~/notes");
        let state_dir = directory(&mut top, "state_dir", "~/.local/state/evie");
        let zone = top.parsed("timezone", timing::parse_zone).unwrap_or_else(|| system_zone(&top));
        let (pi, security, default_agent) = agents::read_default(&mut top, &notes_dir);
        let agents = agents::read_named(&mut top, &default_agent);
        let routes = routes::read(&mut top, &agents);
        Self {
            file: top.reading.file.into(),
            env: top.reading.env.clone(),
            expose_errors: top.flag("expose_errors").unwrap_or(false),
            prompt_script_timeout: ScriptSettings::read(&mut top).timeout(),
            task_retention: top.duration("task_retention").unwrap_or(30 * DAY),
            event_retention: top.duration("event_retention").unwrap_or(7 * DAY),
            notes: Notes::read(top.section("notes"), &state_dir),
            telegram: top.optional_section("telegram").map(Telegram::read),
            transcription: top.optional_section("transcription").and_then(Transcription::read),
            chat_agents: agents::read_chats(&mut top, &agents),
            budget: Budget::read(top.section("budget")),
            schedules: schedules::read(&mut top, zone, &agents, &routes),
            sources: sources::read(&mut top),
            http: top.optional_section("http").and_then(Http::read),
            secrets: Vec::new(),
            scripts: Vec::new(),
            warnings: Vec::new(),
            notes_dir,
            state_dir,
            zone,
            pi,
            security,
            default_agent,
            routes,
            agents,
        }
    }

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

/// Names the line by number alone, since it may hold a secret.
fn syntax_error(file: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let at = error.span().map_or(0, |span| span.start);
    let number = text.bytes().take(at).filter(|byte| *byte == b'\n').count();
    let line = text.lines().nth(number).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}']) {
        "; the line holds an invisible character, so type it again"
    } else {
        ""
    };
    anyhow!("{}: line {}: {}{hint}", file.display(), number + 1, error.message())
}

fn directory(top: &mut Section, key: &'static str, default: &str) -> PathBuf {
    let path = top.path(key).map_or_else(|| top.reading.absolute(default), Ok);
    let path = path.inspect_err(|error| top.problem(key, error)).unwrap_or_default();
    if path.exists() && !path.is_dir() {
        top.problem(key, format!("{} is not a directory", path.display()));
    }
    path
}

fn system_zone(top: &Section) -> Tz {
    let named = top.reading.env.get("TZ").filter(|name| !name.is_empty() && !name.ends_with("/etc/localtime"));
    let name = named.or_else(|| iana_time_zone::get_timezone().ok()).unwrap_or("UTC".into());
    timing::parse_zone(name.trim_start_matches(':').rsplit("zoneinfo/").next().unwrap_or_default()).unwrap_or_else(
        |error| {
            top.problem("timezone", format!("is not set, and TZ or the system's zone will not do: {error}"));
            Tz::UTC
        },
    )
}

/// A config from before scripts has no such key, and loads all the same.
#[derive(Deserialize)]
#[serde(default)]
struct ScriptSettings {
    prompt_script_timeout_secs: u64,
}

impl Default for ScriptSettings {
    fn default() -> Self {
        Self { prompt_script_timeout_secs: 10 }
    }
}

impl ScriptSettings {
    fn read(top: &mut Section) -> Self {
        const KEY: &str = "prompt_script_timeout_secs";
        let given: toml::Table = top.positive(KEY).map(|seconds| (KEY.into(), seconds.into())).into_iter().collect();
        given.try_into().unwrap_or_default()
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.prompt_script_timeout_secs)
    }
}

impl Notes {
    fn read(mut section: Section, state_dir: &Path) -> Self {
        Self {
            inbox: section.parsed("inbox", template::inside).unwrap_or("inbox.md".into()),
            attachments: section.parsed("attachments", template::inside).unwrap_or("attachments".into()),
            log_dir: section.path("log_dir").unwrap_or(state_dir.join("log")),
            history_retention: section.duration("history_retention").unwrap_or(90 * DAY),
            search_retention: section.duration("search_retention").unwrap_or(365 * DAY),
            max_file_bytes: u64::from(section.positive("max_file_mb").unwrap_or(10)) * 1_000_000,
            max_memory_bytes: section.positive("max_memory_kb").unwrap_or(32) as usize * 1000,
        }
    }
}

impl Budget {
    fn read(mut section: Section) -> Self {
        let dollars = |text: &str| {
            let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| *amount > 0.0);
            amount.with_context(|| format!("{text:?} must be an amount of US dollars, such as 0.50"))
        };
        Self { daily_cost: section.parsed("daily_cost", dollars), daily_tokens: section.positive("daily_tokens") }
    }
}

impl Http {
    fn read(mut section: Section) -> Option<Self> {
        section.require("listen", "write listen = \"127.0.0.1:7463\"");
        let token = section.secret("token");
        let address = |text: &str| {
            let address = text.replace("localhost:", "127.0.0.1:").parse().ok();
            address.with_context(|| format!("{text:?} must be an IP address and a port, such as \"127.0.0.1:7463\""))
        };
        Some(Self { listen: section.parsed("listen", address)?, token })
    }
}
