//! Single values that must outlive a restart.

use anyhow::Result;
use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    Db, Queue,
    sql::{Json, json},
};
use crate::engine::{
    config::agent::DEFAULT_AGENT,
    ids::TurnId,
    log::conversation::{Chat, Conversation},
};

#[derive(Clone, Copy)]
pub enum Fact<'a> {
    /// What the clock has said so far.
    Timeline,
    /// The private chat of the user who paired.
    Owner,
    /// The address that a chat has now, such as a Telegram group that became a supergroup.
    MovedTo(&'a Chat),
    /// The channel has asked that nothing be sent to this chat until then.
    QuietUntil(&'a Chat),
    /// The channel's id for a preview that must be deleted.
    Preview(&'a Conversation),
    /// Somebody has begun to write there, so its agent should start.
    Typing(&'a Conversation),
    /// The day on which the owner was last told that the budget is spent.
    BudgetNotice,
    /// The changes to an agent's instruction files that wait for approval.
    HeldMemory(&'a str),
    /// The last entry of the journal whose authors are recorded.
    AuthorsThrough,
    /// What a marked conversation has added to the output of an agent's system prompt script.
    HeldPromptLines(&'a str),
    /// Which folder an agent's workspace was.
    Folder(&'a str),
    /// What waits to be added to an agent's inbox note, because that could not be written.
    UnsavedNotes(&'a str),
    /// Which checkboxes have rung lately, in the notes of this agent: the default one, or a member's.
    RungCheckboxes(&'a str),
    /// The last day for which the digest of those notes' tasks was made.
    TaskDigest(&'a str),
    /// The bot's user name, for links to it.
    BotName,
    /// The first name of the person in this private chat.
    Name(&'a Chat),
    /// How often work on an input has begun without ending.
    Tries(&'static str, i64),
    /// The model that pi chose where the config names none.
    DefaultModel,
    /// What routes `set`, and agents write.
    SharedState,
    /// What a source compares with, or is known by.
    SeenBySource(&'a str),
    /// The last change to the notes that a commit's message has covered.
    CommittedThrough,
    /// A pull whose files are being written, or whose commit has yet to become the notes' own.
    Pull,
    /// The conflict copies in the notes that the owner has been told of.
    ToldConflicts,
    /// What the owner was last told is wrong with the sync.
    ToldSyncProblem,
    /// Which files the owner was last told that the sync leaves out.
    ToldLeftOut,
    /// A repository job's branch and pull request.
    Job(TurnId),
    /// This run of a route has begun what has no undo.
    Acting(i64),
}

impl Fact<'_> {
    fn key(&self) -> String {
        match self {
            Self::Timeline => "timeline".into(),
            Self::Owner => "owner".into(),
            Self::MovedTo(chat) => format!("moved/{chat}"),
            Self::QuietUntil(chat) => format!("quiet/{chat}"),
            Self::Preview(conversation) => format!("preview/{conversation}"),
            Self::Typing(conversation) => format!("typing/{conversation}"),
            Self::DefaultModel => "default-model".into(),
            Self::SharedState => "state".into(),
            Self::SeenBySource(name) => format!("source/{name}"),
            Self::CommittedThrough => "sync/committed".into(),
            Self::Pull => "sync/pull".into(),
            Self::ToldConflicts => "sync/conflicts".into(),
            Self::ToldSyncProblem => "sync/problem".into(),
            Self::ToldLeftOut => "sync/left-out".into(),
            Self::Job(id) => format!("job/{id}"),
            Self::Acting(run) => format!("acting/{run}"),
            Self::BudgetNotice => "budget-notice".into(),
            Self::HeldMemory(agent) => format!("held/{agent}"),
            Self::AuthorsThrough => "authors".into(),
            Self::HeldPromptLines(agent) => format!("prompt-lines/{agent}"),
            Self::Folder(agent) => format!("folder/{agent}"),
            Self::UnsavedNotes(DEFAULT_AGENT) => "unsaved-notes".into(),
            Self::UnsavedNotes(agent) => format!("unsaved-notes/{agent}"),
            Self::RungCheckboxes(agent) => format!("rung-checkboxes/{agent}"),
            Self::TaskDigest(agent) => format!("task-digest/{agent}"),
            Self::BotName => "bot-name".into(),
            Self::Name(chat) => format!("name/{chat}"),
            Self::Tries(kind, id) => format!("tries/{kind}/{id}"),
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

    pub fn shared_state(&self) -> Result<Map<String, Value>> {
        Ok(self.fact(Fact::SharedState)?.unwrap_or_default())
    }

    pub fn conversations_with_preview(&self) -> Result<Vec<Conversation>> {
        self.column("SELECT substr(key, 9) FROM facts WHERE key GLOB 'preview/*'", [])
    }

    pub fn note_typing(&self, conversation: &Conversation) -> Result<()> {
        self.wake(Queue::Turns);
        self.set_fact(Fact::Typing(conversation), &true)
    }

    pub fn conversations_with_typing(&self) -> Result<Vec<Conversation>> {
        self.column("SELECT substr(key, 8) FROM facts WHERE key GLOB 'typing/*'", [])
    }
}
