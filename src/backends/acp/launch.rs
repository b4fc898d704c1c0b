//! How such an agent is started: confined as a whole, with a home of its own, and no variable but its own.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::process::Command;

use super::presets::{self, Preset};
use crate::{
    engine::{
        config::{
            Config,
            agent::{AcpProgram, Agent, Mode},
        },
        failure::Advice,
        layout,
        people::viewer::Viewer,
        policy::{
            paths::{self, probe_sandbox},
            shell,
        },
    },
    sys::{
        safe_fs,
        sandbox::{SandboxRules, home::Home, paths::Paths},
        text,
    },
};

pub const TOKEN_VARIABLE: &str = "EVIE_TOOLS_TOKEN";

pub struct Program {
    pub preset: &'static Preset,
    /// As it was found on `PATH`.
    pub file: PathBuf,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, OsString>,
    /// `None` where nothing confines it.
    pub rights: Option<SandboxRules>,
    pub home: PathBuf,
}

fn on_path(config: &Config, name: &Path) -> Option<PathBuf> {
    let path = config.env.get("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .map(|dir| dir.join(name))
        .chain([name.into()])
        .find(|file| file.is_absolute() && file.is_file())
}

fn locate(config: &Config, agent: &str, acp: &AcpProgram, preset: &Preset) -> Result<PathBuf, Advice> {
    let is_preset_name = acp.program.as_os_str().eq_ignore_ascii_case(preset.name);
    let name = if is_preset_name { Path::new(preset.program) } else { &acp.program };
    on_path(config, name).ok_or_else(|| {
        Advice(format!(
            "The agent {agent} needs {}, which is not installed. Evie knows claude, codex, gemini, kimi and opencode; the manual's page on other agents says how to add them.",
            name.display()
        ))
    })
}

/// Says how to install it, if it cannot be found.
pub fn missing(config: &Config, agent: &Agent) -> Option<String> {
    let acp = agent.acp.as_ref()?;
    locate(config, &agent.name, acp, presets::find(&acp.program, !acp.arguments.is_empty()))
        .err()
        .map(|advice| advice.0)
}

/// The program itself, or all the packages that were installed with it.
fn installation(file: &Path) -> Result<PathBuf> {
    let real = safe_fs::real_path(file)?;
    Ok(real.ancestors().filter(|dir| dir.ends_with("node_modules")).last().unwrap_or(&real).into())
}

impl Program {
    /// `token` opens Evie's tools. It blocks.
    pub fn prepare(viewer: &Viewer, agent: &Agent, is_read_only: bool, token: &str) -> Result<Self> {
        let acp = agent.acp.as_ref().with_context(|| format!("the agent {} is pi; `evie pi` runs that", agent.name))?;
        let preset = presets::find(&acp.program, !acp.arguments.is_empty());
        let file = locate(&viewer.config, &agent.name, acp, preset)?;
        let support = probe_sandbox(viewer);
        if support.lack().is_some() && (agent.mode != Mode::Bypass || is_read_only) {
            bail!(Advice(format!(
                "This machine cannot confine the agent {}, so I neither start it nor can hold it to /plan. With mode = \"bypass\" it runs unconfined.",
                agent.name
            )));
        }
        let homes = viewer.config.state_dir.join(layout::AGENTS);
        safe_fs::private_dir(&homes)?;
        let home = safe_fs::real_path(&homes)?.join(&agent.name);

        let node = on_path(&viewer.config, "node".as_ref());
        // Its bash would complain of that file in every result.
        let mut readable = vec![installation(&file)?, "/etc/bash.bashrc".into()];
        if let Some(real) = node.as_deref().map(safe_fs::real_path).transpose()? {
            // A Node that is not the system's keeps its libraries and OpenSSL's settings beside itself.
            readable.extend(
                real.ancestors().nth(2).into_iter().flat_map(|prefix| ["lib", "ssl"].map(|dir| prefix.join(dir))),
            );
            readable.push(real);
        }
        // Landlock still keeps other processes' memory and environment from it.
        readable.extend(preset.reads_proc.then(|| "/proc".into()));
        let paths = readable.into_iter().fold(paths::of(viewer, agent), Paths::with_readable);
        // Not `read_only`, which also forbids the `chmod` and `touch` that an agent needs in its home.
        let paths = if is_read_only { paths.without_writing() } else { paths };
        let home_dirs = Home { temp: home.join("tmp"), dir: home.clone() };
        let rights =
            SandboxRules { paths, home: home_dirs, read_only: false, network: true, no_links_or_modes: false, support };

        let like_shell = shell::prepare(viewer, agent, Some(rights.clone()))?;
        let usual = like_shell
            .as_std()
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value?.to_owned())));
        let mut env: BTreeMap<_, _> = usual.collect();
        let path = std::env::split_paths(&env.remove("PATH").unwrap_or_default()).collect::<Vec<_>>();
        env.insert(
            "PATH".into(),
            std::env::join_paths(
                node.iter().filter_map(|node| node.parent()).chain(path.iter().map(PathBuf::as_path)),
            )?,
        );
        let unproxied = format!("127.0.0.1,localhost,{}", viewer.config.proxy.except);
        env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), unproxied.trim_end_matches(',').into())));
        env.insert(TOKEN_VARIABLE.into(), token.into());
        for (name, value) in preset.env {
            let value =
                value.strip_prefix("~/").map_or(value.replace("$TOKEN", token).into(), |rest| home.join(rest).into());
            env.insert(name.to_string(), value);
        }
        env.extend(acp.env.iter().map(|(name, value)| (name.clone(), value.into())));
        if let Some((file, lines)) = preset.settings {
            put_settings(&home.join(file), lines)?;
        }
        let arguments = if acp.arguments.is_empty() {
            preset.arguments.iter().map(ToString::to_string).collect()
        } else {
            acp.arguments.clone()
        };
        Ok(Self { preset, file, arguments, env, rights: support.lack().is_none().then_some(rights), home })
    }

    pub fn command(&self, viewer: &Viewer, agent: &Agent) -> Result<Command> {
        let mut command = shell::prepare_program(&self.file, viewer, agent, self.rights.clone())?;
        command.env_clear().envs(&self.env).args(&self.arguments);
        Ok(command)
    }
}

/// The agent writes to that file too, at a login for one, so what else is in it stays.
fn put_settings(file: &Path, lines: &str) -> Result<()> {
    let before = text::decode_file(&safe_fs::read(file, 1_000_000).unwrap_or_default());
    let settings = if file.extension().is_some_and(|ending| ending == "toml") {
        let has_table = before.lines().any(|line| Some(line.trim()) == lines.lines().next());
        if has_table { before.clone() } else { format!("{before}\n{lines}\n") }
    } else {
        let old = if before.trim().is_empty() { Ok(json!({})) } else { serde_json::from_str(&before) };
        let mut all =
            old.with_context(|| Advice(format!("{} is not plain JSON. Mend or delete it.", file.display())))?;
        merge(&mut all, serde_json::from_str(lines)?);
        format!("{all:#}\n")
    };
    if settings == before {
        return Ok(());
    }
    safe_fs::write(file, settings.as_bytes(), Some(0o600)).with_context(|| format!("cannot write {}", file.display()))
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}
