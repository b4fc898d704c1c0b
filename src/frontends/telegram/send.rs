//! Empties the outbox: each chat in order, part by part, for as long as it takes.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use teloxide::payloads::{DeleteMessage, SendMessage};
use tokio_util::sync::CancellationToken;

use super::{
    address::{Address, external_id, message_id},
    api::Failure,
    citations,
    client::Client,
    payloads::{edit_payload, keyboard, text_payload},
    render::render,
    styled::{Part, units},
    upload::{Content, send_file},
};
use crate::{
    engine::{
        events::event::NewEvent,
        ids::{ExternalId, MessageId},
        log::{
            Body, LogEntry,
            conversation::{Channel, Chat},
            message::{Block, Message},
        },
        queue::turn::MAX_TRIES,
        store::{Db, Queue, lanes::Lanes, tries::tries_of},
    },
    features::reminders::{ScheduleId, change_progress},
    sys::{blocking, text},
};

const MAX_UNITS: usize = 4096;
/// A message with more of either goes as a file.
const MAX_TEXT_CHARS: usize = 50_000;
const MAX_PARTS: usize = 25;

pub async fn run(client: Arc<Client>) -> Result<()> {
    // It outlasts the shutdown's other steps, to send what they queue.
    let never = CancellationToken::new();
    let lanes = Lanes { queue: Queue::MESSAGES, busy: |db| db.chats_with_unsent(Channel::Telegram), set_aside };
    lanes.drain(&client.store, &never, |chat| serve_chat(client.clone(), chat)).await
}

fn set_aside(db: &Db, chat: &Chat, why: &str) -> Result<()> {
    let Some(to) = db.set_aside_unsent(chat, why)? else { return Ok(()) };
    db.send(&to, Message::plain("A message of mine could not be sent, and is set aside. `evie status` says why."))
        .map(drop)
}

async fn serve_chat(client: Arc<Client>, chat: Chat) -> Result<()> {
    let store = &client.store;
    loop {
        let own_chat = chat.clone();
        let Some(entry) = store.run(move |db| db.next_unsent(&own_chat)).await? else { return Ok(()) };
        let id = entry.id;
        let failure = match deliver(&client, &entry).await {
            Ok(last_part) => {
                let finish = move |db: &Db| {
                    db.mark_part_sent(id, last_part.as_ref())?;
                    db.finish_sending(id, None)
                };
                store.run_retrying(finish).await?;
                continue;
            }
            Err(error) => error.downcast::<Failure>()?,
        };
        match failure {
            Failure::MovedTo(new) if Chat::on_telegram(new) != chat => {
                let old = chat.clone();
                store.run_retrying(move |db| db.move_chat(&old, &Chat::on_telegram(new))).await?;
            }
            refusal if matches!(entry.body, Body::New(_)) => give_up(&client, entry, refusal.to_string()).await?,
            // That a button or a preview stays is not worth a report.
            _ => store.run_retrying(move |db| db.finish_sending(id, None)).await?,
        }
    }
}

async fn give_up(client: &Client, entry: LogEntry, refusal: String) -> Result<()> {
    let LogEntry { id, cause, .. } = entry;
    let chat = &entry.conversation.chat;
    tracing::error!("Telegram refused message {id} to chat {chat} for good: {refusal}");
    client.workspaces.log(Some(&entry.conversation), format!("Telegram refused a message to {chat}: {refusal}")).await;
    // Once an hour, because a route that tells the same chat of it is refused in turn.
    let key = Some(format!("refused/{chat}/{}", client.store.now().format("%F %H")));
    let event = NewEvent { key, ..NewEvent::failure("delivery", chat, &refusal) };
    let record = move |db: &Db| {
        db.finish_sending(id, Some(&refusal))?;
        let schedule = cause.as_ref().map(|cause| ScheduleId::behind(db, cause)).transpose()?.flatten();
        if let Some(schedule) = schedule {
            change_progress(db, schedule, |progress| progress.last_result = Some("refused by Telegram".into()))?;
        }
        db.publish(&event).map(drop)
    };
    client.store.run_retrying(record).await
}

