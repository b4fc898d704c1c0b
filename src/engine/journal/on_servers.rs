//! Changes that a server keeps, on the receipt and with their undo.
//!
//! A change is written down before the server is asked. Where its answer was lost, the server is asked whether it
//! has made the change. So a crash neither hides one nor has it made twice.

use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    ChangeKind, Undoing,
    entries::{Change, Entry},
    receipt::Receipt,
};
use crate::{
    engine::{
        files::handle::NotesHandle,
        ids::TurnId,
        people::{person::Person, viewer::Viewer},
        store::{Db, Store},
        tools::tool::ToolContext,
    },
    sys::hash::sha256,
};

/// What one kind of server is asked to do.
pub trait Operation: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// That of its entries in the journal.
    const KIND: &str;

    fn is_made(&self, viewer: &Viewer) -> impl Future<Output = Result<bool>> + Send;

    /// Whether what it adds is there, though perhaps changed since. A second try would then add a second.
    fn has_added(&self, _viewer: &Viewer) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// It does nothing where the change is made already.
    fn make(&mut self, viewer: &Viewer) -> impl Future<Output = Result<()>> + Send;

    fn inverse(self) -> Self;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerChange<T> {
    pub operation: T,
    /// For the receipt, and for that of its undo.
    pub line: String,
    pub line_back: String,
    /// The call that made the change, or the one that it takes back.
    pub first_call: String,
}

impl<T: Operation> Change for ServerChange<T> {
    const KIND: &str = T::KIND;

    fn subject(&self) -> Vec<u8> {
        self.first_call.clone().into()
    }
}

impl<T> ServerChange<T> {
    pub fn new(operation: T, line: String, line_back: String) -> Self {
        Self { operation, line, line_back, first_call: String::new() }
    }
}

/// Asks the server whether the change is made, and notes that if the entry was in doubt.
async fn settle<T: Operation>(store: &Store, viewer: &Viewer, entry: &Entry<ServerChange<T>>) -> Result<bool> {
    let operation = &entry.change.operation;
    let is_made = operation.is_made(viewer).await? || operation.has_added(viewer).await?;
    if !entry.is_done {
        let (id, made) = (entry.id, is_made.then(|| entry.change.clone()));
        store.run_retrying(move |db| db.settle(id, made.as_ref())).await?;
    }
    Ok(is_made)
}

/// Makes the change that `plan` works out, unless an earlier try of the same `call` has. `turn` gives the turn whose
/// receipt lists it. Returns its line, or `None` if there was nothing to change.
pub async fn perform<T: Operation>(
    store: &Store,
    viewer: &Viewer,
    call: String,
    turn: impl FnOnce(&Db, &ServerChange<T>) -> Result<TurnId> + Send + 'static,
    plan: impl AsyncFnOnce() -> Result<Option<ServerChange<T>>>,
) -> Result<Option<String>> {
    let own_call = call.clone();
    if let Some(earlier) = store.run(move |db| db.last_try::<ServerChange<T>>(&own_call)).await?
        && settle(store, viewer, &earlier).await?
    {
        return Ok(Some(earlier.change.line));
    }
    let Some(mut change) = plan().await? else { return Ok(None) };
    // A server that is away leaves no doubt.
    change.operation.is_made(viewer).await.map_err(|error| {
        anyhow!("{}. Nothing was changed; try again later", format!("{error:#}").trim_end_matches('.'))
    })?;
    if change.first_call.is_empty() {
        change.first_call = call.clone();
    }
    let planned = change.clone();
    let intend = move |db: &Db| {
        let turn = turn(db, &planned)?;
        Ok((turn, db.intend(turn, Some(&call), &planned)?))
    };
    let (turn, id) = store.run(intend).await?;
    let line = change.line.clone();
    let Err(error) = change.operation.make(viewer).await else {
        return store.run_retrying(move |db| db.settle(id, Some(&change))).await.map(|()| Some(line));
    };
    match settle(store, viewer, &Entry { id, turn, change, is_done: false, is_undone: false }).await {
        Ok(true) => Ok(Some(line)),
        Ok(false) => Err(error),
        Err(_) => Err(anyhow!("{error:#}. It may have been done all the same")),
    }
}

/// Returns what to tell the agent.
pub async fn for_tool<T: Operation>(
    context: &ToolContext,
    arguments: Value,
    plan: impl AsyncFnOnce() -> Result<Option<ServerChange<T>>>,
) -> Result<String> {
    let (task, turn) = (&context.task, context.task.root());
    let call = format!("{}/{}", task.repeats.unwrap_or(turn), sha256(arguments.to_string()));
    let line = perform(&context.store, &context.viewer, call, move |_, _| Ok(turn), plan).await?;
    Ok(line.unwrap_or("It is so already.".into()))
}

pub struct ServerKind<T> {
    store: Store,
    notes: NotesHandle,
    operation: PhantomData<fn() -> T>,
}

impl<T: Operation> ServerKind<T> {
    pub fn new(notes: NotesHandle) -> Self {
        Self { store: notes.store().clone(), notes, operation: PhantomData }
    }

    async fn entries(&self, turn: TurnId) -> Result<Vec<Entry<ServerChange<T>>>> {
        let viewer = self.notes.viewer();
        let look = move |db: &Db| {
            let Some(act) = db.changing_turn(turn)? else { return Ok(Vec::new()) };
            let is_visible = viewer.sees_work_of(db, &act.author.unwrap_or(Person::Owner), &act.conversation)?;
            if is_visible { db.entries(turn) } else { Ok(Vec::new()) }
        };
        self.store.run(look).await
    }
}

#[async_trait]
impl<T: Operation> ChangeKind for ServerKind<T> {
    fn name(&self) -> &'static str {
        T::KIND
    }

    async fn close(&self, turn: TurnId) -> Result<()> {
        for entry in self.entries(turn).await?.iter().filter(|entry| !entry.is_done) {
            // Where the server is still away, the receipt says that it is in doubt.
            let _ = settle(&self.store, &self.notes.viewer(), entry).await;
        }
        Ok(())
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let mut entries = self.entries(turn).await?;
        let undone = entries.iter().filter(|entry| entry.is_undone).count();
        entries.sort_by_key(|entry| entry.is_done);
        let line = |entry: &Entry<ServerChange<T>>| match entry.is_done {
            true => entry.change.line.clone(),
            false => format!("⚠️ {}: the server's answer was lost, so this may not have happened", entry.change.line),
        };
        Ok(Receipt::of_lines(turn, entries.iter().map(line).collect(), undone))
    }

    async fn undo(&self, &Undoing { turn, undo, .. }: &Undoing) -> Result<Vec<String>> {
        self.close(turn).await?;
        let viewer = self.notes.viewer();
        let mut refusals = Vec::new();
        for Entry { id, change, .. } in self.entries(turn).await?.into_iter().rev().filter(|it| !it.is_undone) {
            let ServerChange { operation, line, line_back, first_call } = change;
            let inverse =
                ServerChange { operation: operation.inverse(), line: line_back, line_back: line.clone(), first_call };
            let call = format!("undo/{undo}/{id}");
            if let Err(error) =
                perform(&self.store, &viewer, call, move |_, _| Ok(undo), async move || Ok(Some(inverse))).await
            {
                refusals.push(format!("{line}: {error:#}"));
                continue;
            }
            self.store.run_retrying(move |db| db.mark_undone(id, undo)).await?;
        }
        Ok(refusals)
    }
}
