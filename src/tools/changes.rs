//! Changes: what a turn did, its lines on the receipt, and the way back.
//!
//! Receipts and undo go through the kinds in [`Changes::new`], and know nothing else about them.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::{journal::ServiceEdits, schedules::ScheduleEdits, stored::StoredEdits};
use crate::{
    config::Config,
    domain::{
        conversation::Conversation,
        ids::TurnId,
        message::{Action, Button, Message},
        receipt::{Receipt, Undone},
        trust::Trust,
    },
    notes::NotesHandle,
    store::{Queue, Store},
};

const MAX_REFUSALS_SHOWN: usize = 20;

/// One kind of thing that a turn can change. Whatever records such a change also calls `Db::note_change`.
#[async_trait]
pub trait ChangeKind: Send + Sync {
    /// Finishes the record of a turn that has just ended.
    async fn close(&self, _turn: TurnId) -> Result<()> {
        Ok(())
    }

    /// `None` if the turn changed nothing of this kind.
    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>>;

    /// For a list of earlier turns. It may leave out what only matters right after the turn.
    async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.receipt(turn).await
    }

    /// Takes back what has not been undone yet, and records that as the changes of `undo`. Returns a line for
    /// each thing that it left alone. If it takes long, it tells `watcher` how far it has come.
    async fn undo(&self, turn: TurnId, undo: TurnId, watcher: Option<Conversation>) -> Result<Vec<String>>;
}

struct FileEdits(NotesHandle);

#[async_trait]
impl ChangeKind for FileEdits {
    async fn close(&self, turn: TurnId) -> Result<()> {
        self.0.run(move |notes| notes.close_turn(turn)).await
    }

    async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |notes| notes.receipt(turn)).await
    }

    async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.0.run(move |notes| notes.past_receipt(turn)).await
    }

    async fn undo(&self, turn: TurnId, undo: TurnId, watcher: Option<Conversation>) -> Result<Vec<String>> {
        self.0.run(move |notes| notes.undo(turn, undo, watcher.as_ref())).await
    }
}

#[derive(Clone)]
pub struct Changes {
    store: Store,
    notes: NotesHandle,
    kinds: Vec<Arc<dyn ChangeKind>>,
    /// Held during an undo, so that two presses of one button undo once.
    undoing: Arc<tokio::sync::Mutex<()>>,
}

pub struct UndoReport {
    pub outcome: UndoOutcome,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UndoOutcome {
    /// Everything is as it was, later edits aside.
    Complete,
    /// Some or all of it is left as it is.
    Incomplete,
    /// Nothing was done, because the turn overlapped with other work.
    NeedsConfirming,
}

impl UndoReport {
    fn refused(why: String) -> Self {
        Self { outcome: UndoOutcome::Incomplete, message: Message::plain(why) }
    }
}

impl Changes {
    pub fn new(store: Store, notes: NotesHandle) -> Self {
        let kinds: Vec<Arc<dyn ChangeKind>> = vec![
            Arc::new(FileEdits(notes.clone())),
            Arc::new(ScheduleEdits(notes.clone())),
            Arc::new(ServiceEdits(store.clone(), notes.clone())),
            Arc::new(StoredEdits(notes.clone())),
        ];
        Self { store, notes, kinds, undoing: Arc::default() }
    }

    /// Those that whoever has this config may see and undo.
    pub fn within(&self, config: &Arc<Config>) -> Self {
        Self { undoing: self.undoing.clone(), ..Self::new(self.store.clone(), self.notes.within(config)) }
    }

    #[cfg(test)]
    pub(super) fn with_kind(mut self, kind: Arc<dyn ChangeKind>) -> Self {
        self.kinds.push(kind);
        self
    }

    /// `None` if the turn changed nothing.
    pub async fn receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let mut parts = Vec::new();
        for kind in &self.kinds {
            parts.extend(kind.receipt(turn).await?);
        }
        Ok(parts.into_iter().reduce(Receipt::merge))
    }

