//! Keeps each source running. Webhooks need no task: the API serves them.

mod command;
mod folder;
mod http;
mod mqtt;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{task::JoinSet, time::Instant};

use crate::{
    app::App,
    config::{Source, SourceKind},
    event::NewEvent,
    timing::Backoff,
};

const MAX_PAUSE: Duration = Duration::from_secs(300);
/// A source that has run this long starts its back-off afresh.
const STEADY: Duration = Duration::from_secs(60);

/// What a running source has to work with.
struct Publisher {
    app: Arc<App>,
    name: String,
    /// `source/NAME`, which is also its name in `evie status`.
    topic: String,
}

impl Publisher {
    /// Returns once they are stored.
    async fn publish(&self, events: Vec<NewEvent>) {
        self.app.store.insist(move |db| events.iter().try_for_each(|event| db.publish(event).map(drop))).await;
    }

    fn report_working(&self) {
        if self.app.health.succeeded(&self.topic) {
            tracing::info!("source {} works again", self.name);
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.app.health.forget(&self.topic);
    }
}

/// Runs until shutdown. A reload that changes any source, or `.env`, starts them all again.
pub async fn run(app: Arc<App>) -> Result<()> {
    let mut configs = app.watch_config();
    while !app.closing.is_cancelled() {
        let config = app.config();
        let mut running = JoinSet::new();
        for source in &config.sources {
            running.spawn(supervise(app.clone(), source.clone()));
        }
        let differs =
            async { configs.wait_for(|new| new.sources != config.sources || new.env != config.env).await.map(drop) };
        app.closing.run_until_cancelled(differs).await.transpose()?;
        running.shutdown().await;
    }
    Ok(())
}

async fn supervise(app: Arc<App>, Source { name, kind }: Source) {
    let out = Publisher { app, topic: format!("source/{name}"), name };
    let mut backoff = Backoff::up_to(MAX_PAUSE);
    loop {
        let began = Instant::now();
        let ended = match &kind {
            SourceKind::Webhook { .. } => return,
            SourceKind::Folder { path, settle } => folder::watch(&out, path, *settle).await,
            SourceKind::Command { script, every, timeout } => command::run(&out, script, *every, *timeout).await,
            SourceKind::Http { url, every, headers } => http::poll(&out, url, *every, headers).await,
            SourceKind::Mqtt(broker) => mqtt::subscribe(&out, broker).await,
        };
        let Err(error) = ended;
        if out.app.health.failed(&out.topic, &format!("{error:#}")) {
            tracing::warn!("source {} failed, and is started again: {error:#}", out.name);
            out.app.log(format!("Source {} failed: {error:#}", out.name)).await;
            // One that flaps is reported once an hour.
            let key = Some(format!("{}/failed/{}", out.topic, chrono::Utc::now().format("%F %H")));
            out.publish(vec![NewEvent { key, ..NewEvent::failure("source", &out.name, &error) }]).await;
        }
        if began.elapsed() > STEADY {
            backoff.reset();
        }
        backoff.pause().await;
    }
}
