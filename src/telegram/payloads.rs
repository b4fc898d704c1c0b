//! The calls that replies and previews are both made of.

use serde_json::Value;
use teloxide::{
    payloads::{EditMessageText, SendMessage},
    types::{self, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, ThreadId},
};

use super::styled::Part;
use crate::{
    ids::{Conversation, MessageId},
    message::Message,
};

const NO_LINK_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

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
pub fn keyboard(id: MessageId, message: &Message) -> InlineKeyboardMarkup {
    let mut numbers = 0..;
    let mut button =
        |label: &str| InlineKeyboardButton::callback(label, format!("{id}:{}", numbers.next().unwrap_or(0)));
    InlineKeyboardMarkup::new(
        message.buttons.iter().map(|row| row.iter().map(|each| button(&each.label)).collect::<Vec<_>>()),
    )
}
