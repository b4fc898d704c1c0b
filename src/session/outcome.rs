//! The end of a turn. Finishing its tasks and queueing all that it has to say are one transaction.

use std::sync::Arc;

use anyhow::Result;

use super::{
    prompt,
    record::{End, Record},
    turn::Turn,
};
use crate::{
    app::App,
    config::Config,
    event::NewEvent,
    failure,
    message::{Block, Button, Message},
    notes::receipt::Receipt,
    redact,
    scheduler::TrackRecord,
    store::{Cause, Db, Ending, Settings},
    task::{Origin, Task},
    text, timing,
};

/// All that the last transaction needs.
struct Outcome {
    config: Arc<Config>,
    task: Task,
    joined: Vec<Task>,
    record: Record,
    end: End,
    /// Empty where a job has nothing to say.
    answer: String,
    receipt: Option<Receipt>,
    is_captured: bool,
}

pub async fn finish(app: &Arc<App>, turn: Turn<'_>, end: End) {
    let task = turn.task().clone();
    // The turn stays listed to the end, so that /stop does not take it for one that only waits.
    let Turn { listed, cast, joined, mut record, .. } = turn;
    listed.turn.ended.cancel();
    if let End::Failed(error) = &end {
        tracing::error!("task {} ({} in {}) failed: {error:#}", task.id, task.cause(), task.conversation);
    }
    let answers: Vec<_> =
        record.answers.iter().map(|answer| answer.trim()).filter(|answer| !answer.is_empty()).collect();
    let answer = match answers.as_slice() {
        _ if !matches!(end, End::Answered) => String::new(),
        [] if task.is_attended() => std::mem::take(&mut record.remark),
        [only] if !task.is_attended() && prompt::is_silence(only) => String::new(),
        answers => answers.join("\n\n"),
    };
    let mut outcome =
        Outcome { config: cast.config, task, joined, record, end, answer, receipt: None, is_captured: false };
    outcome.write_notes(app).await;
    let entry = outcome.log_entry();
    let outcome = Arc::new(outcome);
    app.store.insist(move |db| outcome.commit(db)).await;
    drop(listed);
    app.log(entry).await;
}

impl Outcome {
    fn tasks(&self) -> impl Iterator<Item = &Task> {
        [&self.task].into_iter().chain(&self.joined)
    }

