//! Schedules. [`scheduler_task`] finds what is due and what it says; [`Scheduler::receive`] claims and queues it.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use teloxide::types::ChatId;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{
    alarm::Alarm,
    brief,
    buttons::ReminderButton,
    control::ScheduleAction,
    due::{self, Due},
    jumps,
    list::ScheduleEntry,
    occurrence::{self, GateFailed, Occurrence},
    schedule::Kind,
    store::{FaultySchedule, SCHEDULES, ScheduleId, change_progress, keep_only_schedules, remove_schedule},
    visible::schedule_list,
};
use crate::{
    engine::{
        commands::Engine,
        files::handle::NotesHandle,
        layout,
        live::Health,
        log::{
            conversation::Conversation,
            message::{Button, Message},
        },
        people::{self, registry::Registry, viewer::Viewer},
        queue::turn,
        store::{Db, Store},
        trust::Trust,
    },
    prompt_script::{self, PromptContext, Trigger},
    sys::{outside, text, timing::Time},
};

/// Its name in `evie status`, where it shows only while it fails.
pub const HEALTH: &str = "schedules";

/// The target chat as scripts are told it, and the resolved text.
pub type DeliveryItem = (ChatId, String);

/// What travels on the delivery channel.
pub struct Delivery {
    item: DeliveryItem,
    occurrence: Occurrence,
    /// Dropped once the occurrence is claimed; else it gets the error.
    claimed: oneshot::Sender<Result<()>>,
}

#[derive(Clone)]
pub struct Scheduler {
    pub registry: Registry,
    pub store: Store,
    pub notes: NotesHandle,
    pub health: Health,
    pub closing: CancellationToken,
    /// What was due before this time was missed.
    pub started: Time,
}

/// What a schedule's scripts run with.
pub fn prompt_context(viewer: &Viewer, entry: &ScheduleEntry) -> PromptContext {
    let mut context = viewer.prompt_context(Trigger::Schedule, entry.target.as_ref());
    let last_success = entry.progress.last_success.map(|time| entry.rfc3339(time)).unwrap_or_default();
    context.env.push(("EVIE_SCHEDULE_NAME".into(), entry.schedule.name.clone()));
    context.env.push(("EVIE_LAST_SUCCESS".into(), last_success));
    context
}

/// Every schedule with the id of its row. The rows of schedules that are over, or have left the config, are dropped.
fn sync_rows(db: &Db, viewer: &Viewer) -> Result<Vec<(ScheduleId, ScheduleEntry)>> {
    let mut list = schedule_list(db, viewer)?;
    // Its times may move first, and then its progress.
    for _ in 0..2 {
        let mut has_changed = false;
        for entry in list.entries.iter().chain(&list.ended) {
            has_changed |= entry.id.map_or(Ok(false), |id| jumps::follow(db, id, entry))?;
        }
        if !has_changed {
            break;
        }
        list = schedule_list(db, viewer)?;
    }
    list.ended.retain(|entry| !due::is_over(&entry.schedule, &entry.progress, db.settled));
    let mut kept = Vec::from_iter(list.ended.iter().filter_map(|entry| entry.id));
    for faulty in &list.faulty {
        // The progress of one of the config's schedules is made anew.
        match &faulty.conversation {
            Some(chat) => kept.push(report_fault(db, chat, faulty).map(|()| faulty.id)?),
            None => remove_schedule(db, faulty.id)?,
        }
    }
    let mut entries = Vec::new();
    for entry in list.entries {
        let id = entry.ensure_row(db)?;
        jumps::tell_new_time(db, id, &entry)?;
        entries.push((id, entry));
    }
    kept.extend(entries.iter().map(|(id, _)| *id));
    keep_only_schedules(db, &kept)?;
    let removed = people::removed(db)?;
    entries.retain(|(_, entry)| !removed.contains(&entry.person));
    Ok(entries)
}

