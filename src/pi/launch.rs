//! How pi is started: its flags, its environment and the files that it is handed.

use std::{
    collections::BTreeSet,
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::{config::Config, layout, process, safe_fs};

/// The version in `pi/package-lock.json`; a test holds the two together.
pub const PINNED_VERSION: &str = "1.10.0";

pub const NO_MODEL: &str = "I have no model yet. Put a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY, \
    in .env, beside the config or compose.yaml; or set EVIE_BASE_URL and EVIE_MODEL there for a server such as \
    Ollama. Then restart me (in Docker, with `docker compose up -d`). To use a subscription, run `evie pi` and type \
    /login.";

const EXTENSION: &str = include_str!("extension.ts");
/// The name under which `extension.ts` registers `base_url`.
const PROVIDER: &str = "custom";
/// These would read files without asking the daemon.
const UNGUARDED_TOOLS: &str = "grep,find,ls,powershell";

/// Everything that only a new process can change.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub workspace: PathBuf,
    /// `None` keeps no history.
    pub session: Option<PathBuf>,
    /// `provider/id`; `None` leaves the choice to pi.
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// The daemon's own tools.
    pub tools: Vec<ToolSpec>,
    /// Patterns of the only tools that the model gets; `None` is all.
    pub only_tools: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub description: String,
    pub parameters: Value,
}

/// A model of the config as pi knows it.
pub fn qualified(config: &Config, model: &str) -> String {
    if config.pi.endpoint.is_some() { format!("{PROVIDER}/{model}") } else { model.into() }
}

/// Says how to install pi, if it cannot be found.
pub fn missing(config: &Config) -> Option<String> {
    let command = &config.pi.command;
    let path = config.env.get("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|dir| dir.join(command).is_file())
        || (command.is_absolute() && command.is_file());
    (!found).then(|| {
        format!(
            "pi is not installed, or pi.command does not name it. With Node 22.19 or later, install it with \
             `npm install -g --ignore-scripts @earendil-works/pi-coding-agent@{PINNED_VERSION}`."
        )
    })
}

fn environment(config: &Config) -> impl Iterator<Item = (String, String)> {
    let agent_dir = config.state_dir.join(layout::PI).to_string_lossy().into_owned();
    let own = [("PI_CODING_AGENT_DIR", agent_dir.as_str()), ("PI_SKIP_VERSION_CHECK", "1"), ("PI_TELEMETRY", "0")];
    config.agent_env().chain(own.map(|(name, value)| (name.into(), value.into())))
}

/// pi as the user runs it, on Evie's agent directory.
pub fn interactive(config: &Config) -> std::process::Command {
    let mut command = std::process::Command::new(&config.pi.command);
    command.env_clear().envs(environment(config));
    command
}

impl Launch {
    /// Writes files, so call it off the async threads. The prompt's file must outlive the process.
    pub(super) fn command(&self, config: &Config, system_prompt: &str) -> Result<(Command, NamedTempFile)> {
        let cache = config.state_dir.join(layout::CACHE);
        let extension = safe_fs::real_path(&cache.join("extension.ts"))?;
        if std::fs::read(&extension).ok().as_deref() != Some(EXTENSION.as_bytes()) {
            safe_fs::write(&extension, EXTENSION.as_bytes(), Some(0o600))?;
        }
        // Given as text, a prompt would show in the process list, fail at 128 KiB, or be taken for a path.
        let mut prompt_file = NamedTempFile::with_prefix_in("tmp-prompt-", &cache)?;
        prompt_file.write_all(system_prompt.as_bytes())?;

        let mut command = process::command(&config.pi.command);
        command.current_dir(&self.workspace).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).env_clear().envs(environment(config));
        // Node's and pi's compile caches live under TMPDIR, and halve a start.
        command
            .env("TMPDIR", &cache)
            .env("EVIE_PI_SETUP", json!({ "tools": self.tools, "provider": provider(config) }).to_string());
        if let Some(endpoint) = &config.pi.endpoint {
            command.env("EVIE_PI_API_KEY", endpoint.api_key.as_deref().unwrap_or("none"));
        }
        // Without --no-approve, the notes could load code into pi.
        command.args(["--mode", "rpc", "--offline", "--no-approve", "--no-context-files", "--no-themes"]);
        command.args(["--exclude-tools", UNGUARDED_TOOLS]).arg("--extension").arg(extension);
        command.arg("--system-prompt").arg(prompt_file.path());
        match &self.session {
            Some(file) => command.arg("--session").arg(file),
            None => command.arg("--no-session"),
        };
        // A resumed session would bring back its old tools and model, so both are always named.
        command.args(self.tool_flags());
        command.args(self.model.iter().flat_map(|model| ["--model", model]));
        command.args(self.thinking.iter().flat_map(|level| ["--thinking", level]));
        Ok((command, prompt_file))
    }

    fn tool_flags(&self) -> Vec<String> {
        match &self.only_tools {
            None => {
                let names = ["read", "write", "edit"].into_iter().chain(self.tools.iter().map(|tool| tool.name));
                vec!["--tools".into(), names.map(|name| format!("+{name}")).collect::<Vec<_>>().join(",")]
            }
            Some(only) if only.is_empty() => vec!["--no-tools".into(), "--no-mcp".into()],
            Some(only) => {
                let no_mcp =
                    (!only.iter().any(|tool| tool.starts_with("mcp__") || tool == "*")).then(|| "--no-mcp".into());
                let names: Vec<_> = only.iter().filter_map(|pattern| pattern.split(':').next()).collect();
                ["--tools".into(), names.join(",")].into_iter().chain(no_mcp).collect()
            }
        }
    }
}

fn provider(config: &Config) -> Option<Value> {
    let endpoint = config.pi.endpoint.as_ref()?;
    let model = |id: &str| {
        json!({
            "id": id,
            "name": id,
            "reasoning": false,
            "input": if endpoint.images { &["text", "image"][..] } else { &["text"] },
            "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
            "contextWindow": endpoint.context_window,
            "maxTokens": (endpoint.context_window / 4).clamp(1, 16_384),
        })
    };
    let models: Vec<_> = config.models().collect::<BTreeSet<_>>().into_iter().map(model).collect();
    let base_url = endpoint.base_url.as_str().trim_end_matches('/');
    Some(json!({ "baseUrl": base_url, "api": "openai-completions", "apiKey": "$EVIE_PI_API_KEY", "models": models }))
}

/// A lock that a killed pi left in its directory would stall the next start for 30 seconds.
/// Removes those that nobody has touched for `age`.
pub fn clear_stale_locks(state_dir: &Path, age: Duration) {
    let entries = state_dir.join(layout::PI).read_dir().into_iter().flatten().flatten();
    for lock in entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "lock")) {
        if lock.metadata().and_then(|lock| lock.modified()).is_ok_and(|touched| touched + age <= SystemTime::now()) {
            let _ = std::fs::remove_dir(lock.path());
        }
    }
}
