//! Keeps each source running. Webhooks need no task: the API serves them.

pub mod command;
pub mod feed;
pub mod folder;
pub mod folder_store;
pub mod forge;
pub mod ftp;
pub mod http;
pub mod mailbox;
pub mod mailbox_store;
pub mod mqtt;
pub mod page;
pub mod site;
pub mod source;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use backon::BackoffBuilder;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::source::{Source, SourceKind};
use super::{
    settings::Automations,
    setups::{
        leftovers,
        store::SETUPS,
        stored::{StoredSetup, viewer_for},
    },
};
use crate::{
    engine::{
        events::event::{NewEvent, is_private},
        fetch::Network,
        files::handle::NotesHandle,
        live::Health,
        log::message::Message,
        people::{registry::Registry, viewer::Viewer},
        store::{Db, Store, facts::Fact},
    },
    sys::retry,
};

/// Each feed or page is read whole, by a process of its own.
const LOOKS_AT_A_TIME: usize = 4;
const MAX_PAUSE: Duration = Duration::from_secs(300);
/// A source that has run this long starts its back-off afresh.
const STEADY: Duration = Duration::from_secs(60);
/// By the time that its pauses are this long, a source has failed for some minutes.
const WORTH_TELLING: Duration = Duration::from_secs(120);

/// What a running source has to work with.
pub struct Publisher {
    registry: Registry,
    store: Store,
    health: Health,
    /// Shared by all sources.
    looks: Arc<Semaphore>,
    source: Source,
    name: String,
    /// Under which the source's state is stored.
    key: String,
    /// What the source's topics start with.
    topic: String,
}

impl Publisher {
    fn viewer(&self) -> Viewer {
        viewer_for(&self.registry.owner(), self.source.setup.as_deref())
    }

    fn network<'a>(&self, viewer: &'a Viewer) -> Network<'a> {
        Network::of(viewer, self.source.setup.is_some())
    }

    async fn place_to_look(&self) -> Result<SemaphorePermit<'_>> {
        Ok(self.looks.acquire().await?)
    }

    fn uploads(&self) -> PathBuf {
        self.source.uploads(&self.registry.owner().config)
    }

    /// Until the next look, or until somebody asks for one.
    async fn pause(&self, time: Duration) {
        self.health.pause(&self.topic, time).await;
    }

    /// Returns once they are stored.
    async fn publish(&self, events: Vec<NewEvent>) -> Result<()> {
        self.publish_and(events, |_| Ok(())).await
    }

    /// `record` runs in the same transaction, so that a crash neither loses an event nor repeats it.
    async fn publish_and(
        &self,
        events: Vec<NewEvent>,
        record: impl Fn(&Db) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(known) = self.source.kind.payload_fields() {
            let own = events.iter().filter(|event| event.topic.starts_with(&self.topic));
            let mut fields = own.filter_map(|event| event.payload.as_object()).flatten();
            debug_assert!(fields.all(|(name, _)| known.contains(&name.as_str())), "payload_fields lacks a field");
        }
        let commit = move |db: &Db| {
            events.iter().try_for_each(|event| db.publish(event).map(drop))?;
            record(db)
        };
        self.store.run_retrying(commit).await
    }

    /// Publishes what a look has found, and keeps what it saw for [`Self::recall`].
    async fn remember(
        &self,
        events: Vec<NewEvent>,
        key: String,
        seen: impl Serialize + Send + Sync + 'static,
    ) -> Result<()> {
        self.publish_and(events, move |db| db.set_fact(&seen_by_source(&key), &seen)).await
    }

    async fn recall<T: DeserializeOwned + Send + 'static>(&self, key: &str) -> Result<Option<T>> {
        let key = key.to_owned();
        self.store.run_retrying(move |db| db.fact(&seen_by_source(&key))).await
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

