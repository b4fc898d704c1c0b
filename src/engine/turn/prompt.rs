//! What the model reads for a task.

use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;
use chrono_tz::Tz;

use super::{answer::SILENCE, context::TurnContext};
use crate::{
    engine::{
        backend::{
            Model,
            launch::{Image, Prompt},
        },
        config::agent::Agent,
        events::shared_state,
        log::{message::Message, pending_context::ContextItem},
        people::viewer::Viewer,
        policy::paths,
        queue::task::{SessionUse, Task},
        store::{Db, Store},
        trust::Trust,
    },
    sys::{
        blocking, media, safe_fs, text,
        timing::{self, Time},
    },
};

/// pi scales a picture down to what its model takes.
const MAX_IMAGE_BYTES: u64 = 50_000_000;

/// The items after `told` that go with `task`. The task and the conversation take on their trust.
pub fn pending_context(db: &Db, task: &Task, told: Option<i64>) -> Result<Vec<ContextItem>> {
    let mut items = if task.reads_session() { db.pending_context(&task.conversation)? } else { Vec::new() };
    items.retain(|item| Some(item.id) > told);
    db.lower_trust(task, items.iter().map(|item| item.trust).fold(task.trust, Trust::min))?;
    Ok(items)
}

pub async fn build(
    store: &Store,
    context: &TurnContext,
    model: &Model,
    task: &Task,
    items: Vec<ContextItem>,
    plan: bool,
) -> Result<Prompt> {
    let viewer = &context.viewer;
    let most = viewer.config.pi.max_context_tokens.into();
    let items = fitting(items, if model.context_window > 0 { model.context_window.min(most) } else { most });
    let files = task.origin.pictures().to_vec();
    let images = match model.takes_images && !files.is_empty() {
        true => {
            let context = context.clone();
            blocking::run(move || images(&context.viewer, &context.agent, &files)).await?
        }
        false => Vec::new(),
    };
    let mut preface = preface(task, &items, plan, store.now(), viewer.zone);
    if images.len() < task.origin.pictures().len() {
        let why = match model.takes_images {
            true => "it is gone, damaged, over 50 MB, or outside the notes and sandbox.read",
            false => "the model takes no images",
        };
        tracing::warn!("task {}: the picture of {} is left out: {why}", task.id, task.cause());
        let whose = if task.is_message() { "user's" } else { "event's" };
        preface += &format!("[You cannot see the {whose} picture: {why}.]\n");
        if task.is_message() {
            let advice = match model.takes_images {
                true => "Send a smaller one, as JPEG or PNG.",
                false => "Choose another with /model, or set EVIE_IMAGES to true if this one does.",
            };
            let (to, notice) = (task.conversation.clone(), format!("I cannot look at your picture: {why}. {advice}"));
            store.run(move |db| db.send(&to, Message::plain(notice))).await?;
        }
    }
    if task.trust > Trust::Untrusted && !context.agent.events.show.is_empty() {
        let (keys, task, works_unseen) =
            (context.agent.events.show.clone(), task.clone(), context.abilities().works_unseen);
        let show = move |db: &Db| {
            let shown = shared_state::read(db, &keys)?;
            // It has changed since the user was asked about it.
            if works_unseen && shown.trust < db.trust_of(&task)? {
                return Ok("left out".into());
            }
            db.lower_trust(&task, shown.trust).map(|_| shown.text)
        };
        preface += &format!("[Shared state: {}]\n", store.run_retrying(show).await?);
    }
    Ok(Prompt {
        request: task.repeats.unwrap_or(task.id),
        preface,
        text: task.prompt.clone(),
        is_skill: task.is_skill(),
        images,
    })
}

/// As many of the newest items as a context of `tokens` has room for beside all else.
fn fitting(mut items: Vec<ContextItem>, tokens: i64) -> Vec<ContextItem> {
    let mut room = usize::try_from(tokens / 2).unwrap_or_default();
    for item in items.iter_mut().rev() {
        item.text = if room == 0 { String::new() } else { text::clip(&item.text, room) };
        room = room.saturating_sub(item.text.len());
    }
    items.retain(|item| !item.text.is_empty());
    items
}

/// What stands before the prompt.
///
/// The time comes first, which also keeps the agent from taking anybody's leading `/` for a command. It is
/// here and not in the system prompt, so that providers can cache that.
fn preface(task: &Task, items: &[ContextItem], plan: bool, now: Time, zone: Tz) -> String {
    let mut notes = vec![format!("{} {zone}", timing::local(now, zone))];
    if task.is_message() && now - task.created > TimeDelta::minutes(2) {
        notes.push(format!("This was written {}.", timing::local(task.created, zone)));
    }
    notes.extend(items.iter().map(|item| item.text.clone()));
    if task.origin.job().is_some_and(|job| job.asked_in.is_none()) {
        notes.push(format!(
            "From {}. Your answer goes to the user. If there is nothing to say, answer only {SILENCE}.",
            task.cause()
        ));
    }
    notes.extend(task.origin.job().and_then(|job| job.heading.clone()));
    if task.session_use() == SessionUse::Copy {
        notes.push("A job of yours is paused until the user presses Approve or Deny. Leave its work to it.".into());
    }
    if plan {
        notes.push("Plan mode, for this message: you can read but change nothing.".into());
    }
    if task.tools_began {
        let warning = "You were interrupted while working on the message below, after your tools had begun. \
                       Check what is already done and do not repeat it; then finish and answer.";
        notes.push(warning.into());
    }
    notes.iter().map(|note| format!("[{note}]\n")).collect()
}

/// Reads files, so call it off the async threads. One that is gone is left out: the prompt names it.
fn images(viewer: &Viewer, agent: &Agent, files: &[PathBuf]) -> Vec<Image> {
    let paths = paths::of(viewer, agent);
    let load = |path| {
        let real = safe_fs::real_path(&agent.workspace.join(path)).ok().filter(|real| paths.may_read(real))?;
        let bytes = safe_fs::read(&real, MAX_IMAGE_BYTES).ok()?;
        Some(Image { mime: media::image_type(&bytes)?, bytes })
    };
    files.iter().filter_map(load).collect()
}
