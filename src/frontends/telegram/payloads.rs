//! The calls that replies and previews are both made of.

use teloxide::{
    payloads::{EditMessageText, SendMessage},
    types::{self, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions},
};

use super::{address::Address, styled::Part};
use crate::engine::{ids::MessageId, log::message::Message};

const NO_LINK_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub fn text_payload(to: Address, part: Part) -> SendMessage {
    SendMessage {
        message_thread_id: to.topic,
        entities: Some(part.entities).filter(|entities| !entities.is_empty()),
        link_preview_options: Some(NO_LINK_PREVIEW),
        ..SendMessage::new(to.chat, part.text)
    }
}

/// Also takes the message's buttons away.
pub fn edit_payload(to: Address, message: types::MessageId, part: Part) -> EditMessageText {
    EditMessageText {
        entities: Some(part.entities).filter(|entities| !entities.is_empty()),
        link_preview_options: Some(NO_LINK_PREVIEW),
        ..EditMessageText::new(to.chat, message, part.text)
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

/// The message and the number of the button, from what [`keyboard`] put in it.
pub fn pressed_button(data: &str) -> Option<(MessageId, usize)> {
    let (message, button) = data.split_once(':')?;
    Some((MessageId(message.parse().ok()?), button.parse().ok()?))
}
