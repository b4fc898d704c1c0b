//! The buttons under a checkbox that has rung.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        commands::{
            Commit, Input, Sender,
            buttons::{ButtonAction, Press},
            table::Users,
        },
        ids::MessageId,
        log::message::Message,
    },
    features::{
        notes::{CheckboxEdit, RungCheckbox, edit_rung_checkbox},
        reminders::{Snooze, cause_of_press, close_reminder, snoozed},
    },
};

async fn press_checkbox(
    sender: &Sender,
    input: &Input,
    id: MessageId,
    reminder: &Message,
    rung: RungCheckbox,
    snooze: Option<Snooze>,
) -> Result<Commit> {
    let zone = sender.viewer.zone;
    let (edit, done) = match snooze.map(|snooze| snooze.until(sender.store.now(), zone)).transpose()? {
        Some(until) => (CheckboxEdit::RingAt(until.with_timezone(&zone).naive_local()), snoozed(until, zone)),
        None => (CheckboxEdit::Tick, "✅ Done, and ticked in the note.".into()),
    };
    let act = input.act(cause_of_press(snooze)).with_trust(reminder.trust());
    let Some(remark) = sender.notes.run(move |notes| edit_rung_checkbox(notes, &act, &rung, edit)).await? else {
        let outcome = "It has been ticked, changed or removed in the note meanwhile, so I changed nothing.";
        return Ok(Box::new(move |db| db.close_buttons(id, outcome).map(|_| None)));
    };
    let (input, reminder) = (input.clone(), reminder.clone());
    Ok(Box::new(move |db| close_reminder(db, &input, id, &reminder, &(done + &remark)).map(|_| None)))
}

/// Ticks a checkbox that has rung, or has it ring again later.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckboxButton {
    Checkbox { rung: RungCheckbox, snooze: Option<Snooze> },
}

impl ButtonAction for CheckboxButton {
    fn users(&self) -> Users {
        Users::NotMembersInGroups
    }

    async fn press(self, Press { sender, input, message, entry }: Press<'_>) -> Commit {
        let Self::Checkbox { rung, snooze } = self;
        let pressed = press_checkbox(sender, input, entry.id, message, rung, snooze).await;
        pressed.unwrap_or_else(|error| sender.report(input, "The note is not changed", &error))
    }
}
