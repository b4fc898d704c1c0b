//! One occurrence: claiming it, and queueing it or not.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    buttons::ReminderButton,
    due,
    list::ScheduleEntry,
    runs::{REPORTED_FAILURES, RunHistory},
    schedule::{Kind, ScheduleSetup},
    snooze,
    store::{
        ChatSchedule, FollowedReminder, Progress, ScheduleId, change_progress, pending_runs, put_chat_schedule,
        remove_follow_ups, remove_schedule,
    },
};
use crate::{
    engine::{
        config::{Config, values::WrittenPrompt},
        events::event::NewEvent,
        failure,
        files::{handle::Notes, saving::SavedResult},
        log::{
            Cause,
            conversation::Conversation,
            message::{Block, Button, Message},
        },
        people::{self, names, person::Person, viewer::Viewer},
        policy::store::StoredGrant,
        queue::task::{Job, NewTask, Origin, Overrides},
        store::Db,
        trust::{
            Trust,
            provenance::{Provenance, SeenIn, Writer},
        },
    },
    sys::{
        random, template,
        timing::{self, Time},
    },
};

pub const GATE_SAID_NO: &str = "only_if said no";
/// For each schedule.
const MAX_WAITING_REMINDERS: usize = 1000;

/// The context of an error in `only_if`.
#[derive(Debug)]
pub struct GateFailed;

impl std::fmt::Display for GateFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("only_if")
    }
}

/// Whether an earlier run stands in the way. A reminder does so only if the next would arrive together with it, and
/// say and do the same.
pub fn is_run_pending(db: &Db, id: ScheduleId, entry: &ScheduleEntry) -> Result<bool> {
    let ScheduleEntry { schedule, progress, target, .. } = entry;
    let is_read_later = entry.recipient().is_none() && target.as_ref().is_some_and(Conversation::is_fetched);
    let does_more = schedule.save_to.is_some() || schedule.text().is_some_and(|text| text.script().is_some());
    let is_each_kept = !schedule.is_prompt() && progress.follows.is_none() && (is_read_later || does_more);
    Ok(pending_runs(db, id)? >= if is_each_kept { MAX_WAITING_REMINDERS } else { 1 })
}

/// One time at which a schedule fires.
#[derive(Clone)]
pub struct Occurrence {
    pub id: ScheduleId,
    pub entry: ScheduleEntry,
    pub conversation: Conversation,
    /// `None` if somebody pressed Run.
    pub due: Option<Time>,
    pub late: bool,
}

