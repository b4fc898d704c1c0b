//! The buttons under a reminder, and under a checkbox that has rung.

use anyhow::Result;
use chrono_tz::Tz;

use crate::{engine::{commands::{Commit, Input, Sender}, config::values::WrittenPrompt, ids::{MessageId, ScheduleId}, log::{Cause, LogEntry, message::{Block, Message, RungCheckbox}, transcript::BUTTON}, people::{names, viewer::Viewer}, store::Db, trust::Trust}, features::notes::checkboxes::CheckboxEdit, sys::{random, text, timing::{Time, self}}};
use super::{changes, presses::Answered, schedule::ScheduleSetup, snooze::Snooze, store::{ChatSchedule, Progress}, visible::all_schedules};

fn text_of(reminder: &Message) -> &str {
    reminder.blocks.first().map(Block::text).unwrap_or_default()
}

fn snoozed(until: Time, zone: Tz) -> String {
    format!("💤 Snoozed until {}", timing::local(until, zone))
}

/// Writes the outcome under the reminder, and tells the agent. False if a button was pressed before.
fn close(db: &Db, input: &Input, id: MessageId, reminder: &Message, outcome: &str) -> Result<bool> {
    if !db.close_buttons(id, outcome)? {
        return Ok(false);
    }
    let record = format!("{outcome}: {}", text::one_line(text_of(reminder), 300));
    db.add_context(&input.conversation, &format!("The user pressed a reminder's button. {record}"), reminder.trust())?;
    db.record_said(&input.conversation, BUTTON, &record, reminder.trust()).map(|()| true)
}

/// Done or, with `snooze`, later.
pub fn press(input: &Input, entry: &LogEntry, reminder: &Message, snooze: Option<Snooze>, viewer: Viewer) -> Commit {
    let (input, id, cause, reminder) = (input.clone(), entry.id, entry.cause.clone(), reminder.clone());
    Box::new(move |db| {
        let until = snooze.map(|snooze| snooze.until(db.now, viewer.zone)).transpose()?;
        let outcome = until.map_or("✅ Done".into(), |until| snoozed(until, viewer.zone));
        if !close(db, &input, id, &reminder, &outcome)? {
            return Ok(None);
        }
        let turn = db.add_act(&input.act(pressed(snooze)).with_trust(reminder.trust()))?;
        let follow_up = if let Some(Cause::Schedule(sender)) = cause { db.follow_up(sender, id)? } else { None };
        let until = until.map(|until| until.to_rfc3339());
        if let Some((repeats, mut schedule, progress)) = follow_up {
            let before = all_schedules(db, &viewer)?.into_iter().find(|entry| entry.id == Some(repeats));
            if until.is_some() {
                schedule.setup.start = until;
                db.put_chat_schedule(Some(repeats), &schedule, &progress)?;
            } else {
                db.remove_schedule(repeats)?;
            }
            return changes::record(db, &viewer, turn, repeats, before.as_ref()).map(|_| None);
        }
        let Input { conversation, person, .. } = input;
        let line = format!("{outcome}: {}", text::one_line(&text::visible(text_of(&reminder)), 80));
        db.record(turn, &Answered { reminder: id, line, person: person.clone(), conversation: conversation.clone() })?;
        if until.is_some() {
            let setup = ScheduleSetup {
                // The agent can name a schedule too, and must not be able to guess this one.
                name: Some(format!("snooze-{id}-{}", random::hex(3)?)),
                at: until,
                message: Some(WrittenPrompt::Literal { literal: text_of(&reminder).into() }),
                ..ScheduleSetup::default()
            };
            let again = ChatSchedule { conversation, person, trust: reminder.trust(), setup, recipient: None };
            changes::record(
                db,
                &viewer,
                turn,
                db.put_chat_schedule(None, &again, &Progress::starting(db, db.now))?,
                None,
            )?;
        }
        Ok(None)
    })
}

fn pressed(snooze: Option<Snooze>) -> &'static str {
    if snooze.is_some() { "Pressed Snooze" } else { "Pressed Done" }
}

/// Removes another person's schedule that reminds this chat, and tells them.
pub fn decline(db: &Db, viewer: &Viewer, input: &Input, id: ScheduleId) -> Result<Message> {
    let chat = &input.conversation.chat;
    let mut all = all_schedules(db, viewer)?.into_iter();
    let Some(entry) = all.find(|entry| entry.id == Some(id) && entry.recipient() == Some(chat)) else {
        return Ok(Message::plain("Those have ended already."));
    };
    entry.remove(db)?;
    let turn = db.add_act(&input.act("Stopped somebody's reminders").with_trust(Trust::Outside))?;
    changes::record_decline(db, viewer, turn, id, &entry)?;
    let news =
        format!("{} has stopped your reminder: {}", names::name_of(db, &viewer.config, Some(chat))?, entry.title());
    entry
        .target
        .iter()
        .try_for_each(|sender| db.send(sender, Message::plain(&news).with_trust(entry.trust)).map(drop))?;
    Ok(Message::plain("Stopped. I have told the sender."))
}

impl Sender {
    pub async fn press_checkbox(
        &self,
        input: &Input,
        id: MessageId,
        reminder: &Message,
        rung: RungCheckbox,
        snooze: Option<Snooze>,
    ) -> Result<Commit> {
        let zone = self.viewer.clone().zone;
        let (edit, done) = match snooze.map(|snooze| snooze.until(self.store.now(), zone)).transpose()? {
            Some(until) => (CheckboxEdit::RingAt(until.with_timezone(&zone).naive_local()), snoozed(until, zone)),
            None => (CheckboxEdit::Tick, "✅ Done, and ticked in the note.".into()),
        };
        let act = input.act(pressed(snooze)).with_trust(reminder.trust());
        let Some(remark) = self.notes.run(move |notes| notes.edit_rung_checkbox(&act, &rung, edit)).await? else {
            let outcome = "It has been ticked, changed or removed in the note meanwhile, so I changed nothing.";
            return Ok(Box::new(move |db| db.close_buttons(id, outcome).map(|_| None)));
        };
        let (input, reminder) = (input.clone(), reminder.clone());
        Ok(Box::new(move |db| close(db, &input, id, &reminder, &(done + &remark)).map(|_| None)))
    }
}