/// Returns Telegram's id for the last part of a new message. The caller records that part, with the message's end.
async fn deliver(client: &Client, entry: &LogEntry) -> Result<Option<ExternalId>> {
    let to = Address::of(&entry.conversation)?;
    Ok(match &entry.body {
        Body::New(message @ Message { file: Some(file), .. }) => {
            let copy = Content::File(client.registry.owner().config.state_dir.join(&file.copy));
            external_id(&send_file(client, to, &file.name, copy, &message.text()).await?)
        }
        Body::New(message) => send_text(client, to, entry, message).await?,
        Body::CloseButtons { message, outcome } => close_buttons(client, to, *message, outcome).await.map(|()| None)?,
        Body::Delete(preview) => {
            let delete = DeleteMessage::new(to.chat, message_id(preview)?);
            client.call_retrying(to.chat, || client.api.call(&delete)).await.map(|_| None)?
        }
        Body::Incoming { .. } => None,
    })
}

/// `None` for a message that goes as a file: a very long one, or one whose rendering has kept bringing Evie down.
async fn parts(client: &Client, id: MessageId, message: &Message) -> Result<Option<Vec<Part>>> {
    if message.text().chars().count() > MAX_TEXT_CHARS {
        return Ok(None);
    }
    let store = client.store.unsynced();
    let (mut blocks, app) = (message.blocks.clone(), client.registry.owner().config.public_url().cloned());
    let render = move || {
        // A full disk must not hold a message back, so it then goes uncounted.
        let tries = &tries_of("message", id.0);
        if store.run_blocking(|db| db.count_try(tries)).is_ok_and(|before| before >= MAX_TRIES) {
            return None;
        }
        for block in &mut blocks {
            if let (Block::Markdown(text), Some(app)) = (block, &app) {
                *text = citations::link_notes(text, app);
            }
        }
        let parts = render(&blocks);
        let _ = store.run_blocking(|db| db.forget(tries));
        Some(parts).filter(|parts| parts.len() <= MAX_PARTS)
    };
    blocking::run(render).await
}

/// Carries the buttons of a message that went as a file.
fn file_notice() -> Part {
    Part { text: "The text for these buttons is in the file above.".into(), entities: Vec::new() }
}

async fn send_text(client: &Client, to: Address, entry: &LogEntry, message: &Message) -> Result<Option<ExternalId>> {
    let id = entry.id;
    let unsent = match parts(client, id, message).await? {
        Some(parts) => parts.into_iter().skip(entry.parts_sent).collect(),
        None => {
            let text = Content::Text(message.text());
            let sent =
                send_file(client, to, "reply.md", text, "This is too long for the chat, so here it is as a file.")
                    .await?;
            if !entry.buttons_live {
                return Ok(external_id(&sent));
            }
            vec![file_notice()]
        }
    };
    let mut parts = unsent.into_iter().peekable();
    while let Some(part) = parts.next() {
        let is_last = parts.peek().is_none();
        let mut payload = text_payload(to, part);
        payload.reply_markup = (is_last && entry.buttons_live).then(|| keyboard(id, message).into());
        let sent = external_id(&send_part(client, to, payload).await?);
        if is_last {
            return Ok(sent);
        }
        client.store.run_retrying(move |db| db.mark_part_sent(id, sent.as_ref())).await?;
    }
    Ok(None)
}

/// What Telegram will not take as it is goes without its styles, or outside a topic that is gone.
async fn send_part(client: &Client, to: Address, mut payload: SendMessage) -> Result<Value, Failure> {
    loop {
        match client.call_retrying(to.chat, || client.api.call(&payload)).await {
            Err(failure) if failure.is_topic_gone() && payload.message_thread_id.take().is_some() => {}
            Err(Failure::Refused { code: 400, .. }) if payload.entities.take().is_some() => {}
            result => return result,
        }
    }
}

/// Edits the message's last part, which takes its buttons away.
async fn close_buttons(client: &Client, to: Address, id: MessageId, outcome: &str) -> Result<()> {
    let (entry, last_part) =
        client.store.run_retrying(move |db| Ok((db.log_entry(id)?, db.last_sent_part(id)?))).await?;
    let (Some(Body::New(message)), Some(last_part)) = (entry.map(|entry| entry.body), last_part) else { return Ok(()) };
    let Some(mut part) = parts(client, id, &message).await?.unwrap_or(vec![file_notice()]).pop() else { return Ok(()) };
    let room = MAX_UNITS.saturating_sub(units(&part.text) + 3) / 2;
    part.text += &format!("\n\n{}", text::one_line(outcome, room));
    let edit = edit_payload(to, message_id(&last_part)?, part);
    Ok(client.call_retrying(to.chat, || client.api.call(&edit)).await.map(drop)?)
}
