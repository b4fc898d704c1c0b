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
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{FramedRead, LinesCodec};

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
        process::{self, Tail, Tree},
        redact, safe_fs,
        sandbox::{Confinement, Rights, home::Home},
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
        rights: Option<Rights>,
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
                rights = Some(Rights {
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
    command.arg("mcp").arg(plan.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut tree = Tree::spawn(&mut command)?;
    let (mut input, output) = tree.stdin.take().zip(tree.stdout.take()).context("it has no pipes")?;
    let client = json!({ "name": "evie", "version": env!("CARGO_PKG_VERSION") });
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    // One that has ended already shows below.
    let _ = input
        .write_all(
            format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello })).as_bytes(),
        )
        .await;
    let mut lines = FramedRead::new(output, LinesCodec::new_with_max_length(1_000_000));
    let mut errors = Tail::new(500);
    let greet = async {
        while let Some(Ok(line)) = lines.next().await {
            let answer: Value = serde_json::from_str(&line).unwrap_or_default();
            if answer["id"] == 1 {
                ensure!(answer["error"].is_null(), "{}", text::one_line(&answer["error"]["message"].to_string(), 500));
                return Ok(());
            }
        }
        errors.fill(tree.stderr.take()).await;
        bail!("it has ended: {}", redact::text(&errors.text()))
    };
    tokio::time::timeout(Duration::from_secs(30), greet).await.ok().context("it did not answer in 30 seconds")?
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
