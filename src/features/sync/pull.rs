//! The record of a pull into the notes, by which one that was cut off is taken back or finished.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        files::{edit::Editor, handle::Notes},
        ids::TurnId,
        journal::act::Act,
        log::conversation::Conversation,
        people,
        store::facts::Fact,
        trust::provenance::Writer,
    },
    features::git::{checkout::Checkout, dot_git::Head, mirror::Id},
};

#[derive(Serialize, Deserialize)]
struct Pull {
    turn: Option<TurnId>,
    from: String,
    to: String,
    /// All its files are written.
    is_whole: bool,
}

impl Notes<'_> {
    fn sync_act(&self, cause: &str) -> Result<Act> {
        let owner = self.store.run_blocking(|db| people::owner(db, &self.viewer.config))?;
        Ok(Act { writer: Writer::Person, ..Act::unasked(&owner.unwrap_or(Conversation::main_terminal()), cause) })
    }

    /// If `write` fails, what it has written is taken back.
    pub fn pull_whole(&self, from: &Id, to: &Id, write: impl FnOnce(&Editor) -> Result<()>) -> Result<()> {
        let written = self.act(&self.sync_act("Pulled by the sync")?, |editor| {
            let pull = Pull { turn: editor.turn(), from: from.to_string(), to: to.to_string(), is_whole: false };
            self.store.run_blocking(|db| db.set_fact(Fact::Pull, &pull))?;
            let written = write(&editor);
            // An act that has changed nothing gives its number back.
            self.store.run_retrying_blocking(|db| {
                match pull.turn.map(|turn| db.undo_progress(turn)).transpose()? {
                    Some((_, 1..)) => db.set_fact(
                        Fact::Pull,
                        &Pull { is_whole: written.is_ok(), from: from.to_string(), to: to.to_string(), ..pull },
                    ),
                    _ => db.forget(Fact::Pull),
                }
            })?;
            written
        });
        self.take_back_half_a_pull().and(written)
    }

    pub fn take_back_half_a_pull(&self) -> Result<()> {
        let pull: Option<Pull> = self.store.run_blocking(|db| db.fact(Fact::Pull))?;
        let Some(Pull { turn: Some(turn), is_whole: false, .. }) = pull else { return Ok(()) };
        let act = self.sync_act("Took back half a pull")?;
        let undo = self.store.run_blocking(|db| db.add_act(&act))?;
        let refusals = self.undo(turn, undo, None, None)?;
        refusals.iter().for_each(|refusal| tracing::warn!("a part of a pull stays, and is merged again: {refusal}"));
        self.store.run_blocking(|db| {
            if refusals.is_empty() {
                [turn, undo].into_iter().try_for_each(|turn| db.forget_receipt(turn))?;
            }
            db.forget(Fact::Pull)
        })
    }
}

impl Checkout<'_> {
    /// Moves the branch to a pull whose files are all in place, unless it is there already.
    pub async fn finish_pull(&self, head: &mut Head) -> Result<()> {
        let look = |notes: Notes| {
            notes.take_back_half_a_pull()?;
            notes.store.run_blocking(|db| db.fact::<Pull>(Fact::Pull))
        };
        let Some(Pull { from, to, .. }) = self.notes.run(look).await? else { return Ok(()) };
        let to = to.parse()?;
        if head.commit == Some(from.parse()?) && self.mirror.has(&to).await? {
            self.advance(head, &to).await?;
        }
        self.notes.store().run(|db| db.forget(Fact::Pull)).await
    }
}
