//! The MCP servers of the config and of set-ups. The agent starts each as `evie mcp FILE`.
//!
//! The file holds a plan that the daemon has written. So the agent never has a server's secrets, a local server is
//! confined before it starts, and the requests to a remote one pass the network gate.

mod remote;

use std::{
    collections::BTreeMap,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{
    config::Config,
    domain::{
        layout,
        setup::add_on::{McpServer, McpTransport},
    },
    guard::{Confinement, Home, Paths, Rights, Support, shell},
    sys::{safe_fs, text},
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
    Remote {
        url: String,
        headers: Vec<(String, String)>,
        private_hosts: Option<Vec<String>>,
        proxy: BTreeMap<String, String>,
    },
}

/// `workspace` is that of the agent that uses the server. It blocks.
pub fn write_plan(config: &Config, server: &McpServer, workspace: &Path) -> Result<NamedTempFile> {
    let plan = match server.content.clone() {
        McpTransport::Remote { url, headers } => Plan::Remote {
            url: url.into(),
            headers: headers.iter().map(|(name, value)| (name.to_string(), text::decode(value.as_bytes()))).collect(),
            private_hosts: server.setup.as_ref().map(|_| config.internet.private_hosts.clone()),
            proxy: config.proxy.variables().into_iter().collect(),
        },
        McpTransport::Local { program, arguments, env } => {
            let (mut agent, mut rights) = (&config.default_agent, None);
            if let Some(setup) = &server.setup {
                agent = config.agent(&setup.agent)?;
                let dir = safe_fs::real_path(&config.files_of(Some(setup)).join(layout::MCP_HOMES).join(&server.name))?;
                // It also runs between tool calls, when no receipt would show what it writes.
                rights = Some(Rights {
                    paths: Paths::of(config, agent),
                    home: Home { temp: dir.join("tmp"), dir },
                    read_only: true,
                    network: false,
                    is_members: true,
                    support: Support::probe(config),
                });
            }
            let like_shell = shell::prepare(config, agent, rights.clone())?;
            let usual = like_shell
                .as_std()
                .get_envs()
                .filter_map(|(name, value)| Some((name.to_str()?.into(), value?.to_str()?.into())));
            let dir = if rights.is_some() { &agent.workspace } else { workspace };
            Plan::Local { program, arguments, dir: dir.into(), env: usual.chain(env).collect(), rights }
        }
    };
    let mut file = NamedTempFile::with_prefix_in(PLAN_PREFIX, config.state_dir.join(layout::PI))?;
    file.write_all(&serde_json::to_vec(&plan)?)?;
    Ok(file)
}

/// Those that a killed Evie has left.
pub fn remove_plans(config: &Config) {
    let entries = config.state_dir.join(layout::PI).read_dir().into_iter().flatten().flatten();
    for plan in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PLAN_PREFIX)) {
        let _ = std::fs::remove_file(plan.path());
    }
}

/// Becomes the server, on standard input and output.
pub async fn serve(file: &Path) -> Result<()> {
    match serde_json::from_slice(&std::fs::read(file)?)? {
        Plan::Remote { url, headers, private_hosts, proxy } => remote::relay(&url, headers, private_hosts, proxy).await,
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
