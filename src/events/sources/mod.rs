//! Keeps each source running. Webhooks need no task: the API serves them.

mod command;
mod feed;
mod folder;
mod forge;
mod http;
mod mailbox;
mod mqtt;
mod page;
mod site;

use std::time::Duration;

use anyhow::Result;
use backon::BackoffBuilder;
use tokio::{task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    config::ConfigHandle,
    domain::{
        event::NewEvent,
        live::Health,
        setup::source::{Source, SourceKind},
    },
    notes::NotesHandle,
    store::Store,
    sys::retry,
};

const MAX_PAUSE: Duration = Duration::from_secs(300);
/// A source that has run this long starts its back-off afresh.
const STEADY: Duration = Duration::from_secs(60);

/// What a running source has to work with.
struct Publisher {
    config: ConfigHandle,
    store: Store,
    health: Health,
    name: String,
    /// `source/NAME`, which is also its name in `evie status`.
    topic: String,
}

impl Publisher {
    /// Returns once they are stored.
    async fn publish(&self, events: Vec<NewEvent>) -> Result<()> {
        self.store.run_retrying(move |db| events.iter().try_for_each(|event| db.publish(event).map(drop))).await
    }

    fn report_working(&self) {
        if self.health.succeeded(&self.topic) {
            tracing::info!("source {} works again", self.name);
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.health.forget(&self.topic);
    }
}

/// Runs until shutdown. A reload that changes any source, or `.env`, starts them all again.
pub async fn run(
    config: ConfigHandle,
    store: Store,
    notes: NotesHandle,
    health: Health,
    closing: CancellationToken,
) -> Result<()> {
    let mut configs = config.watch();
    while !closing.is_cancelled() {
        let current = config.get();
        let mut running = JoinSet::new();
        for Source { name, kind } in current.sources.clone() {
            let topic = format!("source/{name}");
            let out = Publisher { config: config.clone(), store: store.clone(), health: health.clone(), name, topic };
            running.spawn(supervise(out, kind, notes.clone()));
        }
        let differs =
            async { configs.wait_for(|new| new.sources != current.sources || new.env != current.env).await.map(drop) };
        closing.run_until_cancelled(differs).await.transpose()?;
        running.shutdown().await;
    }
    Ok(())
}

async fn supervise(out: Publisher, kind: SourceKind, notes: NotesHandle) {
    let mut pauses = retry::backoff(MAX_PAUSE).build();
    loop {
        let began = Instant::now();
        let ended = match &kind {
            SourceKind::Webhook { .. } => return,
            SourceKind::Folder { path, settle } => folder::watch(&out, path, *settle).await,
            SourceKind::Command { script, every, timeout } => command::run(&out, script, *every, *timeout).await,
            SourceKind::Http(site) => http::poll(&out, site).await,
            SourceKind::Page(site, watched) => page::poll(&out, site, watched).await,
            SourceKind::Feed(site) => feed::poll(&out, site).await,
            SourceKind::Mailbox(account) => mailbox::watch(&out, account).await,
            SourceKind::Forge { forge, every } => forge::poll(&out, forge, *every).await,
            SourceKind::Mqtt(broker) => mqtt::subscribe(&out, broker).await,
        };
        let Err(error) = ended;
        if out.health.failed(&out.topic, &format!("{error:#}")) {
            tracing::warn!("source {} failed, and is started again: {error:#}", out.name);
            notes.log(None, format!("Source {} failed: {error:#}", out.name)).await;
            // One that flaps is reported once an hour.
            let key = Some(format!("{}/failed/{}", out.topic, chrono::Utc::now().format("%F %H")));
            let _ = out.publish(vec![NewEvent { key, ..NewEvent::failure("source", &out.name, &error) }]).await;
        }
        if began.elapsed() > STEADY {
            pauses = retry::backoff(MAX_PAUSE).build();
        }
        // Sites ban those who come back too soon.
        let usual = match &kind {
            SourceKind::Page(site, _) | SourceKind::Feed(site) => site.every.min(MAX_PAUSE),
            _ => Duration::ZERO,
        };
        let asked = error.downcast_ref::<site::Refused>().map_or(Duration::ZERO, |refused| refused.wait);
        tokio::time::sleep(pauses.next().unwrap_or(MAX_PAUSE).max(usual).max(asked)).await;
    }
}
