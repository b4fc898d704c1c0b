//! How pi is started: its flags, its environment and the files that it is handed.

use std::{
    collections::BTreeSet,
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::{
    backends::{Launch, ToolSpec, skills},
    config::{Config, Endpoint},
    domain::layout,
    services::mcp,
    sys::{clock::Clock, process, safe_fs, text},
};

/// The version in `pi/package-lock.json`; a test holds the two together.
pub const PINNED_VERSION: &str = "1.10.0";

pub const NO_MODEL: &str = "I have no model yet. Put a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY, \
    in .env, beside the config or compose.yaml; or set EVIE_BASE_URL and EVIE_MODEL there for a server such as \
    Ollama. Then restart me (in Docker, with `docker compose up -d`). To use a subscription, run `evie pi` and type \
    /login.";

/// pi loads the first, which imports the others.
const EXTENSION: [(&str, &str); 10] = [
    ("index.ts", include_str!("extension/index.ts")),
    ("compaction.ts", include_str!("extension/compaction.ts")),
    ("daemon.ts", include_str!("extension/daemon.ts")),
    ("edits.ts", include_str!("extension/edits.ts")),
    ("history.ts", include_str!("extension/history.ts")),
    ("outside.ts", include_str!("extension/outside.ts")),
    ("overflow.ts", include_str!("extension/overflow.ts")),
    ("recovery.ts", include_str!("extension/recovery.ts")),
    ("tools.ts", include_str!("extension/tools.ts")),
    ("window.ts", include_str!("extension/window.ts")),
];
/// The name under which the extension registers `base_url`. That of a named model has its name added.
const PROVIDER: &str = "custom";
/// These would read files without asking the daemon.
const UNGUARDED_TOOLS: &str = "grep,find,ls,powershell";

/// A model of the config as pi knows it.
pub fn qualified(config: &Config, model: &str) -> String {
    match config.named_models.get(model) {
        Some(named) if named.endpoint.is_some() => format!("{PROVIDER}-{model}/{}", named.id),
        Some(named) => named.id.clone(),
        None if config.pi.endpoint.is_some() => format!("{PROVIDER}/{model}"),
        None => model.into(),
    }
}

/// The default that the user has chosen in pi itself, as `provider/id`.
pub fn preferred_model(state_dir: &Path) -> Option<String> {
    let settings = std::fs::read(state_dir.join(layout::PI).join("settings.json")).ok()?;
    let settings: Value = serde_json::from_str(&text::decode_file(&settings)).ok()?;
    Some(format!("{}/{}", settings["defaultProvider"].as_str()?, settings["defaultModel"].as_str()?))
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
    // Node knows only socks5://, under which it has the proxy look names up anyway.
    let proxy = config.proxy.variables().into_iter().map(|(name, url)| (name, url.replace("socks5h://", "socks5://")));
    config.agent_env().chain(proxy).chain(own.map(|(name, value)| (name.into(), value.into())))
}

/// pi as the user runs it, on Evie's agent directory.
pub fn interactive(config: &Config) -> std::process::Command {
    let mut command = std::process::Command::new(&config.pi.command);
    command.env_clear().envs(environment(config));
    command
}

/// pi's own screen, for `/login`. It works in its agent directory and has no tools.
pub fn login_screen(config: &Config) -> Command {
    let mut command = process::command(&config.pi.command);
    command.env_clear().envs(environment(config)).current_dir(config.state_dir.join(layout::PI));
    // Without --offline it would download programs at its start. A login works all the same.
    command.args(["--offline", "--no-approve", "--no-context-files", "--no-session", "--no-tools", "--no-mcp"]);
    command
}

impl Launch {
    /// Writes files, so call it off the async threads. They must outlive the process.
    pub(super) fn command(&self, config: &Config, system_prompt: &str) -> Result<(Command, Vec<NamedTempFile>)> {
        let cache = config.state_dir.join(layout::CACHE);
        let extension = install_extension(&cache)?;
        // Given as text, a prompt would show in the process list, fail at 128 KiB, or be taken for a path.
        let mut prompt_file = NamedTempFile::with_prefix_in("tmp-prompt-", &cache)?;
        prompt_file.write_all(system_prompt.as_bytes())?;

        let mut command = process::command(&config.pi.command);
        command.current_dir(&self.workspace).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_clear().envs(environment(config));
        // Node's and pi's compile caches live under TMPDIR, and halve a start.
        command.env("TMPDIR", &cache);
        let mut providers = serde_json::Map::new();
        for (number, (name, endpoint, models)) in servers(config).enumerate() {
            let key_variable = format!("EVIE_PI_API_KEY_{number}");
            command.env(&key_variable, endpoint.api_key.as_deref().unwrap_or("none"));
            providers.insert(name, provider(endpoint, &key_variable, models));
        }
        let mut files = Vec::new();
        let mut mcp_servers = serde_json::Map::new();
        for server in &self.mcp_servers {
            let file = mcp::write_plan(config, server, &self.workspace)?;
            // An agent with a list of tools may have no `tool_search`.
            let exposure = if self.only_tools.is_some() { "direct" } else { "deferred" };
            let mut entry =
                json!({ "command": process::own_program(), "args": ["mcp", file.path()], "exposure": exposure });
            if !server.description.is_empty() {
                entry["description"] = server.description.clone().into();
            }
            mcp_servers.insert(server.name.clone(), entry);
            files.push(file);
        }
        let setup = json!({
            "tools": self.tools.iter().map(tool_definition).collect::<Vec<_>>(),
            "providers": providers,
            "mcpServers": mcp_servers,
            "maxContextTokens": config.pi.max_context_tokens,
        });
        command.env("EVIE_PI_SETUP", setup.to_string());
        // Without --no-approve, the notes could load code into pi.
        command.args(["--mode", "rpc", "--offline", "--no-approve", "--no-context-files", "--no-themes"]);
        // Evie's own shell takes the place of pi's. Without it, there is none.
        let shell = if self.tools.iter().any(|tool| tool.name == "bash") { "" } else { ",bash" };
        command.args(["--exclude-tools", &format!("{UNGUARDED_TOOLS}{shell}")]).arg("--extension").arg(extension);
        command.arg("--system-prompt").arg(prompt_file.path());
        match &self.session {
            Some(file) => command.arg("--session").arg(file),
            None => command.arg("--no-session"),
        };
        // A resumed session would bring back its old tools and model, so both are always named.
        command.args(self.tool_flags());
        if !self.has_add_ons {
            command.args(["--no-skills", "--no-prompt-templates", "--no-extensions", "--no-mcp"]);
            command.args(["--extension", "builtin:tool-search"]);
            // This keeps the owner's APPEND_SYSTEM.md out. pi would try any text as a path in the workspace.
            command.args(["--append-system-prompt", "/dev/null"]);
        }
        for skill in &self.own_skills {
            command.arg("--skill").arg(skills::install(config, skill)?);
        }
        for skill in &self.skills {
            command.arg("--skill").arg(skill.install(&config.state_dir)?);
        }
        command.args(self.model.iter().flat_map(|model| ["--model", model]));
        command.args(self.thinking.iter().flat_map(|level| ["--thinking", level]));
        files.push(prompt_file);
        Ok((command, files))
    }

    fn tool_flags(&self) -> Vec<String> {
        match &self.only_tools {
            None => {
                // The model finds a deferred tool with `tool_search`.
                let own = self.tools.iter().map(|tool| if tool.is_deferred { "tool_search" } else { tool.name });
                let names = ["read", "write", "edit"].into_iter().chain(own).map(|name| format!("+{name}"));
                vec!["--tools".into(), names.collect::<Vec<_>>().join(",")]
            }
            Some(only) if only.is_empty() => vec!["--no-tools".into(), "--no-mcp".into()],
            Some(only) => {
                let no_mcp =
                    (!only.iter().any(|tool| tool.starts_with("mcp__") || tool == "*")).then(|| "--no-mcp".into());
                // Evie reads a tool's name in any letter case, and pi does not. Her own are all in lower case.
                let written = only.iter().filter_map(|pattern| pattern.split(':').next());
                let mut names = Vec::from_iter(written.flat_map(|name| [name.to_owned(), name.to_lowercase()]));
                names.dedup();
                ["--tools".into(), names.join(",")].into_iter().chain(no_mcp).collect()
            }
        }
    }
}

fn tool_definition(tool: &ToolSpec) -> Value {
    let exposure = if tool.is_deferred { "deferred" } else { "direct" };
    json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters, "exposure": exposure })
}

