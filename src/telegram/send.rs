//! Empties the outbox: each chat in order, part by part, for as long as it takes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use reqwest::multipart::{self, Form};
use serde_json::Value;
use teloxide::{
    payloads::{DeleteMessage, EditMessageText, SendMessage},
    types::{self, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, ThreadId},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::{Client, Failure},
    render::render,
    styled::{Part, units},
};
use crate::{
    event::NewEvent,
    ids::{ChatId, Conversation, MessageId},
    lanes,
    message::{Attachment, Message},
    store::{Body, Outgoing, Queue},
    text,
    timing::Backoff,
};

const MAX_PAUSE: Duration = Duration::from_secs(10);
const MAX_PHOTO_BYTES: u64 = 10_000_000;
const MAX_UNITS: usize = 4096;

const NO_LINK_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub async fn run(client: Arc<Client>) -> Result<()> {
    // It outlasts the shutdown's other steps, to send what they queue.
    let never = CancellationToken::new();
    lanes::drain(&client.app.store, Queue::Outbox, &never, |db| db.outbox_chats(), |chat| empty(client.clone(), chat))
        .await
}

async fn empty(client: Arc<Client>, chat: ChatId) -> Result<()> {
    let store = &client.app.store;
    while let Some(outgoing) = store.run(move |db| db.next_outgoing(chat)).await? {
        let id = outgoing.id;
        match deliver(&client, &outgoing).await {
            Ok(sent) => {
                let finish = move |db: &crate::store::Db| {
                    sent.map_or(Ok(()), |sent| db.mark_part_sent(id, sent))?;
                    db.finish_outgoing(id, None)
                };
                store.insist(finish).await;
            }
            Err(Failure::MovedTo(new)) if new != chat => store.insist(move |db| db.move_chat(chat, new)).await,
            // That a button stays, or a preview, is not worth a report.
            Err(_) if !matches!(outgoing.body, Body::New(_)) => {
                store.insist(move |db| db.finish_outgoing(id, None)).await
            }
            Err(refusal) => {
                let refusal = refusal.to_string();
                tracing::error!("Telegram refused message {id} to chat {chat} for good: {refusal}");
                client.app.log(format!("Telegram refused a message to {chat}: {refusal}")).await;
                // Once an hour, because a route that tells the same chat of it is refused in turn.
                let key = Some(format!("refused/{chat}/{}", chrono::Utc::now().format("%F %H")));
                let event = NewEvent { key, ..NewEvent::failure("delivery", chat, &refusal) };
                store.insist(move |db| db.finish_outgoing(id, Some(&refusal)).and(db.publish(&event))).await;
            }
        }
    }
    Ok(())
}

/// Returns Telegram's id for the last part, which is recorded together with the end of the message.
async fn deliver(client: &Client, outgoing: &Outgoing) -> Result<Option<Option<i32>>, Failure> {
    let (to, id) = (&outgoing.conversation, outgoing.id);
    let message = match &outgoing.body {
        Body::New(message) => message,
        Body::Settle { message, outcome } => return settle(client, *message, outcome).await.map(|()| None),
        Body::Delete { telegram_id } => {
            let delete = DeleteMessage::new(to.chat_id(), types::MessageId(*telegram_id));
            return persist(client, to, || client.call(&delete)).await.map(|_| None);
        }
    };
    if let Some(file) = &message.file {
        return send_file(client, to, file, &message.text()).await.map(|sent| Some(message_id(&sent)));
    }
    let parts = render(&message.blocks);
    let last = parts.len().saturating_sub(1);
    for (index, part) in parts.into_iter().enumerate().skip(outgoing.parts_sent) {
        let mut payload = text_payload(to, part);
        payload.reply_markup = (index == last && outgoing.buttons_live).then(|| keyboard(id, message).into());
        let sent = message_id(&send_part(client, to, payload).await?);
        if index == last {
            return Ok(Some(sent));
        }
        client.app.store.insist(move |db| db.mark_part_sent(id, sent)).await;
    }
    Ok(None)
}

pub fn message_id(sent: &Value) -> Option<i32> {
    sent["message_id"].as_i64()?.try_into().ok()
}

pub fn thread(to: &Conversation) -> Option<ThreadId> {
    to.topic().map(|topic| ThreadId(types::MessageId(topic)))
}

pub fn text_payload(to: &Conversation, part: Part) -> SendMessage {
    SendMessage {
        message_thread_id: thread(to),
        entities: Some(part.entities).filter(|entities| !entities.is_empty()),
        link_preview_options: Some(NO_LINK_PREVIEW),
        ..SendMessage::new(to.chat_id(), part.text)
    }
}

