//! The end of a turn. Finishing its tasks and queueing all that it has to say are one transaction.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    SessionManager, failed,
    limits::Limit,
    model_health,
    record::{End, Record},
    recovery,
    run::Turn,
};
use crate::{
    engine::{
        config::agent::Agent,
        failure::{self, Advice, ModelFailure},
        files::{
            handle::{Notes, NotesHandle},
            saving::SavedResult,
        },
        hooks::Shortfall,
        journal::{act::Act, receipt::Receipt},
        log::{
            Cause,
            message::{Block, Message},
            settings::Settings,
        },
        people::viewer::Viewer,
        queue::{
            Ending,
            task::{Origin, SessionUse, Task},
        },
        store::{Db, Store},
        trust::{Trust, provenance::Writer},
    },
    sys::{redact, safe_fs, text},
};

const PRINTED_CALL: &str = "The model wrote a tool call as text, so that call did nothing. Its server may need tool \
    calls switched on, or the model may be too small for them; `evie doctor` tries it.";
const NO_ANSWER: &str = "The model's answer was empty. If that keeps happening, try another model.";

/// All that the last transaction needs.
pub struct Outcome {
    pub viewer: Viewer,
    agent: Agent,
    pub task: Task,
    joined: Vec<Task>,
    record: Record,
    end: End,
    /// Empty where a job has nothing to say.
    answer: String,
    receipt: Option<Receipt>,
    pub is_captured: bool,
}

pub async fn finish(turn: Turn<'_>, end: End) -> Result<()> {
    // It stays registered to the end, so that /stop does not take it for a task that only waits.
    let Turn { sessions, registration, context, task, joined, mut record, .. } = turn;
    registration.turn.ended.cancel();
    model_health::report(&sessions.health, &context, &record, &end);
    let mut end = judge(end, &task, &record);
    if matches!(end, End::Answered) && task.origin.job().is_some() {
        end = judge_job(&sessions.store, &task, &mut record).await?;
    }
    if let End::Failed(error) = &end {
        tracing::error!("task {} ({} in {}) failed: {error:#}", task.id, task.cause(), task.conversation);
        if let Some(delay) = failed::delay_before_next_try(&task, error) {
            sessions.store.run_retrying(move |db| db.postpone(task.id, db.now + delay)).await?;
            let delay = humantime::format_duration(delay);
            let entry = format!("Turn {} found no model, and is tried again in {delay}.", task.id);
            sessions.workspaces.log(Some(&task.conversation), entry).await;
            return Ok(());
        }
    }
    // A job that ends with the silence marker sends nothing, whatever it said beside its tool calls.
    let answer = if record.is_silent() && !task.is_attended() { String::new() } else { record.said() };
    if record.is_cut_short {
        record.notices.push("The model stopped at its length limit. Ask me to go on.".into());
    }
    let mut outcome = Outcome {
        viewer: context.viewer.clone(),
        agent: context.agent,
        task,
        joined,
        record,
        end,
        answer,
        receipt: None,
        is_captured: false,
    };
    outcome.write_notes(sessions, &context.viewer).await;
    let entry = outcome.log_entry();
    let conversation = outcome.task.conversation.clone();
    sessions.store.run_retrying(move |db| outcome.commit(db)).await?;
    drop(registration);
    sessions.workspaces.log(Some(&conversation), entry).await;
    Ok(())
}

/// An answer counts as a failure if it is a tool call in text, or if a job has said nothing at all.
fn judge(end: End, task: &Task, record: &Record) -> End {
    let (Some(final_answer), End::Answered) = (&record.final_answer, &end) else { return end };
    if final_answer.has_printed_call {
        End::Failed(Advice(PRINTED_CALL.into()).into())
    } else if !task.is_attended() && !final_answer.wants_silence && record.said().is_empty() {
        End::Failed(Advice(NO_ANSWER.into()).into())
    } else {
        end
    }
}

/// What the model says of its work is not taken on trust.
async fn judge_job(store: &Store, task: &Task, record: &mut Record) -> Result<End> {
    let (task, is_silent) = (task.clone(), record.is_silent());
    let judge = move |db: &Db| {
        db.features.hooks().map(|hooks| hooks.judge_job(db, &task, is_silent)).collect::<Result<Vec<_>>>()
    };
    for shortfall in store.run_retrying(judge).await?.into_iter().flatten() {
        match shortfall {
            Shortfall::Notice(notice) => record.notices.push(notice),
            Shortfall::Failure(advice) => return Ok(End::Failed(advice.into())),
        }
    }
    Ok(End::Answered)
}