fn report_fault(db: &Db, chat: &Conversation, faulty: &FaultySchedule) -> Result<()> {
    if !db.admit(&format!("told/schedule/{}", faulty.id), 1, Duration::from_hours(7 * 24))? {
        return Ok(());
    }
    tracing::error!("the stored schedule {} cannot be used: {}", faulty.id, faulty.problem);
    let (name, problem) = (&faulty.name, text::one_line(&faulty.problem, 300));
    let text = format!(
        "The schedule \"{name}\" does not run, because I cannot read it: {problem}. Ask me to set it again under that name, or remove it."
    );
    let remove = Button::new("Remove", ReminderButton::Schedule(faulty.id, ScheduleAction::Remove, None));
    db.send(chat, Message::plain(text).and_buttons([remove])).map(drop)
}

pub async fn scheduler_task(scheduler: &Scheduler, deliveries: &mpsc::Sender<Delivery>) -> Result<()> {
    let Scheduler { store, notes, .. } = scheduler;
    let mut changed = store.watch(SCHEDULES);
    let mut alarm = Alarm::new(store.clock().clone());
    let mut runs = JoinSet::new();
    let mut running = HashSet::new();
    loop {
        let viewer = scheduler.registry.owner();
        let (entries, now) = store.run_retrying(move |db| Ok((sync_rows(db, &viewer)?, db.now))).await?;
        let mut next_times =
            Vec::from_iter(entries.iter().filter_map(|(_, entry)| entry.progress.tell_at).filter(|time| *time > now));
        for (id, entry) in entries {
            if running.contains(&id) {
                continue;
            }
            let Some(conversation) = entry.target.clone() else { continue };
            let progress = &entry.progress;
            let (due, late) =
                match due::decide(&entry.schedule, progress.since(), progress.cursor, now, scheduler.started) {
                    _ if progress.run_now => (None, false),
                    _ if progress.paused => continue,
                    Due::Never => continue,
                    Due::Now { due, late } => (Some(due), late),
                    Due::At(time) => {
                        next_times.push(time);
                        continue;
                    }
                    Due::Missed { through } => {
                        store
                            .run_retrying(move |db| change_progress(db, id, |progress| progress.cursor = through))
                            .await?;
                        let line =
                            format!("Schedule {} skipped: its time passed while Evie was away.", entry.schedule.name);
                        notes.log(Some(&conversation), line).await;
                        continue;
                    }
                };
            // Each occurrence has a task of its own, so that a slow one delays no other.
            let run = scheduler.clone().fire(Occurrence { id, entry, conversation, due, late }, deliveries.clone());
            running.insert(id);
            runs.spawn(run.map(move |result| result.map(|()| id)));
        }
        alarm.set(next_times.into_iter().min()).await?;
        tokio::select! {
            () = alarm.rings() => {}
            _ = changed.changed() => {}
            Some(ended) = runs.join_next() => {
                running.remove(&ended??);
                while let Some(ended) = runs.try_join_next() {
                    running.remove(&ended??);
                }
            }
            () = scheduler.closing.cancelled() => return Ok(()),
        }
    }
}

impl Scheduler {
    pub fn new(engine: Engine) -> Self {
        let Engine { registry, store, workspaces, health, closing, started, .. } = engine;
        Self { registry, store, notes: workspaces.owners(), health, closing, started }
    }

    /// Runs until shutdown.
    pub async fn run(self) -> Result<()> {
        let (sender, deliveries) = mpsc::channel(64);
        tokio::join!(self.keep_running(sender), self.receive(deliveries));
        Ok(())
    }

    /// A failure that no single schedule can be blamed for leaves the chats working.
    async fn keep_running(&self, deliveries: mpsc::Sender<Delivery>) {
        while let Err(error) = scheduler_task(self, &deliveries).await {
            if self.health.failed(HEALTH, &format!("{error:#}")) {
                tracing::error!("no schedule can fire, which is tried again each minute: {error:#}");
            }
            if self.closing.run_until_cancelled(tokio::time::sleep(Duration::from_secs(60))).await.is_none() {
                return;
            }
            self.health.forget(HEALTH);
        }
    }