/// Also takes the message's buttons away.
pub fn edit_payload(to: &Conversation, telegram_id: i32, part: Part) -> EditMessageText {
    EditMessageText {
        entities: Some(part.entities).filter(|entities| !entities.is_empty()),
        link_preview_options: Some(NO_LINK_PREVIEW),
        ..EditMessageText::new(to.chat_id(), types::MessageId(telegram_id), part.text)
    }
}

/// A press says only which button of which message it was, which always fits in 64 bytes.
fn keyboard(id: MessageId, message: &Message) -> InlineKeyboardMarkup {
    let mut numbers = 0..;
    let mut button =
        |label: &str| InlineKeyboardButton::callback(label, format!("{id}:{}", numbers.next().unwrap_or(0)));
    InlineKeyboardMarkup::new(
        message.buttons.iter().map(|row| row.iter().map(|each| button(&each.label)).collect::<Vec<_>>()),
    )
}

/// What Telegram will not take as it is goes without its styles, or outside a topic that is gone.
async fn send_part(client: &Client, to: &Conversation, mut payload: SendMessage) -> Result<Value, Failure> {
    loop {
        match persist(client, to, || client.call(&payload)).await {
            Err(Failure::Refused { code: 400, why })
                if is_topic_gone(&why) && payload.message_thread_id.take().is_some() => {}
            Err(Failure::Refused { code: 400, .. }) if payload.entities.take().is_some() => {}
            result => return result,
        }
    }
}

fn is_topic_gone(why: &str) -> bool {
    ["thread not found", "TOPIC_CLOSED", "TOPIC_DELETED"].iter().any(|sign| why.contains(sign))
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
    persist(client, &conversation, || client.call(&edit)).await.map(drop)
}

async fn send_file(client: &Client, to: &Conversation, file: &Attachment, caption: &str) -> Result<Value, Failure> {
    let path = client.app.config().state_dir.join(&file.copy);
    let gone = |error: std::io::Error| Failure::Refused {
        code: 400,
        why: format!("the copy of {} is gone: {error}", file.name),
    };
    let upload = async |method: &str, field: &'static str| {
        let content = tokio::fs::File::open(&path).await.map_err(gone)?;
        let length = content.metadata().await.map_err(gone)?.len();
        let mut form = Form::new().text("chat_id", to.chat_id().to_string());
        for (name, value) in
            [("message_thread_id", to.topic().map(|topic| topic.to_string())), ("caption", Some(caption.to_owned()))]
        {
            form = value.filter(|value| !value.is_empty()).into_iter().fold(form, |form, value| form.text(name, value));
        }
        let part = multipart::Part::stream_with_length(content, length).file_name(file.name.clone());
        client.upload(method, form.percent_encode_noop().part(field, part)).await
    };
    let is_image = [".jpg", ".jpeg", ".png", ".webp"].iter().any(|ending| file.name.to_lowercase().ends_with(ending));
    let is_photo = is_image && tokio::fs::metadata(&path).await.map_err(gone)?.len() <= MAX_PHOTO_BYTES;
    let as_photo = if is_photo { Some(persist(client, to, || upload("sendPhoto", "photo")).await) } else { None };
    match as_photo {
        // Telegram is picky about a photo's shape, and not about a document's.
        None | Some(Err(Failure::Refused { code: 400, .. })) => {
            persist(client, to, || upload("sendDocument", "document")).await
        }
        Some(result) => result,
    }
}

/// Tries until Telegram takes the call or refuses it. If an answer is lost, this sends a duplicate.
async fn persist<Call>(client: &Client, to: &Conversation, call: impl Fn() -> Call) -> Result<Value, Failure>
where
    Call: Future<Output = Result<Value, Failure>>,
{
    let (chat, mut backoff, mut is_reported) = (to.chat_id(), Backoff::up_to(MAX_PAUSE), false);
    loop {
        match client.in_chat(chat, call()).await {
            Err(Failure::Wait(_)) => {}
            Err(failure @ (Failure::Outage(_) | Failure::BadToken | Failure::Conflict(_))) => {
                if !std::mem::replace(&mut is_reported, true) && !matches!(failure, Failure::BadToken) {
                    tracing::warn!("a message to chat {chat} waits: {failure}");
                }
                backoff.pause().await;
            }
            result => return result,
        }
    }
}
