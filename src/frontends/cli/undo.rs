//! `evie undo`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    daemon::Role,
    engine::{
        files::handle::Workspaces,
        ids::TurnId,
        journal::{Journal, store::ReceiptFilter},
        people::{registry::Registry, viewer::Viewer},
        store::Store,
    },
    frontends::api::{client::Client, wire},
    sys::{text, timing},
};

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The turn's number [default: the last change that somebody asked for]
    turn: Option<i64>,
    /// List the turns that changed notes, and undo nothing
    #[arg(long)]
    list: bool,
    /// Show the turn's diff, and undo nothing
    #[arg(long)]
    diff: bool,
    /// Undo only this file of the turn, named as on its receipt
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Go ahead even if the turn overlapped with other work
    #[arg(long, short)]
    yes: bool,
}

/// Whether all of it was undone.
pub async fn run(viewer: Viewer, args: Args) -> Result<bool> {
    let store = Store::inspect(&viewer.config.state_dir)?;
    let viewer = viewer;
    let workspaces = Workspaces::new(Registry::new(viewer.config.clone()), store.clone());
    let viewer_for = |turn| store.run_blocking(|db| Viewer::owner(&viewer).for_turn(db, turn));
    let filter = ReceiptFilter { is_asked: (!args.list).then_some(true), ..ReceiptFilter::default() };
    let turns = store.run_blocking(|db| db.receipts(&filter, MAX_LISTED))?;
    let turn = args.turn.map(TurnId).or(turns.first().map(|turn| turn.id)).context("Evie has changed no notes")?;
    if args.list {
        for turn in turns.into_iter().rev() {
            let changes = Journal::new(workspaces.clone()).of(&viewer_for(turn.id)?);
            let lines = changes.receipt(turn.id).await?.map(|receipt| receipt.lines).unwrap_or_default();
            let cause = turn.cause.map(|cause| format!(": {}", text::visible(&cause))).unwrap_or_default();
            say!("Turn {}, {}{cause}\n  {}", turn.id, timing::local(turn.time, viewer.zone), lines.join("\n  "))?;
        }
        return Ok(true);
    }
    if args.diff {
        let notes = workspaces.of(&viewer_for(turn)?);
        let diff = notes.run(move |notes| notes.diff(turn)).await?;
        say!("{}", text::visible(&diff.replace("\r\n", "\n")))?;
        return Ok(true);
    }
    let undo = async |client: &Client| {
        let query = Vec::from_iter(
            [("confirmed", args.yes.to_string())].into_iter().chain(args.file.clone().map(|file| ("file", file))),
        );
        client.post(&["tasks", &turn.to_string(), "undo"], &query, &Value::Null).await
    };
    let progress = async {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if let Ok((done, all)) = store.run(move |db| db.undo_progress(turn)).await {
                eprintln!("Undoing turn {turn}: {done} of {all} changes so far.");
            }
        }
    };
    let wire::Undo { complete, needs_confirming, text } = tokio::select! {
        reply = Client::with(viewer, Role::OneOff, undo) => reply?,
        never = progress => never,
    };
    say!("{text}{}", if needs_confirming { " If so, add --yes." } else { "" })?;
    Ok(complete)
}
