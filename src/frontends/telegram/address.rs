//! What a conversation's address means in Telegram.

use anyhow::{Context, Result};
use serde_json::Value;
use teloxide::types::{ChatId, MessageId, ThreadId};

use crate::engine::{
    ids::ExternalId,
    log::conversation::{Chat, Conversation},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub chat: ChatId,
    pub topic: Option<ThreadId>,
}

impl Address {
    pub fn of(conversation: &Conversation) -> Result<Self> {
        let parse = || -> Result<Self> {
            let topic = conversation.topic.as_deref().map(str::parse).transpose()?;
            Ok(Self {
                chat: ChatId(conversation.chat.address.parse()?),
                topic: topic.map(|id| ThreadId(MessageId(id))),
            })
        };
        parse().with_context(|| format!("{conversation} is not a Telegram chat"))
    }

    pub fn conversation(self) -> Conversation {
        Conversation { chat: Chat::on_telegram(self.chat), topic: self.topic.map(|topic| topic.0.0.to_string()) }
    }

    pub fn is_group(self) -> bool {
        self.chat.0 < 0
    }
}

/// The id of a message in Telegram's JSON, as the store keeps it.
pub fn external_id(message: &Value) -> Option<ExternalId> {
    message["message_id"].as_i64().map(|id| ExternalId(id.to_string()))
}

pub fn message_id(id: &ExternalId) -> Result<MessageId> {
    id.0.parse().map(MessageId).with_context(|| format!("{:?} is not the id of a Telegram message", id.0))
}
