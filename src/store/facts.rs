//! Single values that must outlive a restart.

use anyhow::Result;
use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Db,
    sql::{Json, json},
};
use crate::ids::{ChatId, Conversation};

pub enum Fact<'a> {
    /// The user who paired.
    Owner,
    /// The id that a group has had since it became a supergroup.
    MovedTo(ChatId),
    /// When Telegram's `retry_after` ends.
    QuietUntil(ChatId),
    /// Telegram's id for a preview that must be deleted.
    Preview(&'a Conversation),
    /// The day on which the owner was last told that the budget is spent.
    BudgetNotice,
    /// The approved text of those of an agent's instruction files whose changes are held back.
    ApprovedMemory(&'a str),
    /// What routes `set`.
    SharedState,
    /// What a source compares with, or is known by.
    SeenBySource(&'a str),
}

impl Fact<'_> {
    fn key(&self) -> String {
        match self {
            Self::Owner => "owner".into(),
            Self::MovedTo(chat) => format!("moved/{chat}"),
            Self::QuietUntil(chat) => format!("quiet/{chat}"),
            Self::Preview(conversation) => format!("preview/{conversation}"),
            Self::SharedState => "state".into(),
            Self::SeenBySource(name) => format!("source/{name}"),
            Self::BudgetNotice => "budget-notice".into(),
            Self::ApprovedMemory(agent) => format!("memory/{agent}"),
        }
    }
}

impl Db<'_> {
    pub fn fact<T: DeserializeOwned>(&self, fact: Fact) -> Result<Option<T>> {
        self.row("SELECT value FROM facts WHERE key = ?", [fact.key()], |row| json(row, "value"))
    }

    pub fn set_fact(&self, fact: Fact, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO facts VALUES (?, ?)", params![fact.key(), Json(value)]).map(drop)
    }

    pub fn forget(&self, fact: Fact) -> Result<()> {
        self.execute("DELETE FROM facts WHERE key = ?", [fact.key()]).map(drop)
    }

    pub fn conversations_with_preview(&self) -> Result<Vec<Conversation>> {
        self.column("SELECT substr(key, 9) FROM facts WHERE key GLOB 'preview/*'", [])
    }
}