/// Returns the file for pi to load.
fn install_extension(cache: &Path) -> Result<PathBuf> {
    let dir = safe_fs::real_path(&cache.join("extension"))?;
    for (name, source) in EXTENSION {
        safe_fs::write_if_different(&dir.join(name), source.as_bytes(), Some(0o600))?;
    }
    Ok(dir.join(EXTENSION[0].0))
}

/// Each server of the config, with its name in pi and the ids of its models.
fn servers(config: &Config) -> impl Iterator<Item = (String, &Endpoint, BTreeSet<&str>)> {
    let unnamed = config.models().filter(|model| !config.named_models.contains_key(*model));
    let usual = config.pi.endpoint.as_ref().map(|endpoint| (PROVIDER.into(), endpoint, unnamed.collect()));
    let named = config.named_models.iter().filter_map(|(name, model)| {
        Some((format!("{PROVIDER}-{name}"), model.endpoint.as_ref()?, BTreeSet::from([model.id.as_str()])))
    });
    usual.into_iter().chain(named)
}

fn provider(endpoint: &Endpoint, key_variable: &str, models: BTreeSet<&str>) -> Value {
    // Only what all common servers take. OpenAI's own newer models refuse `max_tokens`, and Ollama knows no other.
    let is_openai = |host: &str| host == "api.openai.com" || host.ends_with(".azure.com");
    let limit =
        if endpoint.base_url.host_str().is_some_and(is_openai) { "max_completion_tokens" } else { "max_tokens" };
    let compat = json!({ "supportsStore": false, "maxTokensField": limit, "requiresAssistantAfterToolResult": true });
    let model = |id: &str| {
        json!({
            "id": id,
            "name": id,
            "reasoning": false,
            "input": if endpoint.images { &["text", "image"][..] } else { &["text"] },
            "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
            "contextWindow": endpoint.context_window,
            "maxTokens": (endpoint.context_window / 4).clamp(1, 16_384),
            "compat": compat,
        })
    };
    let models: Vec<_> = models.into_iter().map(model).collect();
    let base_url = endpoint.base_url.as_str().trim_end_matches('/');
    json!({ "baseUrl": base_url, "api": "openai-completions", "apiKey": format!("${key_variable}"), "models": models })
}

/// A lock that a killed pi left in its directory would stall the next start for 30 seconds.
/// Removes those that nobody has touched for `age`.
pub fn clear_stale_locks(state_dir: &Path, age: Duration) {
    let entries = state_dir.join(layout::PI).read_dir().into_iter().flatten().flatten();
    for lock in entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "lock")) {
        if lock
            .metadata()
            .and_then(|lock| lock.modified())
            .is_ok_and(|touched| touched + age <= SystemTime::from(Clock::system().now()))
        {
            let _ = std::fs::remove_dir(lock.path());
        }
    }
}
