//! Changes: what a turn did, its lines on the receipt, and the way back.
//!
//! Receipts and undo go through the kinds that the features list, and know nothing else about them.

pub mod act;
pub mod entries;
pub mod on_servers;
pub mod receipt;
pub mod store;
pub mod stored;
pub mod undo;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::try_join_all;

use self::{
    entries::Change,
    on_servers::{Operation, ServerKind},
    receipt::Receipt,
    stored::{Stored, StoredKind},
};
use crate::engine::{
    files::{
        edit::store::FileEdit,
        handle::{NotesHandle, Workspaces},
    },
    ids::TurnId,
    log::conversation::Conversation,
    people::viewer::Viewer,
    store::{Queue, Store},
};

/// One undo.
pub struct Undoing {
    pub turn: TurnId,
    /// What it does is recorded as the changes of this turn.
    pub undo: TurnId,
    /// The one file that it takes back. Nothing else is then undone.
    pub only: Option<String>,
    /// If it takes long, this chat is told how far it has come.
    pub watcher: Option<Conversation>,
}

/// One kind of the journal's entries.
#[async_trait]
pub trait ChangeKind: Send + Sync {
    /// That of its entries.
    fn name(&self) -> &'static str;

    /// Settles what a turn that has ended still has as intended.
    async fn close(&self, _turn: TurnId) -> Result<()> {
        Ok(())
    }

    /// `None` if the turn changed nothing of this kind.
    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>>;

    /// For a list of earlier turns. It may leave out what only matters right after the turn.
    async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt(turn).await
    }

    /// Takes back what has not been undone yet. Returns a line for each thing that it left alone.
    async fn undo(&self, undoing: &Undoing) -> Result<Vec<String>>;
}

/// A kind of change as a value, so that it fits into a `Feature`.
pub struct ChangeType(fn(NotesHandle) -> Arc<dyn ChangeKind>);

impl ChangeType {
    /// For changes that lie in the database alone.
    pub const fn stored<T: Stored>() -> Self {
        Self(|notes| Arc::new(StoredKind::<T>::new(&notes)))
    }

    /// For changes that another machine keeps.
    pub const fn on_server<T: Operation>() -> Self {
        Self(|notes| Arc::new(ServerKind::<T>::new(notes)))
    }
}

struct FileEdits(NotesHandle);

#[async_trait]
impl ChangeKind for FileEdits {
    fn name(&self) -> &'static str {
        FileEdit::KIND
    }

    async fn close(&self, turn: TurnId) -> Result<()> {
        self.0.run(move |notes| notes.close_turn(turn)).await
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |notes| notes.receipt(turn)).await
    }

    async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |notes| notes.past_receipt(turn)).await
    }

    async fn undo(&self, Undoing { turn, undo, only, watcher }: &Undoing) -> Result<Vec<String>> {
        let (turn, undo, only, watcher) = (*turn, *undo, only.clone(), watcher.clone());
        self.0.run(move |notes| notes.undo(turn, undo, only.as_deref(), watcher.as_ref())).await
    }
}

/// Everybody's changes. It shows none without a viewer.
#[derive(Clone)]
pub struct Journal {
    pub workspaces: Workspaces,
    /// Held during an undo, so that two presses of one button undo once.
    pub undoing: Arc<tokio::sync::Mutex<()>>,
}

impl Journal {
    pub fn new(workspaces: Workspaces) -> Self {
        Self { workspaces, undoing: Arc::default() }
    }

    pub fn of(&self, viewer: &Viewer) -> Changes {
        Changes { undoing: self.undoing.clone(), ..Changes::new(self.workspaces.of(viewer)) }
    }
}

/// The changes that one viewer may see and undo.
#[derive(Clone)]
pub struct Changes {
    pub store: Store,
    /// The files come first.
    kinds: Vec<Arc<dyn ChangeKind>>,
    /// The journal's.
    pub undoing: Arc<tokio::sync::Mutex<()>>,
}

impl Changes {
    pub fn new(notes: NotesHandle) -> Self {
        let store = notes.store().clone();
        let mut kinds: Vec<Arc<dyn ChangeKind>> = vec![Arc::new(FileEdits(notes.clone()))];
        kinds.extend(notes.viewer().config.features.changes().map(|kind| kind.0(notes.clone())));
        Self { store, kinds, undoing: Arc::default() }
    }

    #[cfg(test)]
    pub fn with_kind(mut self, kind: Arc<dyn ChangeKind>) -> Self {
        self.kinds.push(kind);
        self
    }

    /// Most turns have one kind or none, so the others are not asked.
    async fn kinds_in(&self, turn: TurnId) -> Result<Vec<&Arc<dyn ChangeKind>>> {
        let names = self.store.run(move |db| db.kinds_of_entries(turn)).await?;
        Ok(self.kinds.iter().filter(|kind| names.iter().any(|name| name == kind.name())).collect())
    }

    /// `None` if the turn changed nothing.
    pub async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let mut parts = Vec::new();
        for kind in self.kinds_in(turn).await? {
            parts.extend(kind.receipt(turn).await?);
        }
        Ok(parts.into_iter().reduce(Receipt::merge))
    }

    /// See [`ChangeKind::past_receipt`].
    pub async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let parts = try_join_all(self.kinds_in(turn).await?.into_iter().map(|kind| kind.past_receipt(turn))).await?;
        Ok(parts.into_iter().flatten().reduce(Receipt::merge))
    }

    /// The receipt of a turn that has just ended.
    pub async fn close_turn(&self, turn: TurnId) -> Result<Option<Receipt>> {
        for kind in &self.kinds {
            kind.close(turn).await?;
        }
        let receipt = self.receipt(turn).await?;
        if receipt.is_none() {
            // What was made and removed again must not stand in the way of /undo.
            self.store.run(move |db| db.forget_receipt(turn)).await?;
        } else {
            self.store.wake(Queue::CHANGES);
        }
        Ok(receipt)
    }

    pub async fn undo_each_kind(&self, undoing: &Undoing) -> Result<Vec<String>> {
        let count = if undoing.only.is_some() { 1 } else { self.kinds.len() };
        let mut refusals = Vec::new();
        for kind in self.kinds.iter().take(count) {
            refusals.extend(kind.undo(undoing).await?);
        }
        Ok(refusals)
    }
}
