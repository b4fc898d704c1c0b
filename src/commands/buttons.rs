//! Presses. What a button does is stored with its message, so it needs no model and outlives a restart.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use super::{Input, Step};
use crate::{
    app::App,
    ids::{ChatId, MessageId},
    message::{Action, Block, Message},
    schedule::{Asked, Kind},
    scheduler::{self, asking},
    store::{Body, Db, Progress},
    timing::{self, Time, Timing},
};

/// `None` if the button is no longer live. `chat` is where the press came from, if from Telegram.
pub async fn press(
    app: &Arc<App>,
    id: MessageId,
    button: usize,
    chat: Option<ChatId>,
    arrived: Time,
) -> Result<Option<Step>> {
    let found = app.store.run(move |db| db.outgoing(id)).await?;
    let found = found.filter(|sent| sent.buttons_live && chat.is_none_or(|chat| chat == sent.conversation.chat_id()));
    let Some((Body::New(message), conversation)) = found.map(|sent| (sent.body, sent.conversation)) else {
        return Ok(None);
    };
    let Some(action) = message.all_buttons().nth(button).map(|button| button.action.clone()) else { return Ok(None) };
    let input = Input { conversation, arrived };
    let config = app.config();
    let to = input.conversation.clone();
    Ok(Some(match action {
        Action::Answer { value, outcome } => Box::new(move |db| db.answer(id, &value, &outcome).map(|_| None)),
        Action::Done => Box::new(move |db| db.settle(id, "✅ Done").map(|_| None)),
        Action::Command(command) if command.starts_with("/retry") => {
            let retry = super::typed(app, &input, &command).await;
            Box::new(move |db| if db.settle(id, "Retrying.")? { retry(db) } else { Ok(None) })
        }
        Action::Command(command) => super::typed(app, &input, &command).await,
        Action::Undo { task, confirmed } => match super::undo(app, task, confirmed).await {
            Ok(undone) => input.reply(undone.message),
            Err(error) => input.report(app, "Undo failed", &error),
        },
        Action::ApproveMemory { agent, digest } => approve_memory(app, &input, agent, digest).await,
        Action::Snooze { minutes } => Box::new(move |db: &Db| {
            let until = db.now + Duration::from_secs(u64::from(minutes) * 60);
            if db.settle(id, &format!("💤 Snoozed until {}", timing::local(until, config.zone)))? {
                let text = message.blocks.first().map(Block::text).unwrap_or_default().into();
                let outside = db.settings(&to)?.marked;
                let asked = Asked { timing: Timing::At(until), zone: None, kind: Kind::Message, text, outside };
                let progress = Progress { cursor: db.now, ..Progress::default() };
                db.add_schedule(&format!("snooze-{id}"), Some((&to, &asked)), &progress)?;
            }
            Ok(None)
        }),
        Action::Schedule(schedule, action) => input.reply_with(move |db, _| {
            let entry = scheduler::entries(db, &config)?.into_iter().find(|entry| entry.id == schedule);
            let done = entry.map(|entry| asking::act(db, &config, &entry, action)).transpose()?;
            Ok(Message::plain(done.unwrap_or("That schedule is gone. /schedules lists the others.".into())))
        }),
    }))
}

async fn approve_memory(app: &Arc<App>, input: &Input, agent: String, digest: String) -> Step {
    match app.notes(move |notes| notes.approve_memory(&agent, &digest)).await {
        Ok(None) => {
            app.log("The user approved changed instruction files.".into()).await;
            input.say("Approved. The instruction files are loaded as they are now, from the next /new on.")
        }
        Ok(Some(pending)) => {
            let text = "More has changed since that message, so I approved nothing. /changes shows what.";
            input.reply(Message::plain(text).and_plain(pending.warning()).and_buttons([pending.button()]))
        }
        Err(error) => input.report(app, "The approval failed", &error),
    }
}