impl Outcome {
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        [&self.task].into_iter().chain(&self.joined)
    }

    /// The receipt, `save_to` and the inbox. None of them failing holds the reply back.
    async fn write_notes(&mut self, sessions: &SessionManager, viewer: &Viewer) {
        let notes = &sessions.workspaces.of(viewer);
        let has_used_tools = self.task.tools_began || !self.record.tools.is_empty();
        if has_used_tools && self.task.kind().answers_in_chat() {
            match sessions.journal.of(viewer).close_turn(self.task.id).await {
                Ok(receipt) => self.receipt = receipt,
                Err(error) => self.warn("I could not make the receipt", &error),
            }
        }
        match self.task.origin.clone() {
            Origin::Job(job) => {
                if let Some(path) = job.save_to {
                    self.save_answer(notes, path).await;
                }
            }
            // A guest's message must not be a way to write in the notes.
            Origin::Message { is_skill: false, .. } if self.task.trust > Trust::Untrusted => {
                if let Err(error) = self.update_inbox(notes).await {
                    tracing::error!("task {}: {error:#}", self.task.id);
                }
            }
            _ => {}
        }
    }

    async fn save_answer(&mut self, notes: &NotesHandle, path: PathBuf) {
        if !matches!(self.end, End::Answered) || self.answer.is_empty() {
            return;
        }
        let task = self.task.clone();
        let trust = notes.store().run(move |db| db.trust_of(&task)).await.unwrap_or(Trust::Outside);
        let result = SavedResult {
            writer: Writer::of_model(trust),
            to: self.task.conversation.clone(),
            call: format!("answer/{}", self.task.id),
            path,
            source: self.task.cause(),
            front_matter: Default::default(),
            text: self.answer.clone(),
            hops: self.task.origin.hops() + 1,
        };
        if let Err(error) = notes.run(move |notes| notes.save_result(&result)).await {
            self.warn("I could not save this as a note", &error);
        }
    }

    /// A message that has failed is kept in the inbox note, until a retry answers it.
    async fn update_inbox(&mut self, notes: &NotesHandle) -> Result<()> {
        let is_in_inbox = |task: &&Task| matches!(task.origin, Origin::Message { is_in_inbox: true, .. });
        let earlier: Vec<_> = self.tasks().filter(is_in_inbox).map(|task| task.prompt.clone()).collect();
        let has_failed = matches!(&self.end, End::Failed(error) if !error.is::<Limit>());
        // After a failure too, so that the note has each message once.
        if !earlier.is_empty() && (has_failed || matches!(self.end, End::Answered)) {
            let (agent, act) = (self.agent.clone(), self.act("Took a message that was asked again out of the inbox"));
            notes.run(move |notes| earlier.iter().try_for_each(|text| notes.uncapture(&act, &agent, text))).await?;
        }
        if has_failed {
            let texts: Vec<_> = self.tasks().map(|task| (format!("failed/{}", task.id), task.prompt.clone())).collect();
            let (agent, act) = (self.agent.clone(), self.act("Kept a message that failed in the inbox"));
            let keep = move |notes: Notes| {
                // Then only the chat has it, with its Retry button.
                if is_published(notes.viewer, &agent)? {
                    return Ok(false);
                }
                for (call, text) in texts {
                    notes.capture(&act, call, &agent, &text)?;
                }
                Ok(true)
            };
            self.is_captured = notes.run(keep).await?;
        }
        Ok(())
    }

    fn act(&self, cause: &str) -> Act {
        // A message can quote the model, or a stranger.
        let writer = Writer::of_model(self.task.trust);
        Act { author: Some(self.task.person.clone()), writer, ..Act::unasked(&self.task.conversation, cause) }
    }

    fn warn(&mut self, what: &str, error: &anyhow::Error) {
        tracing::error!("task {}: {error:#}", self.task.id);
        self.record.notices.push(format!("{what}. {}", self.explain(error)));
    }

    pub fn explain(&self, error: &anyhow::Error) -> String {
        failure::explain(self.viewer.expose_errors, error, &format!("task {}", self.task.id))
    }

    fn commit(&self, db: &Db) -> Result<()> {
        self.update_session(db)?;
        self.end_and_say(db)?;
        // Last, so that the reply never waits for it.
        if self.task.kind().answers_in_chat() { db.delete_preview(&self.task.conversation) } else { Ok(()) }
    }

    fn end_and_say(&self, db: &Db) -> Result<()> {
        let task = &self.task;
        let to = &self.task.conversation;
        let ending = match &self.end {
            End::Answered => Ending::Done(self.answer.clone()),
            End::Replied(text) => Ending::Done(text.clone()),
            End::Stopped => Ending::Stopped,
            End::Failed(error) => Ending::Failed(format!("{error:#}")),
            End::Interrupted => {
                if self.record.was_counted {
                    self.tasks().try_for_each(|task| db.refund_try(task.id))?;
                }
                return Ok(());
            }
        };
        self.tasks().try_for_each(|task| db.end_turn(task.id, &ending).map(drop))?;
        if !task.kind().answers_in_chat() {
            return Ok(());
        }
        let trust = db.lower_trust(task, Trust::Own)?;
        if let End::Replied(text) = &self.end {
            db.send_for(Cause::Answer(task.id), to, Message::plain(text).with_trust(trust))?;
        } else {
            self.say_answer(db, trust)?;
        }
        if let End::Failed(error) = &self.end {
            self.report_failure(db, error, trust)?;
        }
        let notices = self.record.notices.iter().map(Message::plain);
        notices
            .chain(self.receipt.as_ref().map(Receipt::message))
            .try_for_each(|message| db.send(to, message.with_trust(trust)).map(drop))
    }

    /// What the turn has shown about the conversation's session.
    fn update_session(&self, db: &Db) -> Result<()> {
        let task = &self.task;
        let record = &self.record;
        if !task.shares_session() {
            return Ok(());
        }
        let failure = if let End::Failed(error) = &self.end { ModelFailure::of(error) } else { None };
        // The pending context may be what the server refused.
        let is_refused = failure.is_some_and(|failure| failure.may_be_content() && !failure.is_outage());
        if let Some(through) = record.context_through
            && (matches!(self.end, End::Answered) || is_refused)
        {
            db.clear_context(&task.conversation, through)?;
        }
        let change = |settings: &mut Settings| {
            settings.context_tokens = record.context_tokens.unwrap_or(settings.context_tokens);
            settings.begins_in_reasoning = record.began_in_reasoning.unwrap_or(settings.begins_in_reasoning);
            if let Some(model) = &record.model {
                settings.last_model = Some(model.name.clone());
                settings.context_window = model.context_window;
                settings.was_refused = failure.is_some_and(recovery::is_refusal);
            }
        };
        db.change_settings(&task.conversation, change).map(drop)
    }

    /// Says once that a fallback has taken over, and once that the usual model is back.
    fn model_notice(&self, db: &Db) -> Result<Option<String>> {
        let to = &self.task.conversation;
        let fallback = self.record.fallback.as_ref();
        let name = fallback.map(|fallback| fallback.model.clone());
        // That a job's own model works says nothing of the chat's.
        let overrides = self.task.origin.overrides();
        let has_own_model = overrides.model.is_some() || overrides.agent.is_some();
        if db.settings(to)?.fallback == name || (has_own_model && name.is_none()) {
            return Ok(None);
        }
        db.change_settings(to, |settings| settings.fallback = name)?;
        Ok(Some(match fallback {
            Some(it) => format!("{}, so {} answers until the usual model is back.", it.cause, it.model),
            None => "The usual model is back.".into(),
        }))
    }

    /// Also after a failure or a stop, all that the model has said arrives.
    fn say_answer(&self, db: &Db, trust: Trust) -> Result<()> {
        let task = &self.task;
        let to = &self.task.conversation;
        let is_answered = matches!(self.end, End::Answered);
        for asked in self.tasks().filter(|task| is_answered && task.is_message()) {
            db.record_said(to, "user", &asked.prompt, asked.trust)?;
        }
        if !self.answer.is_empty() {
            let mut message = Message::markdown(&self.answer).with_trust(trust);
            if let Some(heading) = task.origin.job().and_then(|job| job.heading.as_ref()) {
                message.blocks.insert(0, Block::Plain(heading.clone()));
            }
            if let Origin::Background { agent, .. } = &task.origin {
                message
                    .blocks
                    .insert(0, Block::Plain(format!("From {agent}, on \"{}\":", text::one_line(&task.prompt, 60))));
            }
            if is_answered {
                message.blocks.extend(self.model_notice(db)?.map(Block::Plain));
            }
            db.send_for(Cause::Answer(task.id), to, message)?;
            db.record_said(to, "assistant", &self.answer, trust)?;
            self.tell_session(db, trust)?;
        } else if is_answered && task.is_attended() && self.receipt.is_none() {
            let text = if self.record.is_silent() {
                "👍"
            } else {
                "The model finished without an answer. /retry asks again."
            };
            db.send_for(Cause::Answer(task.id), to, Message::plain(text))?;
        }
        if is_answered && task.origin.job().is_some() {
            let result = if self.answer.is_empty() { "nothing to say" } else { "answered" };
            self.viewer.hooks().try_for_each(|hooks| hooks.job_succeeded(db, task, result))?;
        }
        Ok(())
    }

    /// The conversation's own session learns what was said outside it.
    fn tell_session(&self, db: &Db, trust: Trust) -> Result<()> {
        let task = &self.task;
        let news = if task.session_use() == SessionUse::Copy {
            format!("Meanwhile the user wrote: {}\nYou answered: {}", text::clip(&task.prompt, 1500), self.answer)
        } else if !task.shares_session() && !task.is_message() {
            format!("For {}, the user was sent this: {}", task.cause(), self.answer)
        } else {
            return Ok(());
        };
        db.add_context(&task.conversation, &news, trust)
    }

    fn log_entry(&self) -> String {
        let task = &self.task;
        let ending = match &self.end {
            End::Answered if self.answer.is_empty() => "nothing to say".into(),
            End::Answered => "answered".into(),
            End::Replied(_) => "done".into(),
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

/// Whether a message that Evie put in this agent's workspace could leave the machine against the owner's will.
fn is_published(viewer: &Viewer, agent: &Agent) -> Result<bool> {
    for folder in &viewer.config.published_folders {
        if safe_fs::real_path(&agent.workspace)?.starts_with(safe_fs::real_path(folder)?) {
            return Ok(true);
        }
    }
    Ok(agent.repo.is_some())
}
