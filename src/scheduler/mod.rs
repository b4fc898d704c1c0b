//! Schedules. [`scheduler_task`] finds what is due and what it says; [`receive`] claims and queues it.

mod alarm;
pub mod asking;
mod due;
mod entries;
mod fire;
mod track_record;

use std::{collections::HashSet, sync::Arc};

use alarm::Alarm;
use anyhow::{Context, Result};
use chrono::Utc;
use due::Due;
pub use entries::{Entry, Listing, entries, visible_to};
use fire::Fire;
use futures_util::FutureExt;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};
pub use track_record::TrackRecord;

use crate::{
    app::App,
    config::Config,
    ids::ChatId,
    notes::Notes,
    prompt_script,
    schedule::Kind,
    store::{Db, Queue},
    task,
    timing::Time,
};

/// The target chat, 0 outside Telegram, and the resolved text.
pub type DeliveryItem = (ChatId, String);

/// What travels on the delivery channel: the item, and beside it which fire it is.
pub struct Delivery {
    pub item: DeliveryItem,
    pub fire: Fire,
    /// Dropped once the fire is claimed.
    _claimed: oneshot::Sender<()>,
}

pub async fn run(app: Arc<App>) -> Result<()> {
    let (sender, deliveries) = mpsc::channel(64);
    let (ended, ()) = tokio::join!(scheduler_task(app.clone(), sender), receive(app, deliveries));
    ended
}

pub async fn scheduler_task(app: Arc<App>, deliveries: mpsc::Sender<Delivery>) -> Result<()> {
    let mut changed = app.store.watch(Queue::Schedules);
    let mut alarm = Alarm::default();
    let mut fires = JoinSet::new();
    let mut firing = HashSet::new();
    loop {
        let config = app.config();
        let entries = app.store.insist(move |db| entries::adopted(db, &config)).await;
        let now = Utc::now();
        let mut earliest = None::<Time>;
        for entry in entries {
            let id = entry.id;
            let progress = &entry.progress;
            let Some(conversation) = entry.target.clone().filter(|_| !firing.contains(&id)) else { continue };
            let (due, late) = match due::decide(&entry.schedule, progress.cursor, now, app.started) {
                _ if progress.run_now => (None, false),
                _ if progress.paused => continue,
                Due::Never => continue,
                Due::Now { due, late } => (Some(due), late),
                Due::At(time) => {
                    earliest = Some(earliest.map_or(time, |earliest| earliest.min(time)));
                    continue;
                }
                Due::Missed { through } => {
                    app.store.insist(move |db| db.change_progress(id, |progress| progress.cursor = through)).await;
                    app.log(format!("Schedule {} skipped: its time passed while Evie was away.", entry.schedule.name))
                        .await;
                    continue;
                }
            };
            // Each fire has a task of its own, so that a slow one delays no other.
            let fired = fire(app.clone(), Fire { entry, conversation, due, late }, deliveries.clone());
            firing.insert(id);
            fires.spawn(fired.map(move |()| id));
        }
        alarm.set(earliest).await?;
        tokio::select! {
            () = alarm.rings() => {}
            _ = changed.changed() => {}
            Some(id) = fires.join_next() => {
                firing.remove(&id?);
                std::iter::from_fn(|| fires.try_join_next()).flatten().for_each(|id| _ = firing.remove(&id));
            }
            () = app.closing.cancelled() => return Ok(()),
        }
    }
}

/// Returns once the occurrence is claimed, whatever came of it.
async fn fire(app: Arc<App>, fire: Fire, deliveries: mpsc::Sender<Delivery>) {
    let id = fire.entry.id;
    let name = fire.entry.schedule.name.clone();
    let config = app.config();
    let skip = {
        let (fire, config) = (fire.clone(), config.clone());
        move |db: &Db| fire.obstacle(db, &config)?.map(|why| fire.skip(db, why).map(|()| why)).transpose()
    };
    if let Some(why) = app.store.insist(skip).await {
        return app.log(format!("Schedule {name} skipped: {why}.")).await;
    }
    let has_scripts = fire.entry.schedule.text.script().or(fire.entry.schedule.only_if.as_deref()).is_some();
    let is_given_up = fire.entry.progress.starts >= task::MAX_TRIES;
    if has_scripts {
        app.store.insist(move |db| db.change_progress(id, |progress| progress.starts += 1)).await;
    }
    match if is_given_up { Err(task::given_up().into()) } else { resolve(&config, &fire.entry).await } {
        Ok(Some(text)) => {
            let (claimed, done) = oneshot::channel();
            let _ =
                deliveries.send(Delivery { item: (fire.conversation.chat_id(), text), fire, _claimed: claimed }).await;
            let _ = done.await;
        }
        Ok(None) => {
            app.store.insist(move |db| fire.pass(db)).await;
            app.log(format!("Schedule {name} skipped: only_if said no.")).await;
        }
        Err(error) => {
            tracing::warn!("schedule {name} is skipped this time: {error:#}");
            app.log(format!("Schedule {name} failed: {error:#}")).await;
            app.store.insist(move |db| fire.fail(db, &config, &error, is_given_up)).await;
        }
    }
}

/// `None` if the gate says no.
async fn resolve(config: &Config, entry: &Entry) -> Result<Option<String>> {
    let context = entry.prompt_context(config);
    match &entry.schedule.only_if {
        Some(gate) if !prompt_script::gate(gate, &context).await.context(fire::GateFailed)? => Ok(None),
        _ => prompt_script::resolve(&entry.schedule.text, &context).await.map(Some),
    }
}

pub async fn receive(app: Arc<App>, mut deliveries: mpsc::Receiver<Delivery>) {
    while let Some(Delivery { item: (_, text), fire, _claimed }) = deliveries.recv().await {
        let config = app.config();
        let claiming = fire.clone();
        let queued = text.clone();
        if !app.store.insist(move |db| claiming.deliver(db, &config, &queued)).await {
            continue;
        }
        let name = fire.entry.schedule.name.clone();
        let is_message = fire.entry.schedule.kind == Kind::Message;
        app.log(format!("Schedule {name} fired{}.", if fire.late { ", late" } else { "" })).await;
        let source = format!("schedule {name}");
        let save = move |notes: Notes| {
            fire.save_to(Utc::now())?.map_or(Ok(()), |path| notes.save_result(&path, &source, &text))
        };
        if is_message && let Err(error) = app.notes(save).await {
            tracing::warn!("schedule {name}: the message was sent, but not saved: {error:#}");
        }
    }
}
