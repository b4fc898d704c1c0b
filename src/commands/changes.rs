//! `/undo`, `/diff` and `/changes`.

use std::sync::Arc;

use anyhow::Result;

use super::{Input, Step};
use crate::{
    app::App,
    ids::TaskId,
    message::{Action, Button, Message},
    notes::{Notes, undo::Undone},
    redact, text, timing,
};

const MAX_LISTED: usize = 8;
const NO_CHANGES: &str = "I have changed no notes in this conversation.";

pub async fn undo(app: &Arc<App>, task: TaskId, confirmed: bool) -> Result<Undone> {
    let undone = app.notes(move |notes| notes.undo(task, confirmed)).await?;
    app.log(format!("Undo: {}", undone.message.text())).await;
    Ok(undone)
}

/// The turn that `argument` names, or the last one before the command arrived, so that a command
/// that a crash makes Evie handle twice means the same turn.
async fn turn(app: &App, input: &Input, argument: &str) -> Result<Option<TaskId>> {
    let Input { conversation, arrived } = input.clone();
    if argument.is_empty() {
        let turns = app.store.run(move |db| db.changing_turns(Some(&conversation), MAX_LISTED)).await?;
        return Ok(turns.into_iter().find(|(_, time)| *time <= arrived).map(|(task, _)| task));
    }
    let Ok(task) = argument.trim_start_matches('#').parse().map(TaskId) else { return Ok(None) };
    let its = app.store.run(move |db| db.conversation_of_changes(task)).await?;
    Ok(its.is_some_and(|its| its == conversation || conversation.is_terminal()).then_some(task))
}

fn no_such_turn(input: &Input, argument: &str) -> Step {
    match argument {
        "" => input.say(NO_CHANGES),
        _ => input.say("No turn with that number changed notes here. /changes lists those that did."),
    }
}

pub async fn undo_typed(app: &Arc<App>, input: &Input, argument: &str) -> Result<Step> {
    let conversation = input.conversation.clone();
    if argument.is_empty() && app.store.run(move |db| db.is_busy_for_user(&conversation)).await? {
        return Ok(input.say("I am still working on your last message, so I undid nothing. Wait or /stop, then /undo."));
    }
    let Some(task) = turn(app, input, argument).await? else { return Ok(no_such_turn(input, argument)) };
    Ok(input.reply(undo(app, task, false).await?.message))
}

pub async fn diff(app: &Arc<App>, input: &Input, argument: &str) -> Result<Step> {
    let Some(task) = turn(app, input, argument).await? else { return Ok(no_such_turn(input, argument)) };
    let diff = app.notes(move |notes| notes.diff(task)).await?;
    Ok(input.reply(Message::plain(format!("Turn {task}:")).and_code("diff", diff)))
}

pub async fn list(app: &Arc<App>, input: &Input) -> Result<Step> {
    let conversation = Some(input.conversation.clone()).filter(|conversation| !conversation.is_terminal());
    let list = move |notes: Notes| {
        let mut message = Message::default();
        for (id, time) in notes.store.run_blocking(|db| db.changing_turns(conversation.as_ref(), MAX_LISTED))? {
            let Some(receipt) = notes.receipt(id)? else { continue };
            let (task, changes) = notes.store.run_blocking(|db| Ok((db.task(id)?, db.changes(id)?)))?;
            let asked =
                task.map(|task| format!(": {}", text::one_line(&redact::text(&task.prompt), 40))).unwrap_or_default();
            let undone = if changes.iter().any(|change| change.undone_by.is_some()) { " (undone)" } else { "" };
            let heading = format!("Turn {id}, {}{undone}{asked}", timing::local(time, notes.config.zone));
            let undo = Button::new(format!("Undo {id}"), Action::Undo { task: id, confirmed: false });
            message = message.and_plain(format!("{heading}\n{}", receipt.lines.join("\n")));
            message = message.and_buttons([Button::command(format!("Diff {id}"), format!("/diff {id}")), undo]);
        }
        Ok(if message.blocks.is_empty() { Message::plain(NO_CHANGES) } else { message })
    };
    Ok(input.reply(app.notes(list).await?))
}
