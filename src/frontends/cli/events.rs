//! `evie events`.

use anyhow::Result;
use futures_util::StreamExt;

use crate::{
    engine::{
        events::event::Pattern,
        people::viewer::Viewer,
        store::{Db, Store},
    },
    features::automations::{last_routed, recent_events},
    frontends::api::{
        client::Client,
        wire::{Event, Outcome},
    },
    sys::{text, timing},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only topics that match this pattern, such as source/+/added
    #[arg(long, default_value = "#")]
    topic: Pattern,
    /// Go on showing events as they arrive
    #[arg(long, short)]
    follow: bool,
    /// How many to list
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Print JSON, an event on each line
    #[arg(long)]
    json: bool,
}

pub async fn run(viewer: &Viewer, args: Args) -> Result<()> {
    let show = |event: Event| match args.json {
        true => say!("{}", serde_json::json!(event)),
        false => {
            let time = timing::local(event.time, viewer.zone);
            let payload = text::one_line(&event.payload.to_string(), 200);
            let id = event.id.map(|id| id.to_string()).unwrap_or_default();
            say!("{id}  {time}  {}  {payload}\n{}", text::visible(&event.topic), outcomes(&event))
        }
    };
    let look = |db: &Db| Ok((recent_events(db, &args.topic, args.limit as usize)?, last_routed(db)?));
    let (mut events, last) = Store::inspect(&viewer.config.state_dir)?.run_blocking(look)?;
    if events.is_empty() && !args.json && !args.follow {
        say!("There are no such events. `evie emit` makes one.")?;
    }
    events.retain(|event| !args.follow || Some(event.id) <= last);
    events.into_iter().map(Event::from).try_for_each(show)?;
    if args.follow {
        let query = [("topic", args.topic.as_str().into()), ("after", last.map_or(0, |id| id.0).to_string())];
        let mut arriving = Client::of_daemon(&viewer.config).await?.lines(&["events", "stream"], &query).await?;
        while let Some(event) = arriving.next().await {
            show(event?)?;
        }
    }
    Ok(())
}

pub fn outcomes(event: &Event) -> String {
    match event.outcomes.as_deref() {
        None => "  not routed yet".into(),
        Some([]) => "  no route listens to this topic".into(),
        Some(all) => all
            .iter()
            .map(|Outcome { route, text: outcome }| format!("  {route}: {}", text::visible(outcome)))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
