//! Reads the file and its top level.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use chrono_tz::Tz;
use serde::Deserialize;

use super::{
    Config, agents,
    env::{self, Env},
    reader::{Reading, Section},
    routes, schedules,
    sections::{Budget, DAY, Http, NoteKeeping},
    sources,
    telegram::{Telegram, Transcription},
};
use crate::timing;

impl Config {
    /// Reports all problems at once. Runs no script, and touches neither the network nor the state.
    pub fn load(file: &Path) -> Result<Self> {
        let config = Self::salvage(file)?;
        config.check().map(|()| config)
    }

    /// As much as can be read, which is enough to find a daemon that still runs on the old config.
    pub fn salvage(file: &Path) -> Result<Self> {
        let file = &std::path::absolute(file)?;
        ensure!(file.exists(), "there is no config at {}; `evie init` writes one", file.display());
        let text = env::read_text(file).with_context(|| file.display().to_string())?;
        let mut problems = Vec::new();
        let env = Env::load(&file.with_file_name(".env"), &mut problems);
        let (table, syntax_error) = parse(file, &text);
        let reading = Reading {
            file,
            env: &env,
            problems: problems.into(),
            warnings: Vec::new().into(),
            secrets: Vec::new().into(),
            scripts: Vec::new().into(),
        };
        let config = Self::read(Section::new(&reading, String::new(), table));
        Ok(Self {
            // Other problems may only come of the part that could not be read.
            problems: syntax_error.map_or(reading.problems.take(), |error| vec![error]),
            warnings: reading.warnings.take(),
            secrets: reading.secrets.take(),
            scripts: reading.scripts.take(),
            ..config
        })
    }

    /// Fails for a config that was salvaged from a broken file.
    pub fn check(&self) -> Result<()> {
        match self.problems.as_slice() {
            [] => Ok(()),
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
        let sources = sources::read(&mut top);
        routes::warn_of_slips(&top, &routes, &sources);
        Self {
            file: top.reading.file.into(),
            env: top.reading.env.clone(),
            expose_errors: top.flag("expose_errors").unwrap_or(false),
            prompt_script_timeout: ScriptSettings::read(&mut top).timeout(),
            task_retention: top.duration("task_retention").unwrap_or(30 * DAY),
            event_retention: top.duration("event_retention").unwrap_or(7 * DAY),
            notes: NoteKeeping::read(top.section("notes"), &state_dir),
            telegram: top.optional_section("telegram").map(Telegram::read),
            transcription: top.optional_section("transcription").and_then(Transcription::read),
            chat_agents: agents::read_chats(&mut top, &agents),
            budget: Budget::read(top.section("budget")),
            schedules: schedules::read(&mut top, zone, &agents, &routes),
            http: top.optional_section("http").and_then(Http::read),
            secrets: Vec::new(),
            scripts: Vec::new(),
            warnings: Vec::new(),
            problems: Vec::new(),
            notes_dir,
            state_dir,
            zone,
            pi,
            security,
            default_agent,
            sources,
            routes,
            agents,
        }
    }
}

/// With a syntax error, the table has the top-level keys above it. The error names the line by
/// number alone, since it may hold a secret.
fn parse(file: &Path, text: &str) -> (toml::Table, Option<String>) {
    let error: toml::de::Error = match text.parse() {
        Ok(table) => return (table, None),
        Err(error) => error,
    };
    let at = error.span().map_or(0, |span| span.start);
    let number = text.bytes().take(at).filter(|byte| *byte == b'\n').count();
    let top_level = text.split_inclusive('\n').take(number).take_while(|line| !line.trim_start().starts_with('['));
    let table = top_level.collect::<String>().parse().unwrap_or_default();
    let line = text.lines().nth(number).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}']) {
        "; the line holds an invisible character, so type it again"
    } else {
        ""
    };
    (table, Some(format!("{}: line {}: {}{hint}", file.display(), number + 1, error.message())))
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
    let name = name.trim_start_matches(':').rsplit("zoneinfo/").next().unwrap_or_default();
    timing::parse_zone(name).unwrap_or_else(|error| {
        top.problem("timezone", format!("is not set, and TZ or the system's zone will not do: {error}"));
        Tz::UTC
    })
}

/// A config without the key loads all the same.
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
