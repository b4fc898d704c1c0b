//! `evie status`, which is also the container's health check.

use anyhow::Result;

use crate::{
    engine::{people::viewer::Viewer, store::Store},
    frontends::api::{
        client::Client,
        wire::{Refused, Status},
    },
    sys::{safe_fs, text, timing},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Whether Evie is healthy.
pub async fn run(viewer: &Viewer, args: Args) -> Result<bool> {
    let ask = async { Client::of_daemon(&viewer.config).await?.get(&["status"]).await };
    // Damage ends the daemon, and is then the news.
    let status: Status =
        ask.await.or_else(|error| Store::inspect(&viewer.config.state_dir)?.check().and(Err(error)))?;
    if args.json {
        say!("{}", serde_json::to_string_pretty(&status)?)?;
        return Ok(status.healthy);
    }
    let health = if status.healthy { "healthy".into() } else { format!("unhealthy: {}", status.problems.join("; ")) };
    let health = health.trim_end_matches('.');
    say!("Evie {} has run since {}, and is {health}.", status.version, timing::local(status.started, viewer.zone))?;
    for (name, part) in &status.parts {
        let last = part
            .last_success
            .map_or("has not worked yet".into(), |time| format!("last worked {}", timing::local(time, viewer.zone)));
        say!("{name}: {}; {last}", part.problem.as_deref().unwrap_or("ok"))?;
    }
    say!(
        "Tasks: {} running, {} waiting. Outbox: {} unsent.",
        status.running,
        status.waiting,
        text::count(status.unsent, "message")
    )?;
    say!("History: {:.1} MB.", status.history_bytes as f64 / 1e6)?;
    if status.budget_spent {
        say!("Today's budget is spent, so jobs wait until midnight, or until [budget] is raised.")?;
    }
    for Refused { conversation, reason } in &status.refused {
        say!("Telegram refused a message to {conversation}: {reason}")?;
    }
    safe_fs::why_not_writable(&viewer.notes_dir).map_or(Ok(()), |problem| say!("{problem}"))?;
    Ok(status.healthy)
}
