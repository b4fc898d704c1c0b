//! Undo: whether a turn can be taken back, and what the user and the agent are told of it.

use anyhow::Result;

use super::Notes;
use crate::{
    ids::TaskId,
    message::{Action, Button, Message},
    store::Ending,
    task::{Control, NewTask},
};

const MAX_REFUSALS_SHOWN: usize = 20;

pub struct Undone {
    /// Every file is as it was, later edits aside.
    pub complete: bool,
    /// Nothing was done, because the turn overlapped with other work.
    pub needs_confirming: bool,
    pub message: Message,
}

impl Undone {
    fn nothing(why: String) -> Self {
        Self { complete: false, needs_confirming: false, message: Message::plain(why) }
    }
}

impl Notes<'_> {
    /// The undo is a turn of its own, so it can be undone. `confirmed` goes ahead where calls overlapped.
    pub fn undo(&self, task: TaskId, confirmed: bool) -> Result<Undone> {
        let lock = self.lock();
        let (conversation, turn) =
            self.store.run_blocking(|db| Ok((db.conversation_of_changes(task)?, db.task(task)?)))?;
        let mut files = self.file_changes(task)?;
        let Some(conversation) = conversation.filter(|_| !files.is_empty()) else {
            return Ok(Undone::nothing(format!(
                "Turn {task} changed no notes, or is older than the history. /changes lists the turns."
            )));
        };
        if turn.is_some_and(|turn| !turn.state.is_finished()) {
            return Ok(Undone::nothing(format!("Turn {task} is still running. Wait for it, or send /stop.")));
        }
        files.retain(|file| file.steps.iter().all(|step| step.undone_by.is_none()));
        if files.is_empty() {
            return Ok(Undone::nothing(format!("Turn {task} is undone already. /changes lists the turns.")));
        }
        if !confirmed && files.iter().flat_map(|file| &file.steps).any(|step| step.shared) {
            let question = format!(
                "Turn {task} overlapped with other work on the notes, so undoing it may take that back too. Undo it \
                 anyway?"
            );
            let message = Message::plain(question)
                .and_buttons([Button::new("Undo anyway", Action::Undo { task, confirmed: true })]);
            return Ok(Undone { complete: false, needs_confirming: true, message });
        }

        let undo = self.store.run_blocking(|db| {
            let id = db.enqueue(&NewTask::control(&conversation, format!("/undo {task}"), Control::Undo))?;
            db.end_task(id, &Ending::Done(String::new())).map(|_| id)
        })?;
        let refusals = self.take_back(files, task, undo)?;
        drop(lock);

        let receipt = self.close_turn(undo)?;
        let heading = match (&receipt, refusals.is_empty()) {
            (_, true) => format!("Undid turn {task}."),
            (Some(_), false) => format!("Undid part of turn {task}. Left as they are:"),
            (None, false) => format!("Could not undo turn {task}. Left as they are:"),
        };
        let more = refusals
            .len()
            .checked_sub(MAX_REFUSALS_SHOWN)
            .filter(|more| *more > 0)
            .map(|more| format!("… and {more} more"));
        let report = [heading].into_iter().chain(refusals.iter().take(MAX_REFUSALS_SHOWN).cloned()).chain(more);
        let mut message = Message::plain(report.collect::<Vec<_>>().join("\n"));
        if let Some(receipt) = receipt {
            let aside = format!(
                "The user undid the changes of an earlier turn. Read these again before you edit them:\n{}",
                receipt.lines.join("\n")
            );
            self.store.run_blocking(|db| db.add_aside(&conversation, &aside, false))?;
            let listed = receipt.message();
            message = Message { buttons: listed.buttons.clone(), ..message.and_plain(listed.text()) };
        }
        Ok(Undone { complete: refusals.is_empty(), needs_confirming: false, message })
    }
}
