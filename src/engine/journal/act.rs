//! What Evie changes for somebody without the agent: for a command, a press, a page, a route or the sync.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        log::conversation::Conversation,
        people::person::Person,
        trust::{Trust, provenance::Writer},
    },
    sys::text,
};

/// It gets a turn's number and a receipt, so that it is among the changes and can be undone.
#[derive(Clone, Debug)]
pub struct Act {
    /// `None` where no person is behind it.
    pub author: Option<Person>,
    pub conversation: Conversation,
    pub via: Via,
    pub writer: Writer,
    /// Its heading among the changes.
    pub cause: String,
    /// That of the names on its receipt.
    pub trust: Trust,
    /// How many events led to it.
    pub hops: u32,
}

/// How a change was asked for. That decides where `/undo` without a number means it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// In that chat.
    Chat,
    /// On a page or in a terminal, so in each of its author's private chats.
    Page,
    /// Nowhere: it was not asked for just then.
    Unasked,
}

impl Act {
    pub fn by(author: &Person, conversation: &Conversation, via: Via, cause: &str) -> Self {
        let trust = if author.is_member_in_group(conversation) { Trust::Outside } else { Trust::Own };
        Self { author: Some(author.clone()), via, trust, writer: Writer::Person, ..Self::unasked(conversation, cause) }
    }

    pub fn unasked(conversation: &Conversation, cause: &str) -> Self {
        Self {
            author: None,
            conversation: conversation.clone(),
            via: Via::Unasked,
            writer: Writer::Outside,
            cause: text::one_line(cause, 120),
            trust: Trust::Outside,
            hops: 0,
        }
    }

    /// It only comes with a message, which is what `/undo` then means.
    pub fn attachment(sender: &Person, conversation: &Conversation) -> Self {
        Self { author: Some(sender.clone()), ..Self::unasked(conversation, "Saved an attachment") }
    }

    /// A copy whose receipt has `cause` as its heading.
    pub fn saying(&self, cause: &str) -> Self {
        Self { cause: text::one_line(cause, 120), ..self.clone() }
    }

    pub fn with_trust(self, trust: Trust) -> Self {
        Self { trust: self.trust.min(trust.quoted()), ..self }
    }
}
