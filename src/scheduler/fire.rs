//! One occurrence: claiming it, and queueing it or not.

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    Entry, due,
    track_record::{LOUD_AFTER_FAILURES, TrackRecord},
};
use crate::{
    config::Config,
    event::NewEvent,
    failure,
    ids::Conversation,
    message::{Action, Block, Button, Message},
    people,
    schedule::Kind,
    store::{Cause, Db},
    task::{NewTask, Options, Origin},
    template,
    timing::{self, Time},
};

/// The context of an error in `only_if`.
#[derive(Debug)]
pub(super) struct GateFailed;

impl std::fmt::Display for GateFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("only_if")
    }
}

/// Which fire a delivery is.
#[derive(Clone)]
pub struct Fire {
    pub entry: Entry,
    pub conversation: Conversation,
    /// `None` if somebody pressed Run.
    pub due: Option<Time>,
    pub late: bool,
}

impl Fire {
    fn track_record(&self) -> TrackRecord<'_> {
        TrackRecord { id: self.entry.id, name: &self.entry.schedule.name, chat: &self.conversation }
    }

    /// Why it must be skipped, if it must.
    pub(super) fn obstacle(&self, db: &Db, config: &Config) -> Result<Option<&'static str>> {
        let Entry { id, schedule, in_config, .. } = &self.entry;
        // Whoever has lost access must not keep an agent at work in the notes.
        let needs_access = !in_config && schedule.kind == Kind::Prompt && !self.conversation.is_terminal();
        if needs_access && !people::is_allowed_chat(db, config, self.conversation.chat_id())? {
            return Ok(Some("its chat is no longer allowed"));
        }
        Ok(db.is_fire_pending(*id)?.then_some("the previous run was still pending"))
    }

    /// False if the schedule is gone or has been paused meanwhile, or this occurrence is claimed already.
    pub(super) fn claim(&self, db: &Db) -> Result<bool> {
        let entry = &self.entry;
        let mut is_ours = false;
        db.change_progress(entry.id, |progress| {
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
        if is_ours && self.due.is_some() && entry.schedule.timing.is_once() && !entry.in_config {
            db.remove_schedule(entry.id)?;
        }
        Ok(is_ours)
    }

    pub(super) fn save_to(&self, now: Time) -> Result<Option<std::path::PathBuf>> {
        let schedule = &self.entry.schedule;
        schedule
            .save_to
            .as_ref()
            .map(|path| path.render_path(&template::clock(now, schedule.zone)))
            .transpose()
            .context("save_to")
    }

    /// Claims the occurrence and queues `text`, in the caller's one transaction.
    pub(super) fn deliver(&self, db: &Db, config: &Config, text: &str) -> Result<bool> {
        if !self.claim(db)? {
            return Ok(false);
        }
        let Entry { id, schedule, .. } = &self.entry;
        let to = &self.conversation;
        let late = self
            .due
            .filter(|_| self.late)
            .map(|due| format!("Late: this was due {}.", timing::local(due, config.zone)));
        db.publish(&NewEvent::new(
            schedule.topic(),
            json!({ "name": schedule.name, "due": self.due, "late": self.late }),
        ))?;
        if schedule.kind == Kind::Timer {
            return self.track_record().add_success(db, "published").map(|()| true);
        }
        if schedule.kind == Kind::Prompt {
            let save_to = self.save_to(db.now).unwrap_or_default();
            let options = Options {
                schedule: Some(*id),
                by_hand: self.due.is_none(),
                heading: late,
                save_to,
                ..schedule.options.clone()
            };
            let source = schedule.name.clone();
            let prompt = text.into();
            return db
                .enqueue(&NewTask { conversation: to.clone(), origin: Origin::Schedule, source, prompt, options })
                .map(|_| true);
        }
        let snooze = |label, minutes| Button::new(label, Action::Snooze { minutes });
        let buttons = [Button::new("Done", Action::Done), snooze("Snooze 10 min", 10), snooze("Snooze 1 h", 60)];
        let mut message = Message::plain(text).and_buttons(buttons);
        message.blocks.extend(late.map(Block::Plain));
        db.send_for(Cause::Schedule(*id), to, message)?;
        db.add_aside(to, &format!("Schedule {} sent the user this: {text}", schedule.name), schedule.options.outside)?;
        db.record_said(to, "reminder", text, schedule.options.outside)?;
        self.track_record().add_success(db, "sent").map(|()| true)
    }

    /// Claims the occurrence and queues nothing.
    pub(super) fn skip(&self, db: &Db, why: &str) -> Result<()> {
        if self.claim(db)? {
            db.change_progress(self.entry.id, |progress| progress.last_result = Some(format!("skipped, {why}")))?;
        }
        Ok(())
    }

    /// The gate said no. That shows that the gate works, and nothing about the rest.
    pub(super) fn pass(&self, db: &Db) -> Result<()> {
        self.skip(db, "only_if said no")?;
        if self.entry.progress.gate_failed { self.track_record().end_failures(db) } else { Ok(()) }
    }

    /// One failure only warns, unless there is no next time.
    pub(super) fn fail(&self, db: &Db, config: &Config, error: &anyhow::Error, is_final: bool) -> Result<()> {
        let Entry { id, schedule, .. } = &self.entry;
        if self.claim(db)? {
            db.publish(&NewEvent::failure("schedule", &schedule.name, error))?;
            let explanation = failure::explain(config.expose_errors, error, &format!("schedule {}", schedule.name));
            let failures = self.track_record().add_failure(db, &explanation)?;
            db.change_progress(*id, |progress| progress.gate_failed = error.is::<GateFailed>())?;
            if failures != LOUD_AFTER_FAILURES && (is_final || schedule.timing.is_once() || self.due.is_none()) {
                self.track_record().tell(db, &format!("failed. {explanation}"))?;
            }
        }
        Ok(())
    }
}
