//! A program on a pseudo-terminal. It outlives the page that shows it, and keeps its latest output for the next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::{process::Command, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    backends::pi::launch,
    engine::{
        failure::Advice,
        log::conversation::{Channel, Chat},
        people::{registry::Registry, viewer::Viewer},
        policy::{
            home::{self, Privilege},
            paths, shell,
        },
    },
    sys::{
        process::{Tree, pty::Pty},
        sandbox::{SandboxRules, probe::Support},
    },
};

const KEPT_BYTES: usize = 256 * 1024;
const CHUNK_BYTES: usize = 16 * 1024;
/// After each chunk, so that a program that never stops printing holds up nothing else.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Shell,
    Pi,
}

#[derive(Default)]
pub struct Output {
    latest: VecDeque<u8>,
    /// How many bytes there have been.
    pub total: usize,
    pub has_ended: bool,
}

impl Output {
    /// What follows the first `seen` bytes, as far as it is kept.
    pub fn after(&self, seen: usize) -> Vec<u8> {
        self.latest.iter().skip(seen.saturating_sub(self.total - self.latest.len())).copied().collect()
    }
}

/// Dropping it ends the program, and all that it has started.
pub struct Session {
    pub program: Program,
    pub pty: Arc<Pty>,
    /// By page, the number of the last keys that it has sent.
    pub typed: Arc<tokio::sync::Mutex<HashMap<String, u64>>>,
    pub output: watch::Receiver<Output>,
    _reading: AbortOnDropHandle<()>,
}

impl Program {
    /// Looks at the file system, so call it off the async threads.
    pub fn command(self, viewer: &Viewer, support: Support) -> Result<Command> {
        let mut command = match self {
            Self::Pi => {
                launch::missing(&viewer.config).map_or(Ok(()), |advice| Err(Advice(advice)))?;
                launch::login_screen(viewer)
            }
            Self::Shell => confined_shell(viewer, support)?,
        };
        command.env("TERM", "xterm-256color");
        Ok(command)
    }
}

fn confined_shell(viewer: &Viewer, support: Support) -> Result<Command> {
    let lack = support.lack().map(|lack| lack.to_string()).unwrap_or_default();
    ensure!(lack.is_empty(), Advice(format!("{lack} So there is no shell here, because nothing would confine it.")));
    // No conversation can have this name, so no agent's command can leave anything in its home.
    let own = Chat { channel: Channel::Terminal, address: ".web-terminal".into() };
    let agent = &viewer.default_agent;
    let rights = SandboxRules {
        paths: paths::of(viewer, agent),
        home: home::of(viewer, &own.into(), Privilege::Plain)?,
        read_only: false,
        network: agent.sandbox.network,
        no_links_or_modes: false,
        support,
    };
    let mut command = shell::prepare(viewer, agent, Some(rights))?;
    command.args(["--norc", "--noprofile", "-i"]).env("PS1", r"\W $ ");
    Ok(command)
}

impl Session {
    /// It ends by itself once `config` has the terminal off.
    pub fn start(program: Program, command: Command, registry: &Registry) -> Result<Self> {
        let (pty, tree) = Pty::spawn(command).context("cannot start the terminal's program")?;
        let pty = Arc::new(pty);
        let (sender, output) = watch::channel(Output::default());
        Ok(Self {
            program,
            typed: Arc::default(),
            _reading: AbortOnDropHandle::new(tokio::spawn(run(pty.clone(), tree, sender, registry.watch()))),
            pty,
            output,
        })
    }
}

async fn run(pty: Arc<Pty>, mut tree: Tree, output: watch::Sender<Output>, mut owner: watch::Receiver<Viewer>) {
    tokio::select! {
        () = read(&pty, &output) => {}
        _ = owner.wait_for(|viewer| !viewer.has_terminal()) => {}
    }
    tree.kill().await;
    output.send_modify(|output| output.has_ended = true);
}

async fn read(pty: &Pty, output: &watch::Sender<Output>) {
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(count @ 1..) = pty.read(&mut chunk).await {
        output.send_modify(|output| {
            output.latest.extend(chunk.iter().take(count));
            output.latest.drain(..output.latest.len().saturating_sub(KEPT_BYTES));
            output.total += count;
        });
        tokio::time::sleep(PAUSE).await;
    }
}
