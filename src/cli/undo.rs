//! `evie undo`.

use anyhow::{Context, Result};
use serde_json::Value;

use super::client::Client;
use crate::{
    api::UndoReply,
    config::Config,
    daemon::Role,
    ids::TaskId,
    notes::{History, Notes},
    store::Store,
    text, timing,
};

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The turn's number [default: the last that changed notes]
    turn: Option<i64>,
    /// List the turns that changed notes, and undo nothing
    #[arg(long)]
    list: bool,
    /// Show the turn's diff, and undo nothing
    #[arg(long)]
    diff: bool,
    /// Go ahead even if the turn overlapped with other work
    #[arg(long, short)]
    yes: bool,
}

/// Whether all of it was undone.
pub async fn run(config: Config, args: Args) -> Result<bool> {
    let store = Store::inspect(&config.state_dir)?;
    let notes = Notes { config: &config, store: &store, history: &History::default() };
    let turns = store.run_blocking(|db| db.changing_turns(None, MAX_LISTED))?;
    let turn = args.turn.map(TaskId).or(turns.first().map(|(turn, _)| *turn)).context("Evie has changed no notes")?;
    if args.list {
        for (turn, time) in turns.into_iter().rev() {
            let lines = notes.receipt(turn)?.map(|receipt| receipt.lines).unwrap_or_default();
            say!("Turn {turn}, {}\n  {}", timing::local(time, config.zone), lines.join("\n  "))?;
        }
        return Ok(true);
    }
    if args.diff {
        return Ok(say!("{}", text::visible(&notes.diff(turn)?.replace("\r\n", "\n"))).map(|()| true)?);
    }
    drop(store);
    let undo = async |client: &Client| {
        client.post(&["tasks", &turn.to_string(), "undo"], &[("confirmed", args.yes.to_string())], &Value::Null).await
    };
    let UndoReply { complete, needs_confirming, text } = Client::with(config, Role::Errand, undo).await?;
    say!("{text}{}", if needs_confirming { " If so, add --yes." } else { "" })?;
    Ok(complete)
}