    fn track_record(&self) -> Option<TrackRecord<'_>> {
        Some(TrackRecord { id: self.task.options.schedule?, name: &self.task.source, chat: &self.task.conversation })
    }

    /// The receipt, `save_to` and the inbox. None of them failing holds the reply back.
    async fn write_notes(&mut self, app: &Arc<App>) {
        let id = self.task.id;
        let source = self.task.cause();
        if (self.task.tools_began || !self.record.tools.is_empty()) && self.task.speaks() {
            match app.notes(move |notes| notes.close_turn(id)).await {
                Ok(receipt) => self.receipt = receipt,
                Err(error) => self.warn("I could not make the receipt", &error),
            }
        }
        if let Some(path) = self.task.options.save_to.clone().filter(|_| !self.answer.is_empty()) {
            let answer = self.answer.clone();
            if let Err(error) = app.notes(move |notes| notes.save_result(&path, &source, &answer)).await {
                self.warn("I could not save this as a note", &error);
            }
        }
        // An untrusted guest's message must not be a way to write in the notes.
        let is_message =
            |task: &&Task| task.origin == Origin::User && task.options.control.is_none() && !task.options.untrusted;
        if matches!(self.end, End::Failed(_)) && is_message(&&self.task) {
            let texts: Vec<_> =
                self.tasks().filter(|task| !task.options.is_retry).map(|task| task.prompt.clone()).collect();
            let captured = app.notes(move |notes| texts.iter().try_for_each(|text| notes.capture(text))).await;
            self.is_captured = captured.inspect_err(|error| tracing::error!("task {id}: {error:#}")).is_ok();
        }
    }

    fn warn(&mut self, what: &str, error: &anyhow::Error) {
        tracing::error!("task {}: {error:#}", self.task.id);
        self.record.notices.push(format!("{what}. {}", self.explain(error)));
    }

    fn explain(&self, error: &anyhow::Error) -> String {
        failure::explain(self.config.expose_errors, error, &format!("task {}", self.task.id))
    }

    fn commit(&self, db: &Db) -> Result<()> {
        self.account(db)?;
        self.end_and_say(db)?;
        // Last, so that the reply never waits for it.
        if self.task.speaks() { db.delete_preview(&self.task.conversation) } else { Ok(()) }
    }

    fn end_and_say(&self, db: &Db) -> Result<()> {
        let task = &self.task;
        let to = &self.task.conversation;
        let ending = match &self.end {
            End::Answered => Ending::Done(self.answer.clone()),
            End::Command(message, _) => Ending::Done(message.text()),
            End::Stopped => Ending::Stopped,
            End::Failed(error) => Ending::Failed(format!("{error:#}")),
            End::Interrupted => {
                return self.tasks().filter(|_| self.record.was_counted).try_for_each(|task| db.refund_try(task.id));
            }
        };
        self.tasks().try_for_each(|task| db.end_task(task.id, &ending).map(drop))?;
        if !task.speaks() {
            return Ok(());
        }
        match &self.end {
            End::Answered => self.say_answer(db)?,
            End::Failed(error) => self.say_failure(db, error)?,
            End::Command(message, change) => {
                db.change_settings(to, change)?;
                db.send_for(Cause::Answer(task.id), to, message.clone())?;
            }
            End::Stopped | End::Interrupted => {}
        }
        let notices = self.record.notices.iter().map(Message::plain);
        notices
            .chain(self.receipt.as_ref().map(Receipt::message))
            .try_for_each(|message| db.send(to, message).map(drop))
    }

    fn account(&self, db: &Db) -> Result<()> {
        let task = &self.task;
        let record = &self.record;
        db.spend(task, timing::day(db.now, self.config.zone), record.usage)?;
        if task.is_fresh() {
            return Ok(());
        }
        if record.context_tokens.is_some() {
            db.clear_asides(&task.conversation, record.asides_through)?;
        }
        let change = |settings: &mut Settings| {
            settings.cost += record.usage.cost;
            settings.context_tokens = record.context_tokens.unwrap_or(settings.context_tokens);
            if let Some(model) = &record.model {
                settings.last_model = Some(model.name.clone());
                settings.context_window = model.context_window;
            }
        };
        db.change_settings(&task.conversation, change).map(drop)
    }

    fn say_answer(&self, db: &Db) -> Result<()> {
        let task = &self.task;
        let to = &self.task.conversation;
        let outside = task.options.untrusted || db.task(task.id)?.is_some_and(|task| task.options.outside);
        for asked in self.tasks().filter(|task| task.origin == Origin::User) {
            db.record_said(to, "user", &asked.prompt, asked.options.outside || asked.options.untrusted)?;
        }
        if !self.answer.is_empty() {
            let mut message = Message::markdown(&self.answer);
            message.blocks.splice(..0, task.options.heading.clone().map(Block::Plain));
            db.send_for(Cause::Answer(task.id), to, message)?;
            db.record_said(to, "assistant", &self.answer, outside)?;
            if task.is_fresh() && task.origin != Origin::User {
                db.add_aside(to, &format!("For {}, the user was sent this: {}", task.cause(), self.answer), outside)?;
            }
        } else if task.is_attended() && self.receipt.is_none() {
            db.send_for(
                Cause::Answer(task.id),
                to,
                Message::plain("The model finished without an answer. /retry asks again."),
            )?;
        }
        let result = if self.answer.is_empty() { "nothing to say" } else { "answered" };
        self.track_record().map_or(Ok(()), |schedule| schedule.add_success(db, result))
    }

    fn say_failure(&self, db: &Db, error: &anyhow::Error) -> Result<()> {
        let task = &self.task;
        let to = &self.task.conversation;
        let explanation = self.explain(error);
        db.publish(&NewEvent { hops: task.options.hops + 1, ..NewEvent::failure("task", task.id, error) })?;
        // A schedule that keeps failing is reported at first, and at the third time; not at every one.
        if let Some(schedule) = self.track_record()
            && schedule.add_failure(db, &explanation)? > 1
            && !task.options.by_hand
        {
            return Ok(());
        }
        let what = if task.origin == Origin::User {
            "I could not answer.".into()
        } else {
            format!("The {} failed.", task.cause())
        };
        let kept = if self.is_captured {
            format!(" Your message is kept in {}.", self.config.notes.inbox.display())
        } else {
            String::new()
        };

        let ids: String = self.tasks().map(|task| format!(" {}", task.id)).collect();
        let retry = task.is_asked().then(|| Button::command("Retry", format!("/retry{ids}")));
        db.send(to, Message::plain(format!("{what} {explanation}{kept}")).and_buttons(retry)).map(drop)
    }

    fn log_entry(&self) -> String {
        let task = &self.task;
        let ending = match &self.end {
            End::Answered if self.answer.is_empty() => "nothing to say".into(),
            End::Answered => "answered".into(),
            End::Command(..) => "done".into(),
            End::Stopped => "stopped".into(),
            End::Failed(error) => format!("failed: {}", text::one_line(&format!("{error:#}"), 300)),
            End::Interrupted => "interrupted by a shutdown".into(),
        };
        let asked = text::one_line(&redact::text(&task.prompt), 80);
        let mut entry =
            format!("Turn {} in {}, for {} (\"{asked}\"): {ending}.", task.id, task.conversation, task.cause());
        if !self.record.tools.is_empty() {
            let tools: std::collections::BTreeSet<_> = self.record.tools.iter().map(String::as_str).collect();
            entry += &format!(" Tools: {}.", tools.into_iter().collect::<Vec<_>>().join(", "));
        }
        if let Some(receipt) = &self.receipt {
            entry += &format!(" Changed: {}.", receipt.lines.join("; "));
        }
        format!("{entry} Cost: {}.", self.record.usage)
    }
}
