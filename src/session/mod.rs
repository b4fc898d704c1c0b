//! Turns tasks into turns: one actor for each conversation, and at most one pi for each actor.

mod actor;
mod control;
mod outcome;
mod prompt;
mod record;
mod seat;
mod slots;
mod turn;

use std::{sync::Arc, time::Duration};

use actor::Actor;
use anyhow::Result;
use slots::Slots;

use crate::{
    app::App,
    ids::Conversation,
    lanes,
    notes::Notes,
    pi,
    store::{Db, Ending, Queue},
};

pub struct SessionManager {
    app: Arc<App>,
    slots: Arc<Slots>,
}

impl SessionManager {
    /// Clears up after a process that may have been killed. Nothing may take input before this.
    pub async fn recover(app: Arc<App>) -> Result<Self> {
        let recover = |notes: Notes| {
            pi::clear_stale_locks(&notes.config.state_dir, Duration::ZERO);
            if let Err(error) = notes.end_open_calls(None) {
                tracing::error!("cannot record what an interrupted turn changed: {error:#}");
            }
            Ok(())
        };
        app.notes(recover).await?;
        let cancel = |db: &Db| {
            db.open_questions()?
                .iter()
                .try_for_each(|question| db.settle(question.id, "Cancelled by a restart").map(drop))?;
            db.conversations_with_preview()?.iter().try_for_each(|conversation| db.delete_preview(conversation))?;
            // Whoever waited for these is gone, and will ask again.
            db.open_tasks()?
                .iter()
                .filter(|task| !task.speaks())
                .try_for_each(|task| db.end_task(task.id, &Ending::Stopped).map(drop))
        };
        app.store.insist(cancel).await;
        Ok(Self { slots: Arc::new(Slots::new(app.config().pi.max_processes)), app })
    }

    /// Returns after shutdown, when no pi is left. `terminal_only` leaves Telegram's tasks to the daemon.
    pub async fn run(self, terminal_only: bool) -> Result<()> {
        let busy = if terminal_only { terminal_lanes } else { |db: &Db| db.task_lanes() };
        let work = |lane| Actor::new(self.app.clone(), self.slots.clone(), lane).run();
        lanes::drain(&self.app.store, Queue::Tasks, &self.app.closing, busy, work).await
    }
}

fn terminal_lanes(db: &Db) -> Result<Vec<String>> {
    let is_chat = |lane: &String| lane.parse::<Conversation>().is_ok_and(|conversation| !conversation.is_terminal());
    Ok(db.task_lanes()?.into_iter().filter(|lane| !is_chat(lane)).collect())
}
