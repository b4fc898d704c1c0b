//! Changes to calendars and mailboxes, on the receipt and with their undo.
//!
//! A change is written down before the server is asked. Where its answer was lost, the server is asked whether it
//! has made the change. So a crash neither hides one nor has it made twice.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ToolContext, changes::ChangeKind};
use crate::{
    config::Config,
    domain::{conversation::Conversation, ids::TurnId, receipt::Receipt},
    notes::NotesHandle,
    services::{
        calendar::EventChange,
        mail::{MailChange, Planned},
    },
    store::{Db, JournalEntry, Store},
    sys::hash::sha256,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub operation: Operation,
    /// For the receipt, and for that of its undo.
    pub line: String,
    pub line_back: String,
    /// For an undo, the entry that it takes back.
    pub takes_back: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Event(EventChange),
    Mail(MailChange),
}

impl From<Planned> for Change {
    fn from(Planned { change, line, line_back }: Planned) -> Self {
        Self { operation: Operation::Mail(change), line, line_back, takes_back: None }
    }
}

impl Operation {
    async fn is_made(&self, config: &Config) -> Result<bool> {
        match self {
            Self::Event(change) => change.is_made(config).await,
            Self::Mail(change) => change.is_made(config).await,
        }
    }

    /// A second try would add a second event.
    async fn has_added(&self, config: &Config) -> Result<bool> {
        if let Self::Event(change) = self { change.has_added(config).await } else { Ok(false) }
    }

    /// It does nothing where the change is made already.
    async fn make(&mut self, config: &Config) -> Result<()> {
        match self {
            Self::Event(change) => change.make(config).await,
            Self::Mail(change) => change.make(config).await,
        }
    }

    fn inverse(self) -> Self {
        match self {
            Self::Event(change) => Self::Event(EventChange { old: change.new, new: change.old, ..change }),
            Self::Mail(change) => Self::Mail(change.inverse()),
        }
    }
}

/// Asks the server whether the change is made, and notes that if the entry was in doubt.
async fn settle(store: &Store, config: &Config, entry: &JournalEntry<Change>) -> Result<bool> {
    let is_made = entry.change.operation.is_made(config).await?;
    if !entry.is_confirmed {
        let (id, made) = (entry.id, is_made.then(|| entry.change.clone()));
        store.run_retrying(move |db| db.end_service_change(id, made.as_ref())).await?;
    }
    Ok(is_made)
}

/// Makes the change that `plan` works out, unless an earlier try of the same `call` has. `turn` gives the turn whose
/// receipt lists it. Returns its line, or `None` if there was nothing to change.
pub async fn perform(
    store: &Store,
    config: &Config,
    call: String,
    turn: impl FnOnce(&Db, &Change) -> Result<TurnId> + Send + 'static,
    plan: impl AsyncFnOnce() -> Result<Option<Change>>,
) -> Result<Option<String>> {
    let own_call = call.clone();
    if let Some(earlier) = store.run(move |db| db.last_try::<Change>(&own_call)).await?
        && (earlier.change.operation.has_added(config).await? || settle(store, config, &earlier).await?)
    {
        return Ok(Some(earlier.change.line));
    }
    let Some(mut change) = plan().await? else { return Ok(None) };
    // A server that is away leaves no doubt.
    change
        .operation
        .is_made(config)
        .await
        .map_err(|error| anyhow!("{error:#}. Nothing was changed; try again later"))?;
    let planned = change.clone();
    let id = store.run(move |db| db.begin_service_change(turn(db, &planned)?, &call, &planned)).await?;
    let line = change.line.clone();
    let Err(error) = change.operation.make(config).await else {
        return store.run_retrying(move |db| db.end_service_change(id, Some(&change))).await.map(|()| Some(line));
    };
    match settle(store, config, &JournalEntry { id, change, is_confirmed: false, undone_by: None }).await {
        Ok(true) => Ok(Some(line)),
        Ok(false) => Err(error),
        Err(_) => Err(anyhow!("{error:#}. It may have been done all the same")),
    }
}

/// Returns what to tell the agent.
pub(super) async fn for_tool(
    context: &ToolContext,
    arguments: Value,
    plan: impl AsyncFnOnce() -> Result<Option<Change>>,
) -> Result<String> {
    let (task, turn) = (&context.task, context.task.root());
    let call = format!("{}/{}", task.repeats.unwrap_or(turn), sha256(arguments.to_string()));
    let line = perform(&context.store, &context.config, call, move |_, _| Ok(turn), plan).await?;
    Ok(line.unwrap_or("It is so already.".into()))
}

pub struct ServiceEdits(pub Store, pub NotesHandle);

impl ServiceEdits {
    async fn entries(&self, turn: TurnId) -> Result<Vec<JournalEntry<Change>>> {
        // They are the owner's, also in a group.
        if self.1.config().view.is_some() {
            return Ok(Vec::new());
        }
        self.0.run(move |db| db.service_changes(turn)).await
    }
}

#[async_trait]
impl ChangeKind for ServiceEdits {
    async fn close(&self, turn: TurnId) -> Result<()> {
        for entry in self.entries(turn).await?.iter().filter(|entry| !entry.is_confirmed) {
            // Where the server is still away, the receipt says that it is in doubt.
            let _ = settle(&self.0, &self.1.config(), entry).await;
        }
        Ok(())
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let mut entries = self.entries(turn).await?;
        let undone = entries.iter().filter(|entry| entry.undone_by.is_some()).count();
        entries.sort_by_key(|entry| entry.is_confirmed);
        let line = |entry: &JournalEntry<Change>| match entry.is_confirmed {
            true => entry.change.line.clone(),
            false => format!("⚠️ {}: the server's answer was lost, so this may not have happened", entry.change.line),
        };
        Ok(Receipt::of_lines(turn, entries.iter().map(line).collect(), undone))
    }

    async fn undo(&self, turn: TurnId, undo: TurnId, _: Option<Conversation>) -> Result<Vec<String>> {
        self.close(turn).await?;
        let config = self.1.config();
        let mut refusals = Vec::new();
        for JournalEntry { id, change, .. } in
            self.entries(turn).await?.into_iter().rev().filter(|it| it.undone_by.is_none())
        {
            let Change { operation, line, line_back, takes_back } = change;
            let inverse = Change {
                operation: operation.inverse(),
                line: line_back,
                line_back: line.clone(),
                takes_back: Some(id),
            };
            let call = format!("undo/{undo}/{id}");
            if let Err(error) =
                perform(&self.0, &config, call, move |_, _| Ok(undo), async move || Ok(Some(inverse))).await
            {
                refusals.push(format!("{line}: {error:#}"));
                continue;
            }
            let mark = move |db: &Db| {
                takes_back.map(|first| db.mark_service_change_undone(first, None)).transpose()?;
                db.mark_service_change_undone(id, Some(undo))
            };
            self.0.run_retrying(mark).await?;
        }
        Ok(refusals)
    }
}
