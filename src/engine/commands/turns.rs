//! `/new`, `/stop`, `/retry` and `/plan`.

use anyhow::Result;

use super::{Commit, Input, table::Invocation};
use crate::{
    engine::{
        ids::TurnId,
        log::message::Message,
        people::person::Person,
        queue::{
            Ending,
            command::SessionCommand,
            task::{NewTask, Origin, Task},
            turn::{State, TurnKind},
        },
        store::Db,
    },
    sys::text,
};

const MAX_RETRIED: usize = 100;

pub async fn new(Invocation { input, arguments, .. }: Invocation<'_>) -> Result<Commit> {
    let start = input.queue(SessionCommand::New);
    if arguments.is_empty() {
        return Ok(start);
    }
    let first = input.task(arguments);
    Ok(Box::new(move |db| {
        start(db)?;
        db.enqueue(&first).map(Some)
    }))
}

/// Ends the running turn at once, and drops the messages that wait behind it.
pub async fn stop(Invocation { sender, input, .. }: Invocation<'_>) -> Result<Commit> {
    let asker = input.clone();
    let stoppable = move |db: &Db| {
        let mut open = Vec::new();
        for turn in db.open_turns()? {
            let person = db.task(turn.id)?.map_or(Person::Owner, |task| task.person);
            let is_here = turn.conversation == asker.conversation && turn.kind != TurnKind::Call;
            open.extend((is_here && asker.may_act_for(&person)).then_some(turn));
        }
        Ok(open)
    };
    let open = sender.store.run(stoppable).await?;
    let stopped = sender.turns.stop(|id| open.iter().any(|turn| turn.id == id));
    Ok(input.reply_with(move |db, _| {
        let mut dropped = 0;
        for turn in open
            .iter()
            .filter(|turn| matches!(turn.kind, TurnKind::Message | TurnKind::Background) && !stopped.contains(&turn.id))
        {
            dropped += usize::from(db.end_turn(turn.id, &Ending::Stopped)?);
        }
        Ok(Message::plain(match (stopped.len(), dropped) {
            (0, 0) => "Nothing is running.".into(),
            (_, 0) | (0, 1) => "Stopped.".into(),
            _ => format!("Stopped, and dropped {} that waited.", text::count(dropped, "message")),
        }))
    }))
}

pub async fn retry(Invocation { input, arguments, .. }: Invocation<'_>) -> Result<Commit> {
    let ids = arguments.split_whitespace().filter_map(|id| id.parse().ok()).map(TurnId);
    Ok(ask_again(input, ids.take(MAX_RETRIED).collect()))
}

/// Queues these tasks again or, without any, the last message.
pub fn ask_again(input: &Input, ids: Vec<TurnId>) -> Commit {
    let conversation = input.conversation.clone();
    Box::new(move |db| {
        let mut tasks = ids.iter().filter_map(|id| db.task(*id).transpose()).collect::<Result<Vec<_>>>()?;
        if ids.is_empty() {
            tasks.extend(db.last_message(&conversation)?);
        }
        tasks.retain(|task| {
            task.conversation == conversation && task.kind().answers_in_chat() && task.state.is_finished()
        });
        if tasks.is_empty() {
            db.send(&conversation, Message::plain("There is no finished message to ask again."))?;
        }
        let mut queued = None;
        for task in tasks {
            queued = Some(repeat(db, task)?);
        }
        Ok(queued)
    })
}

fn repeat(db: &Db, task: Task) -> Result<TurnId> {
    let Task { id, conversation, person, mut origin, prompt, words, trust, repeats, state, tools_began, .. } = task;
    let is_unanswered = state != State::Done;
    match &mut origin {
        Origin::Message { is_in_inbox, .. } => *is_in_inbox = state == State::Failed || (*is_in_inbox && is_unanswered),
        Origin::Job(job) => job.by_hand = true,
        _ => {}
    }
    let repeats = is_unanswered.then_some(repeats.unwrap_or(id));
    let again = db.enqueue(&NewTask { conversation, person, origin, prompt, words, trust, repeats })?;
    if tools_began && is_unanswered {
        db.mark_tools_began(again)?;
    }
    Ok(again)
}

/// Switching on is immediate. Switching off must not overtake what was asked in plan mode.
pub async fn plan(Invocation { input, arguments, .. }: Invocation<'_>) -> Result<Commit> {
    let wanted = match arguments.to_lowercase().as_str() {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    };
    let to = input.conversation.clone();
    Ok(Box::new(move |db| {
        if db.settings(&to)?.plan {
            return db.enqueue_command(&to, &SessionCommand::Plan(wanted)).map(Some);
        }
        let settings = db.change_settings(&to, |settings| settings.plan = wanted.unwrap_or(true))?;
        db.send(&to, Message::plain(settings.plan_notice())).map(|_| None)
    }))
}
