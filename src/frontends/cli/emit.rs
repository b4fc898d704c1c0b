//! `evie emit`.

use std::io::Read;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    daemon::Role,
    engine::{
        events::event::{self, MAX_PAYLOAD_BYTES},
        people::viewer::Viewer,
        store::Store,
    },
    features::automations,
    frontends::api::{client::Client, wire::Event},
    sys::clock::Clock,
};

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// JSON, or text that becomes {"text": …}; `-` reads standard input
    #[arg(default_value = "{}")]
    payload: String,
    /// Say what each route would do, and do none of it
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(viewer: Viewer, Args { topic, mut payload, dry_run }: Args) -> Result<()> {
    event::check_topic(&topic)?;
    if payload == "-" {
        payload.clear();
        std::io::stdin()
            .take(MAX_PAYLOAD_BYTES as u64 + 1)
            .read_to_string(&mut payload)
            .context("cannot read the payload")?;
    }
    if payload.trim_start().starts_with('{') {
        serde_json::from_str::<Value>(&payload)
            .context("the payload starts like JSON, but is not; put it in 'single quotes'")?;
    }
    let payload = event::payload_of(payload.as_bytes());
    if dry_run {
        let outcomes = Store::inspect(&viewer.config.state_dir)?.run_blocking(|db| {
            automations::dry_run(
                db,
                &automations::with_setups(&viewer, automations::in_force(db, &viewer.config)?),
                &topic,
                &payload,
            )
        })?;
        let event = Event::new(None, &topic, &payload, Clock::system().now(), Some(outcomes));
        return Ok(say!("{}", crate::frontends::cli::events::outcomes(&event))?);
    }
    let later = if Client::of_daemon(&viewer.config).await.is_ok() {
        "`evie events` shows what came of it"
    } else {
        "it is routed when Evie runs"
    };
    let body = json!({ "topic": topic, "payload": payload });
    let stored: Value =
        Client::with(viewer, Role::OneOff, async |client| client.post(&["events"], &[], &body).await).await?;
    Ok(say!("Stored event {}; {later}.", stored["id"])?)
}