/// Runs until shutdown. A source is started again only if it has changed, or if `.env` has and it may use that.
pub async fn run(
    registry: Registry,
    store: Store,
    notes: NotesHandle,
    health: Health,
    closing: CancellationToken,
) -> Result<()> {
    let mut configs = registry.watch();
    let mut setups = store.watch(SETUPS);
    let mut running: Vec<(Source, AbortOnDropHandle<()>)> = Vec::new();
    let mut env = registry.owner().config.env.clone();
    let looks = Arc::new(Semaphore::new(LOOKS_AT_A_TIME));
    loop {
        let current = configs.borrow_and_update().clone();
        let is_stale = |(source, _): &mut (Source, _)| {
            !current.settings::<Automations>().sources.contains(source)
                || (source.setup.is_none() && env != current.config.env)
        };
        for (_, task) in running.extract_if(.., is_stale).collect::<Vec<_>>() {
            // Its successor may need its port.
            task.abort();
            let _ = task.await;
        }
        env = current.config.env.clone();
        if let Err(error) = notes.run(leftovers::clear).await {
            tracing::warn!("cannot clear up after a removed set-up: {error:#}");
        }
        for source in &current.settings::<Automations>().sources {
            if running.iter().all(|(known, _)| known != source) {
                let out = Publisher {
                    registry: registry.clone(),
                    store: store.clone(),
                    health: health.clone(),
                    looks: looks.clone(),
                    name: source.name.clone(),
                    key: source.key(),
                    topic: source.topic(),
                    source: source.clone(),
                };
                running.push((source.clone(), AbortOnDropHandle::new(tokio::spawn(supervise(out, notes.clone())))));
            }
        }
        drop(current);
        tokio::select! {
            reloaded = configs.changed() => reloaded?,
            // One that was added and removed in between has changed no source, but must be cleared up.
            woken = setups.changed() => woken?,
            () = closing.cancelled() => return Ok(()),
        }
    }
}

async fn supervise(out: Publisher, notes: NotesHandle) {
    let (kind, setup) = (&out.source.kind, out.source.setup.as_ref());
    let mut pauses = retry::backoff(MAX_PAUSE).build();
    loop {
        let began = Instant::now();
        let ended = match kind {
            SourceKind::Webhook { .. } => return,
            SourceKind::Folder { path, settle } => folder::watch(&out, path, *settle).await,
            SourceKind::Command { script, every, timeout } => command::run(&out, script, *every, *timeout).await,
            SourceKind::Http(site) => http::poll(&out, site).await,
            SourceKind::Page(site, watched) => page::poll(&out, site, watched).await,
            SourceKind::Feed(site) => feed::poll(&out, site).await,
            SourceKind::Mailbox(account) => mailbox::watch(&out, account).await,
            SourceKind::Forge { forge, every } => forge::poll(&out, forge, *every).await,
            SourceKind::Ftp(server) => ftp::serve(&out, server).await,
            SourceKind::Mqtt(broker) => mqtt::subscribe(&out, broker).await,
        };
        let Err(error) = ended;
        if out.health.failed(&out.topic, &format!("{error:#}")) {
            tracing::warn!("source {} failed, and is started again: {error:#}", out.name);
            notes.log(setup.map(|setup| &setup.conversation), format!("Source {} failed: {error:#}", out.name)).await;
            // One that flaps is reported once an hour.
            let key = Some(format!("{}/failed/{}", out.topic, out.store.now().format("%F %H")));
            if !is_private(&out.topic) {
                let _ = out.publish(vec![NewEvent { key, ..NewEvent::failure("source", &out.name, &error) }]).await;
            }
        }
        if began.elapsed() > STEADY {
            pauses = retry::backoff(MAX_PAUSE).build();
        }
        let pause = pauses.next().unwrap_or(MAX_PAUSE);
        if let Some(setup) = setup
            && pause >= WORTH_TELLING
            && !kind.polls()
        {
            tell_once_a_day(&out, setup, &error).await;
        }
        // Sites ban those who come back too soon.
        let usual = match kind {
            SourceKind::Page(site, _) | SourceKind::Feed(site) => site.every.min(MAX_PAUSE),
            SourceKind::Http(site) if setup.is_some() => site.every.min(MAX_PAUSE),
            _ => Duration::ZERO,
        };
        let asked = error.downcast_ref::<site::Refused>().map_or(Duration::ZERO, |refused| refused.wait);
        out.pause(pause.max(usual).max(asked)).await;
    }
}

/// Whoever has set a source up from a chat reads no log. Those that poll a site tell of an outage themselves.
async fn tell_once_a_day(out: &Publisher, setup: &StoredSetup, error: &anyhow::Error) {
    let text = format!("The set-up {} does not work: {error:#}. I keep trying; /setups shows how it goes.", setup.name);
    let (key, to) = (format!("told/{}", out.key), setup.conversation.clone());
    let tell = move |db: &Db| {
        db.admit(&key, 1, Duration::from_hours(24))?.then(|| db.send(&to, Message::plain(text))).transpose()
    };
    let _ = out.store.run(tell).await;
}

/// What a source compares with, or is known by.
pub fn seen_by_source<T>(key: &str) -> Fact<T> {
    Fact::new(format!("source/{key}"))
}
