//! How pi is started: its flags, its environment and the files that it is handed.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::providers::Provider;
use crate::{
    backends::mcp,
    engine::{
        backend::{
            launch::{Launch, ToolSpec},
            skills,
        },
        config::{Config, pi::MIN_CONTEXT_WINDOW},
        layout,
        people::viewer::Viewer,
    },
    sys::{clock::Clock, process, safe_fs, text},
};

/// The version in `pi/package-lock.json`; a test holds the two together.
pub const PINNED_VERSION: &str = "1.10.0";

pub const NO_MODEL: &str = "I have no model yet. Choose one under Settings in my web app. Or put a provider's key, \
    such as ANTHROPIC_API_KEY or OPENAI_API_KEY, in .env, beside the config or compose.yaml; or set EVIE_BASE_URL and \
    EVIE_MODEL there for a server such as Ollama. Then restart me (in Docker, with `docker compose up -d`). To use a \
    subscription, run `evie pi` and type /login.";

/// pi loads the first, which imports the others.
const EXTENSION: [(&str, &str); 11] = [
    ("index.ts", include_str!("extension/index.ts")),
    ("compaction.ts", include_str!("extension/compaction.ts")),
    ("cut.ts", include_str!("extension/cut.ts")),
    ("daemon.ts", include_str!("extension/daemon.ts")),
    ("edits.ts", include_str!("extension/edits.ts")),
    ("history.ts", include_str!("extension/history.ts")),
    ("outside.ts", include_str!("extension/outside.ts")),
    ("overflow.ts", include_str!("extension/overflow.ts")),
    ("recovery.ts", include_str!("extension/recovery.ts")),
    ("tools.ts", include_str!("extension/tools.ts")),
    ("window.ts", include_str!("extension/window.ts")),
];
/// These would read files without asking the daemon.
const UNGUARDED_TOOLS: &str = "grep,find,ls,powershell";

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

fn environment(viewer: &Viewer) -> impl Iterator<Item = (String, String)> {
    let agent_dir = viewer.config.state_dir.join(layout::PI).to_string_lossy().into_owned();
    let own = [("PI_CODING_AGENT_DIR", agent_dir.as_str()), ("PI_SKIP_VERSION_CHECK", "1"), ("PI_TELEMETRY", "0")];
    // Node knows only socks5://, under which it has the proxy look names up anyway.
    let proxy =
        viewer.config.proxy.variables().into_iter().map(|(name, url)| (name, url.replace("socks5h://", "socks5://")));
    // Node does not know SSL_CERT_FILE. The user's own variable for it wins.
    let certificates = viewer.config.env.get("SSL_CERT_FILE").map(|file| ("NODE_EXTRA_CA_CERTS".to_owned(), file));
    certificates
        .into_iter()
        .chain(viewer.agent_env())
        .chain(proxy)
        .chain(own.map(|(name, value)| (name.into(), value.into())))
}

/// pi as the user runs it, on Evie's agent directory.
pub fn interactive(viewer: &Viewer) -> std::process::Command {
    let mut command = std::process::Command::new(&viewer.config.pi.command);
    command.env_clear().envs(environment(viewer));
    command
}

/// pi's own screen, for `/login`. It works in its agent directory and has no tools.
pub fn login_screen(viewer: &Viewer) -> Command {
    let mut command = process::command(&viewer.config.pi.command);
    command.env_clear().envs(environment(viewer)).current_dir(viewer.config.state_dir.join(layout::PI));
    // Without --offline it would download programs at its start. A login works all the same.
    command.args(["--offline", "--no-approve", "--no-context-files", "--no-session", "--no-tools", "--no-mcp"]);
    command
}

/// pi with only the extension that `catalog.rs` talks to. It writes a file.
pub fn catalog(viewer: &Viewer) -> Result<Command> {
    let cache = viewer.config.state_dir.join(layout::CACHE);
    let extension = safe_fs::real_path(&cache.join("extension/catalog.ts"))?;
    safe_fs::write_if_different(&extension, include_bytes!("extension/catalog.ts"), Some(0o600))?;
    let mut command = login_screen(viewer);
    command.env("TMPDIR", cache).args(["--mode", "rpc", "--no-extensions", "--extension"]).arg(extension);
    Ok(command)
}

impl Launch {
    /// Writes files, so call it off the async threads. They must outlive the process.
    pub fn command(
        &self,
        viewer: &Viewer,
        servers: &[Provider],
        system_prompt: &str,
    ) -> Result<(Command, Vec<NamedTempFile>)> {
        let cache = viewer.config.state_dir.join(layout::CACHE);
        let extension = install_extension(&cache)?;
        // Given as text, a prompt would show in the process list, fail at 128 KiB, or be taken for a path.
        let mut prompt_file = NamedTempFile::with_prefix_in("tmp-prompt-", &cache)?;
        prompt_file.write_all(system_prompt.as_bytes())?;

        let mut command = process::command(&viewer.config.pi.command);
        command.current_dir(&self.workspace);
        command.env_clear().envs(environment(viewer));
        // Node's and pi's compile caches live under TMPDIR, and halve a start.
        command.env("TMPDIR", &cache);
        let mut providers = serde_json::Map::new();
        for (number, server) in servers.iter().enumerate() {
            let key_variable = format!("EVIE_PI_API_KEY_{number}");
            command.env(&key_variable, server.endpoint.api_key.as_deref().unwrap_or("none"));
            providers.insert(server.name.clone(), server.definition(&key_variable));
        }
        let mut files = Vec::new();
        let mut mcp_servers = serde_json::Map::new();
        for server in &self.mcp_servers {
            let file = mcp::write_plan(viewer, server, &self.workspace)?;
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
            "maxContextTokens": viewer.config.pi.max_context_tokens,
            "minContextWindow": MIN_CONTEXT_WINDOW,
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
            command.arg("--skill").arg(skills::install(&viewer.config, skill)?);
        }
        for skill in &self.skills {
            command.arg("--skill").arg(skill.install(&viewer.config.state_dir)?);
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
