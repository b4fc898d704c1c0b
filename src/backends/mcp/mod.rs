//! The MCP servers of the config and of set-ups. The agent starts each as `evie mcp FILE`.
//!
//! The file holds a plan that the daemon has written. So the agent never has a server's secrets, a local server is
//! confined before it starts, and the requests to a remote one pass the network gate.

pub mod remote;

use std::{
    collections::BTreeMap,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{
    engine::{
        config::{
            Config,
            add_on::{McpServer, McpTransport},
        },
        layout,
        people::viewer::Viewer,
        policy::{
            paths::{self, probe_sandbox},
            shell,
        },
    },
    sys::{
        blocking,
        json_rpc::{Connection, MAX_MCP_MESSAGE_BYTES},
        process::{self, json_lines::Exited},
        redact, safe_fs,
        sandbox::{Confinement, SandboxRules, home::Home},
        text,
    },
};

const PLAN_PREFIX: &str = "tmp-mcp-";

#[derive(Serialize, Deserialize)]
enum Plan {
    Local {
        program: String,
        arguments: Vec<String>,
        dir: PathBuf,
        env: BTreeMap<String, String>,
        rights: Option<SandboxRules>,
    },
    Remote(remote::Remote),
}

/// `workspace` is that of the agent that uses the server. It blocks.
pub fn write_plan(viewer: &Viewer, server: &McpServer, workspace: &Path) -> Result<NamedTempFile> {
    let plan = match server.content.clone() {
        McpTransport::Remote { url, headers } => Plan::Remote(remote::Remote {
            secrets: redact::found_in(&format!(
                "{url} {} {headers:?}",
                text::decode(&Vec::from_iter(percent_decode_str(url.as_str())))
            )),
            url: url.into(),
            headers: headers.iter().map(|(name, value)| (name.to_string(), text::decode(value.as_bytes()))).collect(),
            private_hosts: server.addition.as_ref().map(|_| viewer.private_hosts.clone()),
            proxy: viewer.config.proxy.variables().into_iter().collect(),
        }),
        McpTransport::Local { program, arguments, env } => {
            let (mut agent, mut rights) = (viewer.default_agent.clone(), None);
            if let Some(setup) = &server.addition {
                agent = viewer.agent(&setup.agent)?.clone();
                agent.sandbox.env.clear();
                let dir = safe_fs::real_path(
                    &viewer.config.files_of(Some(setup.id)).join(layout::MCP_HOMES).join(&server.name),
                )?;
                // It also runs between tool calls, when no receipt would show what it writes.
                rights = Some(SandboxRules {
                    paths: paths::of(viewer, &agent),
                    home: Home { temp: dir.join("tmp"), dir },
                    read_only: true,
                    network: false,
                    no_links_or_modes: true,
                    support: probe_sandbox(viewer),
                });
            }
            let like_shell = shell::prepare(viewer, &agent, rights.clone())?;
            let usual = like_shell
                .as_std()
                .get_envs()
                .filter_map(|(name, value)| Some((name.to_str()?.into(), value?.to_str()?.into())));
            let dir = if rights.is_some() { &agent.workspace } else { workspace };
            Plan::Local { program, arguments, dir: dir.into(), env: usual.chain(env).collect(), rights }
        }
    };
    safe_fs::private_dir(&viewer.config.state_dir.join(layout::HOMES))?;
    let mut file = NamedTempFile::with_prefix_in(PLAN_PREFIX, viewer.config.state_dir.join(layout::HOMES))?;
    file.write_all(&serde_json::to_vec(&plan)?)?;
    Ok(file)
}

/// Starts the server as the agent would, and greets it.
pub async fn try_out(viewer: Viewer, server: McpServer) -> Result<()> {
    let plan = blocking::run(move || write_plan(&viewer, &server, &viewer.notes_dir)).await??;
    let mut command = process::command(process::own_program());
    let mut connection =
        Connection::open("the MCP server", command.arg("mcp").arg(plan.path()), MAX_MCP_MESSAGE_BYTES)?;
    let greeting = tokio::time::timeout(Duration::from_secs(30), connection.initialize_mcp()).await;
    greeting.ok().context("it did not answer in 30 seconds")?.map_err(|error| {
        let why = match error.downcast_ref::<Exited>() {
            Some(exited) => format!("it has ended: {}", exited.stderr),
            None => error.to_string(),
        };
        anyhow!("{}", text::one_line(&redact::text(&why), 2000))
    })
}

/// Those that a killed Evie has left.
pub fn remove_plans(config: &Config) {
    let entries = config.state_dir.join(layout::HOMES).read_dir().into_iter().flatten().flatten();
    for plan in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PLAN_PREFIX)) {
        let _ = std::fs::remove_file(plan.path());
    }
}

/// Becomes the server, on standard input and output.
pub async fn serve(file: &Path) -> Result<()> {
    match serde_json::from_slice(&std::fs::read(file)?)? {
        Plan::Remote(server) => remote::relay(server).await,
        Plan::Local { program, arguments, dir, env, rights } => {
            if let Some(rights) = rights {
                if let Some(lack) = rights.support.lack() {
                    bail!("{lack} So a server that was set up from a chat cannot run");
                }
                Confinement::new(&rights)?.enter()?;
            }
            let error = Command::new(&program).args(arguments).current_dir(dir).env_clear().envs(env).exec();
            Err(error).with_context(|| format!("cannot start {program}"))
        }
    }
}