    /// See [`ChangeKind::past_receipt`].
    pub async fn past_receipt(&self, turn: TurnId) -> Result<Option<Receipt>> {
        let parts = try_join_all(self.kinds.iter().map(|kind| kind.past_receipt(turn))).await?;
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
            self.store.wake(Queue::Sync);
        }
        Ok(receipt)
    }

    /// `confirmed` goes ahead even where the turn overlapped with other work.
    pub async fn undo(&self, turn: TurnId, confirmed: bool, watcher: Option<&Conversation>) -> Result<UndoReport> {
        // In a task of its own, so that it is finished even if whoever asked for it goes away.
        let changes = self.clone();
        let watcher = watcher.cloned();
        tokio::spawn(async move { changes.undo_alone(turn, confirmed, watcher).await }).await?
    }

    async fn undo_alone(&self, turn: TurnId, confirmed: bool, watcher: Option<Conversation>) -> Result<UndoReport> {
        let _alone = self.undoing.lock().await;
        let (conversation, summary) =
            self.store.run(move |db| Ok((db.conversation_of_receipt(turn)?, db.turn(turn)?))).await?;
        let (Some(conversation), Some(receipt)) = (conversation, self.receipt(turn).await?) else {
            let why = format!(
                "Turn {turn} changed nothing of yours, or is older than the history. /changes lists the turns."
            );
            return Ok(UndoReport::refused(why));
        };
        if summary.as_ref().is_some_and(|summary| !summary.state.is_finished()) {
            return Ok(UndoReport::refused(format!("Turn {turn} is still running. Wait for it, or send /stop.")));
        }
        if receipt.undone == Undone::All {
            return Ok(UndoReport::refused(format!("Turn {turn} is undone already. /changes lists the turns.")));
        }
        if receipt.is_uncertain && !confirmed {
            let question = format!(
                "Turn {turn} overlapped with other work on the notes, so undoing it may take that back too. Undo it \
                 anyway?"
            );
            let button = Button::new("Undo anyway", Action::Undo { turn, confirmed: true });
            let message = Message::plain(question).and_buttons([button]);
            return Ok(UndoReport { outcome: UndoOutcome::NeedsConfirming, message });
        }

        // The report quotes names that the turn chose.
        let trust = summary.map_or(Trust::Outside, |summary| summary.trust.quoted());
        let to = conversation.clone();
        let undo = self.store.run(move |db| db.add_undo(&to, turn, trust)).await?;
        let mut refusals = Vec::new();
        for kind in &self.kinds {
            refusals.extend(kind.undo(turn, undo, watcher.clone()).await?);
        }
        let receipt = self.close_turn(undo).await?;

        let mut message = Message::plain(report(turn, &refusals, receipt.is_some()));
        if let Some(receipt) = receipt {
            let lines = receipt.lines.join("\n");
            let news = format!(
                "The user undid an earlier turn. The undo made these changes. Read a file again before you edit it:\n{lines}"
            );
            self.store.run(move |db| db.add_context(&conversation, &news, trust)).await?;
            let listed = receipt.message();
            message = message.and_plain(listed.text()).with_trust(trust);
            message.buttons = listed.buttons;
        }
        let outcome = if refusals.is_empty() { UndoOutcome::Complete } else { UndoOutcome::Incomplete };
        Ok(UndoReport { outcome, message })
    }
}

fn report(turn: TurnId, refusals: &[String], has_changed_something: bool) -> String {
    let heading = match (refusals.is_empty(), has_changed_something) {
        (true, _) => format!("Undid turn {turn}."),
        (false, true) => format!("Undid part of turn {turn}. Left as they are:"),
        (false, false) => format!("Could not undo turn {turn}. Left as they are:"),
    };
    let mut lines = vec![heading];
    lines.extend(refusals.iter().take(MAX_REFUSALS_SHOWN).cloned());
    if refusals.len() > MAX_REFUSALS_SHOWN {
        lines.push(format!("… and {} more", refusals.len() - MAX_REFUSALS_SHOWN));
    }
    if !refusals.is_empty() && !has_changed_something {
        lines.push("To undo an earlier turn, pick it in /changes.".into());
    }
    lines.join("\n")
}
