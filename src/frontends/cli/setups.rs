//! `evie setups`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use rustix::termios::{self, LocalModes, OptionalActions};
use serde_json::{Value, json};

use crate::{
    daemon::Role,
    engine::people::viewer::Viewer,
    features::automations::NONE_YET,
    frontends::api::{client::Client, wire},
    sys::blocking,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Enter the secrets that one needs, a line for each, and show those that Evie has made up
    Secrets { name: String },
    /// Remove one, with its secrets
    Remove { name: String },
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    let work = async |client: &Client| match &args.action {
        None => list(client.get(&["setups"]).await?, args.json),
        Some(Action::Secrets { name }) => secrets(client, name).await,
        Some(Action::Remove { name }) => tell(client.post(&["setups", name, "remove"], &[], &Value::Null).await?),
    };
    Client::with(viewer, Role::OneOff, work).await
}

fn tell(answer: Value) -> Result<()> {
    Ok(say!("{}", answer["text"].as_str().unwrap_or_default())?)
}

fn list(all: Vec<wire::Setup>, as_json: bool) -> Result<()> {
    if as_json {
        return Ok(say!("{}", serde_json::to_string_pretty(&all)?)?);
    }
    let blocks = Vec::from_iter(
        all.iter().map(|it| format!("{} (in {}): {}\n{}", it.name, it.conversation, it.condition, it.summary)),
    );
    Ok(say!("{}", if all.is_empty() { NONE_YET.replace("Ask me", "Ask Evie") } else { blocks.join("\n\n") })?)
}

async fn secrets(client: &Client, setup: &str) -> Result<()> {
    let all: Vec<wire::Secret> = client.get(&["setups", setup, "secrets"]).await?;
    ensure!(!all.is_empty(), "{setup} needs no secret");
    for wire::Secret { name, used_for, is_set, generated } in all {
        if let Some(value) = generated {
            say!("{name}, for {used_for}: {value}")?;
            continue;
        }
        eprint!("{name}, for {used_for}{}: ", if is_set { " (Enter keeps the old one)" } else { "" });
        let value = blocking::run(read_unseen).await??;
        eprintln!();
        if !(is_set && value.trim().is_empty()) {
            tell(client.post(&["setups", setup, "secrets"], &[], &json!({ "name": name, "value": value })).await?)?;
        }
    }
    Ok(())
}

fn read_unseen() -> Result<String> {
    let input = io::stdin();
    let usual = input.is_terminal().then(|| termios::tcgetattr(&input)).transpose()?;
    if let Some(mut silent) = usual.clone() {
        silent.local_modes.remove(LocalModes::ECHO);
        termios::tcsetattr(&input, OptionalActions::Now, &silent)?;
    }
    let mut line = String::new();
    let read = input.read_line(&mut line);
    usual.map(|usual| termios::tcsetattr(&input, OptionalActions::Now, &usual)).transpose()?;
    Ok(read.map(|_| line.trim_start_matches('\u{feff}').into())?)
}