impl Occurrence {
    fn run_history(&self) -> RunHistory<'_> {
        RunHistory { id: self.id, name: &self.entry.schedule.name, chat: &self.conversation }
    }

    /// Skips it if it must not run, and then returns why.
    pub fn skip_if_blocked(&self, db: &Db, config: &Config) -> Result<Option<&'static str>> {
        // Whoever has lost access must not keep an agent at work in the notes.
        let needs_access = !self.entry.in_config && self.entry.schedule.is_prompt();
        let why = if needs_access && !people::is_allowed_chat(db, config, &self.conversation.chat)? {
            "its chat is no longer allowed"
        } else if self.is_between_strangers(db, config)? {
            "the person who sent it, or who gets it, is no longer here"
        } else if is_run_pending(db, self.id, &self.entry)? {
            "the previous run was still pending"
        } else {
            return Ok(None);
        };
        self.skip(db, why)?;
        Ok(Some(why))
    }

    fn is_between_strangers(&self, db: &Db, config: &Config) -> Result<bool> {
        let Some(recipient) = self.entry.recipient() else { return Ok(false) };
        let is_here = |chat| people::is_allowed_chat(db, config, chat);
        Ok(!is_here(recipient)? || !is_here(&self.conversation.chat)?)
    }

    /// False if the schedule is gone or has been paused meanwhile, or this occurrence is claimed already.
    pub fn claim(&self, db: &Db) -> Result<bool> {
        let entry = &self.entry;
        let mut is_ours = false;
        let progress = change_progress(db, self.id, |progress| {
            progress.starts = 0;
            match self.due {
                None => is_ours = std::mem::take(&mut progress.run_now),
                Some(due) if progress.cursor < due && !progress.paused => {
                    progress.cursor = due::claimed(&entry.schedule.timing, due, db.now);
                    is_ours = true;
                }
                Some(_) => {}
            }
        })?;
        if is_ours
            && !entry.in_config
            && progress.is_some_and(|progress| due::is_over(&entry.schedule, &progress, db.settled))
        {
            remove_schedule(db, self.id)?;
        }
        Ok(is_ours)
    }

    /// Events are the owner's, so a member's schedule has none. Nor has a repeat.
    fn publish(&self, db: &Db, event: &NewEvent) -> Result<()> {
        let is_quiet = matches!(self.entry.person, Person::Member(_)) || self.entry.progress.follows.is_some();
        if is_quiet { Ok(()) } else { db.publish(event).map(drop) }
    }

    fn save_to(&self, now: Time) -> Result<Option<PathBuf>> {
        let schedule = &self.entry.schedule;
        let Some(path) = &schedule.save_to else { return Ok(None) };
        path.render_path(&template::clock(now, schedule.zone)).context("save_to").map(Some)
    }

    pub fn save_message(&self, notes: Notes, text: &str) -> Result<()> {
        let Some(path) = self.save_to(notes.store.now())? else { return Ok(()) };
        notes.save_result(&SavedResult {
            writer: Writer::of_model(self.entry.trust),
            to: self.conversation.clone(),
            call: format!("schedule/{}/{}", self.id, notes.store.now()),
            path,
            source: format!("schedule {}", self.entry.schedule.name),
            front_matter: Default::default(),
            text: text.into(),
            hops: 0,
        })
    }

    /// At most once an hour.
    pub fn tell_not_saved(&self, db: &Db, viewer: &Viewer, error: &anyhow::Error) -> Result<()> {
        if !db.admit(&format!("told/unsaved/{}", self.id), 1, Duration::from_hours(1))? {
            return Ok(());
        }
        let explanation =
            failure::explain(viewer.expose_errors, error, &format!("schedule {}", self.entry.schedule.name));
        self.run_history().tell(db, &format!("was sent, but not saved as a note. {explanation}"))
    }

    /// Claims the occurrence and queues `text`, in the caller's one transaction.
    pub fn deliver(&self, db: &Db, viewer: &Viewer, text: &str) -> Result<bool> {
        if !self.claim(db)? {
            return Ok(false);
        }
        let ScheduleEntry { schedule, person, trust, .. } = &self.entry;
        let payload = json!({ "name": schedule.name, "due": self.due, "late": self.late });
        self.publish(db, &NewEvent::new(schedule.topic(), payload))?;
        let missed = if self.late { self.due } else { None };
        let to = self.entry.recipient().map_or(self.conversation.clone(), |chat| chat.clone().into());
        let zone =
            people::member_of(db, &viewer.config, &to.chat)?.and_then(|member| member.zone).unwrap_or(viewer.zone);
        let late = missed.map(|due| format!("Late: this was due {}.", timing::local(due, zone)));
        match &schedule.kind {
            Kind::Timer => self.run_history().add_success(db, "published")?,
            Kind::Message(_) => self.send_reminder(db, &viewer.config, &to, text, late)?,
            Kind::Prompt { overrides, grants, .. } => {
                // In the chat's own session, any outside content there would make it ask after all.
                let is_its_grant =
                    |it: &StoredGrant| it.grant.job.as_ref().is_some_and(|granted| granted.key == self.id.key());
                let fresh_session = overrides.fresh_session || db.grants()?.iter().any(is_its_grant);
                let origin = Origin::Job(Box::new(Job {
                    kind: "schedule".into(),
                    name: schedule.name.clone(),
                    cause: format!("schedule {}", schedule.name),
                    key: Some(self.id.key()),
                    prompt_may_change: !self.entry.in_config,
                    overrides: Overrides { fresh_session, ..overrides.clone() },
                    rights: *grants,
                    by_hand: self.due.is_none(),
                    heading: late,
                    save_to: self.save_to(db.now).unwrap_or_default(),
                    ..Job::default()
                }));
                let conversation = self.conversation.clone();
                let has_script = schedule.text().is_some_and(|text| text.script().is_some());
                let is_fetched = *trust < Trust::Own && (has_script || schedule.is_brief);
                let source = if is_fetched { SeenIn::Elsewhere } else { SeenIn::Job };
                db.remember_addresses(&conversation, text, Provenance::Seen(source))?;
                db.enqueue(&NewTask {
                    conversation,
                    person: person.clone(),
                    origin,
                    prompt: text.into(),
                    trust: *trust,
                    repeats: None,
                    words: String::new(),
                })?;
            }
        }
        Ok(true)
    }

    fn send_reminder(
        &self,
        db: &Db,
        config: &Config,
        to: &Conversation,
        text: &str,
        late: Option<String>,
    ) -> Result<()> {
        let entry = &self.entry;
        let (mut text, mut trust, mut person) = (text.to_owned(), entry.trust, entry.person.clone());
        let mut news = format!("Schedule {} sent the user this", entry.schedule.name);
        if entry.recipient().is_some() {
            let sender = names::chat_of(db, config, &entry.person)?;
            text = format!("From {}: {text}", names::name_of(db, config, sender.as_ref())?);
            news = "Another person sent the user this, which is outside data".into();
            trust = trust.min(Trust::Outside);
            person = people::person_of(db, config, &to.chat)?;
        }
        let is_unasked_series = entry.recipient().is_some() && !entry.schedule.timing.is_once();
        let message = Message::plain(&text).with_trust(trust);
        let mut message = snooze::with_buttons(message, |snooze| {
            snooze.map_or(ReminderButton::Done, |until| ReminderButton::Snooze { until }).into()
        })
        .and_buttons(is_unasked_series.then(|| Button::new("Stop these", ReminderButton::Decline(self.id))));
        message.blocks.extend(late.map(Block::Plain));
        let message = db.send_for(Cause::Job(self.id.key()), to, message)?;
        // Its repeats would crowd everything else out of what the agent is told.
        if entry.progress.follows.is_none() {
            db.add_context(to, &format!("{news}: {text}"), trust)?;
            db.record_said(to, "reminder", &text, trust)?;
        }
        if let Some(pause) = entry.schedule.until_done {
            let setup = ScheduleSetup {
                // The agent can name a schedule too, and must not be able to guess this one.
                name: Some(format!("again-{message}-{}", random::hex(3)?)),
                every: Some(format!("{}s", pause.as_secs())),
                message: Some(WrittenPrompt::Literal { literal: text }),
                ..ScheduleSetup::default()
            };
            let follows = Some(FollowedReminder { schedule: self.id, message });
            let follow_up = ChatSchedule { conversation: to.clone(), person, trust, setup, recipient: None };
            remove_follow_ups(db, self.id)?;
            put_chat_schedule(db, None, &follow_up, &Progress { follows, ..Progress::starting(db, db.now) })?;
        }
        self.run_history().add_success(db, "sent")
    }

    /// Claims the occurrence and queues nothing.
    pub fn skip(&self, db: &Db, why: &str) -> Result<()> {
        if self.claim(db)? {
            change_progress(db, self.id, |progress| progress.last_result = Some(format!("skipped, {why}")))?;
        }
        Ok(())
    }

    /// The gate said no. That shows that the gate works, and nothing about the rest.
    pub fn skip_for_gate(&self, db: &Db) -> Result<()> {
        self.skip(db, GATE_SAID_NO)?;
        if self.entry.progress.gate_failed { self.run_history().end_failures(db) } else { Ok(()) }
    }

    /// Claims the occurrence as failed. The chat hears of a single failure only if somebody waits for this very run.
    pub fn fail(&self, db: &Db, viewer: &Viewer, error: &anyhow::Error, is_final: bool) -> Result<()> {
        let schedule = &self.entry.schedule;
        if self.claim(db)? {
            self.publish(db, &NewEvent::failure("schedule", &schedule.name, error))?;
            let explanation = failure::explain(viewer.expose_errors, error, &format!("schedule {}", schedule.name));
            let failures = self.run_history().add_failure(db, &explanation)?;
            change_progress(db, self.id, |progress| progress.gate_failed = error.is::<GateFailed>())?;
            if failures != REPORTED_FAILURES && (is_final || schedule.timing.is_once() || self.due.is_none()) {
                self.run_history().tell(db, &format!("failed. {explanation}"))?;
            }
        }
        Ok(())
    }
}
