//! `evie schedules`. Listing needs no daemon.

use anyhow::Result;
use serde_json::Value;

use crate::{
    daemon::Role,
    engine::{people::viewer::Viewer, store::Store},
    features::reminders::visible_schedules,
    frontends::api::{client::Client, wire},
    sys::timing,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Work the times out from this one, not from now
    #[arg(long, value_name = "RFC3339")]
    from: Option<String>,
    /// How many times to show for each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=10_000))]
    next: u16,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run one now. Its usual times stay
    Run { name: String },
    /// Stop one from firing
    Pause { name: String },
    /// Let a paused one fire again
    Resume { name: String },
    /// Remove one that was made in a chat
    Remove { name: String },
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    let (verb, name) = match &args.action {
        None => return list(&viewer, &args),
        Some(Action::Run { name }) => ("run", name),
        Some(Action::Pause { name }) => ("pause", name),
        Some(Action::Resume { name }) => ("resume", name),
        Some(Action::Remove { name }) => ("remove", name),
    };
    if verb == "run" {
        Client::of_daemon(&viewer.config).await?;
    }
    let done: Value = Client::with(viewer, Role::OneOff, async |client| {
        client.post(&["schedules", name, verb], &[], &Value::Null).await
    })
    .await?;
    Ok(say!("{}", done["text"].as_str().unwrap_or_default())?)
}

fn list(viewer: &Viewer, args: &Args) -> Result<()> {
    let from = args.from.as_deref().map(|from| timing::parse_time(from, viewer.zone)).transpose()?;
    let (mut entries, now) =
        Store::inspect(&viewer.config.state_dir)?.run_blocking(|db| Ok((visible_schedules(db, viewer)?, db.now)))?;
    entries.retain(|entry| from.is_some() || entry.is_alive());
    let count = args.next.into();
    let listing = |entry| match from {
        Some(from) => wire::Schedule::new(entry, entry.times_after(from).take(count)),
        None => wire::Schedule::new(entry, entry.next_times(now).take(count)),
    };
    let listings: Vec<_> = entries.iter().map(listing).collect();
    if args.json {
        return Ok(say!("{}", serde_json::to_string_pretty(&listings)?)?);
    }
    if entries.is_empty() {
        say!("There are no schedules. Ask Evie for one, or add a [[schedule]] to the config.")?;
    }
    for (entry, listing) in entries.iter().zip(listings) {
        say!("{}", entry.describe(now, viewer.zone))?;
        if from.is_some() || args.next > 1 {
            listing.next.iter().try_for_each(|time| say!("  {time}"))?;
        }
    }
    Ok(())
}
