//! Runs the queued turns: one actor for each lane, and at most one agent process for each actor.

pub mod actor;
pub mod answer;
pub mod commands;
pub mod context;
pub mod default_model;
pub mod failed;
pub mod handover;
pub mod introduction;
pub mod limits;
pub mod model_health;
pub mod outcome;
pub mod process;
pub mod prompt;
pub mod record;
pub mod recovery;
pub mod run;
pub mod slots;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use self::{actor::Actor, slots::Slots};
use crate::{
    engine::{
        backend::Backends,
        files::handle::{Notes, Workspaces},
        ids::TurnId,
        journal::Journal,
        live::{Health, Turns},
        log::message::Message,
        people::{registry::Registry, viewer::Viewer},
        queue::{
            Ending,
            turn::{Lane, TurnSummary},
        },
        store::{Db, Queue, Store, lanes::Lanes},
    },
    sys::sandbox::probe::Support,
};

#[derive(Clone)]
pub struct SessionManager {
    pub registry: Registry,
    pub store: Store,
    pub workspaces: Workspaces,
    pub journal: Journal,
    pub turns: Turns,
    pub health: Health,
    pub backends: Backends,
    pub sandbox: Support,
    /// Begin nothing new.
    pub closing: CancellationToken,
    /// The time for running turns is up.
    pub halt: CancellationToken,
}

impl SessionManager {
    /// Clears up after a process that may have been killed. Nothing may take input before this.
    pub async fn recover(&self) -> Result<()> {
        self.journal.recover().await?;
        let viewer = self.registry.owner();
        for (turn, member) in self.store.run_retrying(move |db| members_open_calls(db, &viewer)).await? {
            if let Err(error) = self.workspaces.of(&member).run(move |notes| notes.end_open_calls(Some(turn))).await {
                tracing::error!("cannot record what turn {turn} changed: {error:#}");
            }
        }
        let backend = self.backends.usual.clone();
        let recover = move |notes: Notes| {
            backend.recover(&notes.viewer.config);
            if let Err(error) = notes.end_open_calls(None) {
                tracing::error!("cannot record what an interrupted turn changed: {error:#}");
            }
            Ok(())
        };
        self.workspaces.owners().run(recover).await?;
        self.store.run_retrying(cancel_leftovers).await
    }

    /// Returns after shutdown, when no agent is left. `terminal_only` leaves the other chats' turns to the daemon.
    pub async fn run(self, terminal_only: bool) -> Result<()> {
        let slots = Arc::new(Slots::new(self.registry.owner().config.pi.max_processes));
        let busy = if terminal_only { lanes_without_chats } else { lanes_with_work };
        let work = |lane| Actor::new(self.clone(), slots.clone(), lane).run();
        Lanes { queue: Queue::TURNS, busy, set_aside }.drain(&self.store, &self.closing, work).await
    }
}

/// The members' turns that have a call open, each with its member.
fn members_open_calls(db: &Db, viewer: &Viewer) -> Result<Vec<(TurnId, Viewer)>> {
    let mut found = Vec::new();
    for call in db.open_calls()? {
        let of_task = db.task(call.turn)?.map(|task| (task.person, task.conversation));
        let of_act = db.changing_turn(call.turn)?.and_then(|act| Some((act.author?, act.conversation)));
        let Some((person, conversation)) = of_task.or(of_act) else { continue };
        found.push((call.turn, Viewer::of(db, viewer, &person, &conversation)?));
    }
    found.retain(|(_, viewer)| viewer.is_member());
    Ok(found)
}

fn cancel_leftovers(db: &Db) -> Result<()> {
    for question in db.open_questions()? {
        db.close_buttons(question.id, "Cancelled by a restart")?;
    }
    for conversation in db.conversations_with_preview()? {
        db.delete_preview(&conversation)?;
    }
    // The feature or the agent that waited for these is gone, and will ask again.
    for turn in db.open_turns()?.iter().filter(|turn| !turn.kind.answers_in_chat()) {
        db.end_turn(turn.id, &Ending::Stopped)?;
    }
    Ok(())
}

fn lanes_with_work(db: &Db) -> Result<Vec<Lane>> {
    let mut lanes = db.busy_lanes()?;
    lanes.extend(db.conversations_with_typing()?.into_iter().map(Lane::Conversation));
    Ok(lanes)
}

fn lanes_without_chats(db: &Db) -> Result<Vec<Lane>> {
    let mut lanes = db.busy_lanes()?;
    lanes.retain(|lane| match lane {
        Lane::Conversation(conversation) | Lane::BesideJob(conversation) | Lane::Background(conversation, _) => {
            conversation.is_terminal()
        }
        Lane::Call(_) | Lane::Delegate { .. } => true,
        Lane::Clones => false,
    });
    Ok(lanes)
}

fn set_aside(db: &Db, lane: &Lane, why: &str) -> Result<()> {
    let Some(TurnSummary { id, conversation, .. }) = db.set_aside_turn(lane, why)? else { return Ok(()) };
    let text =
        format!("Task {id} keeps failing inside me, so I have set it aside. `evie tasks {id}` shows it, and why.");
    db.send(&conversation, Message::plain(text)).map(drop)
}
