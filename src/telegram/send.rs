//! Empties the outbox: each chat in order, part by part, for as long as it takes.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use teloxide::{
    payloads::{DeleteMessage, SendMessage},
    types,
};
use tokio_util::sync::CancellationToken;

use super::{
    client::{Client, Failure},
    payloads::{edit_payload, keyboard, message_id, text_payload},
    render::render,
    styled::units,
    upload::send_file,
};
use crate::{
    event::NewEvent,
    ids::{ChatId, Conversation, MessageId},
    lanes,
    message::Message,
    store::{Body, Cause, Db, Outgoing, Queue},
    text,
};

const MAX_UNITS: usize = 4096;

pub async fn run(client: Arc<Client>) -> Result<()> {
    // It outlasts the shutdown's other steps, to send what they queue.
    let never = CancellationToken::new();
    lanes::drain(
        &client.app.store,
        Queue::Outbox,
        &never,
        |db| db.outbox_chats(),
        |chat| serve_chat(client.clone(), chat),
    )
    .await
}

async fn serve_chat(client: Arc<Client>, chat: ChatId) -> Result<()> {
    let store = &client.app.store;
    while let Some(outgoing) = store.run(move |db| db.next_outgoing(chat)).await? {
        let id = outgoing.id;
        match deliver(&client, &outgoing).await {
            Ok(telegram_id) => {
                let finish = move |db: &Db| {
                    db.mark_part_sent(id, telegram_id)?;
                    db.finish_outgoing(id, None)
                };
                store.insist(finish).await;
            }
            Err(Failure::MovedTo(new)) if new != chat => store.insist(move |db| db.move_chat(chat, new)).await,
            // That a button stays, or a preview, is not worth a report.
            Err(_) if !matches!(outgoing.body, Body::New(_)) => {
                store.insist(move |db| db.finish_outgoing(id, None)).await
            }
            Err(refusal) => give_up(&client, outgoing, refusal.to_string()).await,
        }
    }
    Ok(())
}

async fn give_up(client: &Client, outgoing: Outgoing, refusal: String) {
    let Outgoing { id, cause, .. } = outgoing;
    let chat = outgoing.conversation.chat_id();
    tracing::error!("Telegram refused message {id} to chat {chat} for good: {refusal}");
    client.app.log(format!("Telegram refused a message to {chat}: {refusal}")).await;
    // Once an hour, because a route that tells the same chat of it is refused in turn.
    let key = Some(format!("refused/{chat}/{}", chrono::Utc::now().format("%F %H")));
    let event = NewEvent { key, ..NewEvent::failure("delivery", chat, &refusal) };
    let record = move |db: &Db| {
        db.finish_outgoing(id, Some(&refusal))?;
        if let Some(Cause::Schedule(schedule)) = cause {
            db.change_progress(schedule, |progress| progress.last_result = Some("refused by Telegram".into()))?;
        }
        db.publish(&event)
    };
    client.app.store.insist(record).await;
}

/// Returns Telegram's id for the last part of a new message. The caller records that part, with the message's end.
async fn deliver(client: &Client, outgoing: &Outgoing) -> Result<Option<i32>, Failure> {
    let to = &outgoing.conversation;
    match &outgoing.body {
        Body::New(message @ Message { file: Some(file), .. }) => {
            send_file(client, to, file, &message.text()).await.map(|sent| message_id(&sent))
        }
        Body::New(message) => send_text(client, outgoing, message).await,
        Body::Settle { message, outcome } => settle(client, *message, outcome).await.map(|()| None),
        Body::Delete { telegram_id } => {
            let delete = DeleteMessage::new(to.chat_id(), types::MessageId(*telegram_id));
            client.persist(to.chat_id(), || client.call(&delete)).await.map(|_| None)
        }
    }
}

async fn send_text(client: &Client, outgoing: &Outgoing, message: &Message) -> Result<Option<i32>, Failure> {
    let Outgoing { id, conversation: ref to, .. } = *outgoing;
    let mut parts = render(&message.blocks).into_iter().skip(outgoing.parts_sent).peekable();
    while let Some(part) = parts.next() {
        let is_last = parts.peek().is_none();
        let mut payload = text_payload(to, part);
        payload.reply_markup = (is_last && outgoing.buttons_live).then(|| keyboard(id, message).into());
        let telegram_id = message_id(&send_part(client, to, payload).await?);
        if is_last {
            return Ok(telegram_id);
        }
        client.app.store.insist(move |db| db.mark_part_sent(id, telegram_id)).await;
    }
    Ok(None)
}

/// What Telegram will not take as it is goes without its styles, or outside a topic that is gone.
async fn send_part(client: &Client, to: &Conversation, mut payload: SendMessage) -> Result<Value, Failure> {
    loop {
        match client.persist(to.chat_id(), || client.call(&payload)).await {
            Err(failure) if failure.is_topic_gone() && payload.message_thread_id.take().is_some() => {}
            Err(Failure::Refused { code: 400, .. }) if payload.entities.take().is_some() => {}
            result => return result,
        }
    }
}

async fn settle(client: &Client, id: MessageId, outcome: &str) -> Result<(), Failure> {
    let sent = client.app.store.insist(move |db| db.outgoing(id)).await;
    let Some(Outgoing { body: Body::New(message), telegram_id: Some(telegram_id), conversation, .. }) = sent else {
        return Ok(());
    };
    let Some(mut part) = render(&message.blocks).pop() else { return Ok(()) };
    let room = MAX_UNITS.saturating_sub(units(&part.text) + 3) / 2;
    part.text += &format!("\n\n{}", text::one_line(outcome, room));
    let edit = edit_payload(&conversation, telegram_id, part);
    client.persist(conversation.chat_id(), || client.call(&edit)).await.map(drop)
}
