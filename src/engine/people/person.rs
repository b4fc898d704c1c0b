//! Who asks, and what their rights are.

use serde::{Deserialize, Serialize};

use crate::engine::{
    log::conversation::{Chat, Conversation},
    trust::Trust,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Person {
    /// The first allowed user. The terminal, the API and the config's jobs act as the owner too.
    Owner,
    /// Another allowed user, known by their private chat.
    User(Chat),
    /// Somebody whom the owner has invited, known by their private chat.
    Member(Chat),
    /// Anybody else in an allowed group.
    Guest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rights {
    /// The most that their words are trusted, which decides the tools that their tasks get.
    pub trust: Trust,
    /// The daily budget holds their messages back.
    pub is_budgeted: bool,
    /// They may see spending and the daily log. A member sees only their own.
    pub sees_reports: bool,
    /// They may see the schedules of other chats, and the log's lines about Evie as a whole.
    pub sees_other_chats: bool,
}

impl Person {
    pub fn is_member_in_group(&self, conversation: &Conversation) -> bool {
        matches!(self, Self::Member(own) if *own != conversation.chat)
    }

    pub fn rights(&self) -> Rights {
        let user = Rights { trust: Trust::Own, is_budgeted: false, sees_reports: true, sees_other_chats: false };
        match self {
            Self::Owner => Rights { sees_other_chats: true, ..user },
            Self::User(_) | Self::Member(_) => user,
            Self::Guest => Rights { trust: Trust::Untrusted, is_budgeted: true, sees_reports: false, ..user },
        }
    }
}