    /// Returns once the occurrence is claimed, whatever came of it.
    async fn fire(self, occurrence: Occurrence, deliveries: mpsc::Sender<Delivery>) -> Result<()> {
        let is_given_up = occurrence.entry.progress.starts >= turn::MAX_TRIES;
        let tried =
            if is_given_up { Err(turn::given_up().into()) } else { self.try_fire(&occurrence, deliveries).await };
        let Err(error) = tried else { return Ok(()) };
        let name = &occurrence.entry.schedule.name;
        tracing::warn!("schedule {name} is skipped this time: {error:#}");
        self.notes.log(Some(&occurrence.conversation), format!("Schedule {name} failed: {error:#}")).await;
        let viewer = self.registry.owner();
        self.store.run_retrying(move |db| occurrence.fail(db, &viewer, &error, is_given_up)).await
    }

    async fn try_fire(&self, occurrence: &Occurrence, deliveries: mpsc::Sender<Delivery>) -> Result<()> {
        let Occurrence { id, entry, conversation, .. } = occurrence.clone();
        let schedule = &entry.schedule;
        let viewer = self.registry.owner();
        let log_skip = |why| self.notes.log(Some(&conversation), format!("Schedule {} skipped: {why}.", schedule.name));

        let (checked, with_viewer) = (occurrence.clone(), viewer.clone());
        if let Some(why) = self.store.run_retrying(move |db| checked.skip_if_blocked(db, &with_viewer.config)).await? {
            log_skip(why).await;
            return Ok(());
        }
        if schedule.only_if.is_some() || schedule.text().is_some_and(|text| text.script().is_some()) {
            self.store.run_retrying(move |db| change_progress(db, id, |progress| progress.starts += 1)).await?;
        }
        let mut context = prompt_context(&viewer, &entry);
        let mut occurrence = occurrence.clone();
        if let Some(gate) = &schedule.only_if
            && !prompt_script::gate(gate, &context).await.context(GateFailed)?
        {
            self.store.run_retrying(move |db| occurrence.skip_for_gate(db)).await?;
            log_skip(occurrence::GATE_SAID_NO).await;
            return Ok(());
        }
        let has_script = schedule.text().is_some_and(|text| text.script().is_some());
        let watch = has_script
            .then(|| outside::Watch::new(&viewer.config.state_dir.join(layout::CACHE), &mut context.env))
            .transpose()?;
        let mut text = match schedule.text() {
            Some(source) => prompt_script::resolve(source, &context).await?,
            None => String::new(),
        };
        if watch.is_some_and(|watch| watch.was_reported()) {
            occurrence.entry.trust = Trust::Outside;
        }
        if schedule.is_brief {
            let (person, to) = (entry.person.clone(), conversation.clone());
            let reader = self.store.run_retrying(move |db| Viewer::of(db, &viewer, &person, &to)).await?;
            let briefing = brief::gather(&self.notes.workspaces().of(&reader), &conversation).await?;
            text += &briefing.text;
            occurrence.entry.trust = occurrence.entry.trust.min(briefing.trust);
        }
        let (claimed, done) = oneshot::channel();
        let _ = deliveries.send(Delivery { item: (context.chat_id, text), occurrence, claimed }).await;
        done.await.unwrap_or(Ok(()))
    }

    async fn receive(&self, mut deliveries: mpsc::Receiver<Delivery>) {
        while let Some(Delivery { item: (_, text), occurrence, claimed }) = deliveries.recv().await {
            let viewer = self.registry.owner();
            let (claiming, queued) = (occurrence.clone(), text.clone());
            let delivered = self.store.run_retrying(move |db| claiming.deliver(db, &viewer, &queued)).await;
            if !matches!(delivered, Ok(true)) {
                let _ = claimed.send(delivered.map(drop));
                continue;
            }
            let name = occurrence.entry.schedule.name.clone();
            let late = if occurrence.late { ", late" } else { "" };
            self.notes.log(Some(&occurrence.conversation), format!("Schedule {name} fired{late}.")).await;
            let saving = occurrence.clone();
            if let Kind::Message(_) = occurrence.entry.schedule.kind
                && let Err(error) = self.notes.run(move |notes| saving.save_message(notes, &text)).await
            {
                tracing::warn!("schedule {name}: the message was sent, but not saved: {error:#}");
                let viewer = self.registry.owner();
                let _ = self.store.run(move |db| occurrence.tell_not_saved(db, &viewer, &error)).await;
            }
        }
    }
}
