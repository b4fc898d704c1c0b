//! Changes that lie in the database alone, such as to a schedule. Each is made, and taken back, in the transaction that
//! records it.

use std::marker::PhantomData;

use anyhow::Result;
use async_trait::async_trait;

use super::{
    ChangeKind, Undoing,
    entries::{Change, Entry},
    receipt::Receipt,
};
use crate::engine::{
    files::handle::{Notes, NotesHandle},
    ids::TurnId,
    people::viewer::Viewer,
    store::Db,
};

pub const CHANGED_SINCE: &str = "it has been changed since";

pub trait Stored: Change + 'static {
    /// For the receipt.
    fn line(&self) -> String;

    /// Whether they may see it, and undo it.
    fn is_visible(&self, db: &Db, viewer: &Viewer) -> Result<bool>;

    /// Takes its subject back to before `first`, the turn's earliest change to it, and records that as a change of
    /// `undo`. Returns why not, if it leaves things as they are.
    fn take_back(&self, first: &Self, db: &Db, viewer: &Viewer, undo: TurnId) -> Result<Option<&'static str>>;
}

/// It has the handle for its viewer, who says whose changes these are.
pub struct StoredKind<T>(NotesHandle, PhantomData<fn() -> T>);

impl<T: Stored> StoredKind<T> {
    pub fn new(notes: &NotesHandle) -> Self {
        Self(notes.clone(), PhantomData)
    }
}

fn visible<T: Stored>(db: &Db, viewer: &Viewer, turn: TurnId) -> Result<Vec<Entry<T>>> {
    let mut visible = Vec::new();
    for entry in db.entries::<T>(turn)? {
        visible.extend(entry.change.is_visible(db, viewer)?.then_some(entry));
    }
    Ok(visible)
}

fn receipt<T: Stored>(db: &Db, viewer: &Viewer, turn: TurnId) -> Result<Option<Receipt>> {
    let entries = visible::<T>(db, viewer, turn)?;
    let undone = entries.iter().filter(|entry| entry.is_undone).count();
    Ok(Receipt::of_lines(turn, entries.iter().map(|entry| entry.change.line()).collect(), undone))
}

fn undo<T: Stored>(db: &Db, viewer: &Viewer, turn: TurnId, undo: TurnId) -> Result<Vec<String>> {
    let mut entries = visible::<T>(db, viewer, turn)?;
    entries.retain(|entry| !entry.is_undone);
    let mut refusals = Vec::new();
    // The last first, so that a name is free again by the time that an earlier one needs it.
    while let Some(last) = entries.pop() {
        let earlier = Vec::from_iter(entries.extract_if(.., |entry| entry.change.subject() == last.change.subject()));
        match last.change.take_back(&earlier.first().unwrap_or(&last).change, db, viewer, undo)? {
            Some(why) => refusals.push(format!("{}: {why}", last.change.line())),
            None => earlier.iter().chain([&last]).try_for_each(|entry| db.mark_undone(entry.id, undo))?,
        }
    }
    Ok(refusals)
}

#[async_trait]
impl<T: Stored> ChangeKind for StoredKind<T> {
    fn name(&self) -> &'static str {
        T::KIND
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |Notes { store, viewer, .. }| store.run_blocking(|db| receipt::<T>(db, viewer, turn))).await
    }

    async fn undo(&self, &Undoing { turn, undo: by, .. }: &Undoing) -> Result<Vec<String>> {
        self.0.run(move |Notes { store, viewer, .. }| store.run_blocking(|db| undo::<T>(db, viewer, turn, by))).await
    }
}
