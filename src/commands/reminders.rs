//! The buttons under a reminder, and under a checkbox that has rung.

use anyhow::Result;
use chrono_tz::Tz;

use super::{Commands, Commit, Input};
use crate::{
    config::Config,
    domain::{
        ids::{MessageId, ScheduleId},
        message::{Block, Message, RungCheckbox},
        setup::{WrittenPrompt, schedule::ScheduleSetup},
        snooze::Snooze,
        timing::{self, Time},
    },
    guard::{household, people},
    notes::vault::Edit,
    store::{BUTTON, Cause, ChatSchedule, Db, LogEntry, Progress},
    sys::{random, text},
};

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
pub fn press(input: &Input, entry: &LogEntry, reminder: &Message, snooze: Option<Snooze>, zone: Tz) -> Commit {
    let (input, id, cause, reminder) = (input.clone(), entry.id, entry.cause.clone(), reminder.clone());
    Box::new(move |db| {
        let until = snooze.map(|snooze| snooze.until(db.now, zone)).transpose()?;
        if !close(db, &input, id, &reminder, &until.map_or("✅ Done".into(), |until| snoozed(until, zone)))? {
            return Ok(None);
        }
        let follow_up = if let Some(Cause::Schedule(sender)) = cause { db.follow_up(sender, id)? } else { None };
        match (until.map(|until| until.to_rfc3339()), follow_up) {
            (None, None) => {}
            (None, Some((repeats, ..))) => db.remove_schedule(repeats)?,
            (start, Some((repeats, mut schedule, progress))) => {
                schedule.setup.start = start;
                db.put_chat_schedule(Some(repeats), &schedule, &progress)?;
            }
            (at, None) => {
                let setup = ScheduleSetup {
                    // The agent can name a schedule too, and must not be able to guess this one.
                    name: Some(format!("snooze-{id}-{}", random::hex(3)?)),
                    at,
                    message: Some(WrittenPrompt::Literal { literal: text_of(&reminder).into() }),
                    ..ScheduleSetup::default()
                };
                let Input { conversation, person, .. } = input;
                let again = ChatSchedule { conversation, person, trust: reminder.trust(), setup, recipient: None };
                db.put_chat_schedule(None, &again, &Progress::starting(db.now))?;
            }
        }
        Ok(None)
    })
}

/// Removes another person's schedule that reminds this chat, and tells them.
pub fn decline(db: &Db, config: &Config, input: &Input, id: ScheduleId) -> Result<Message> {
    let chat = &input.conversation.chat;
    let mut all = people::all_schedules(db, config)?.into_iter();
    let Some(entry) = all.find(|entry| entry.id == Some(id) && entry.recipient() == Some(chat)) else {
        return Ok(Message::plain("Those have ended already."));
    };
    entry.remove(db)?;
    let news = format!("{} has stopped your reminder: {}", household::name_of(db, config, Some(chat))?, entry.title());
    entry
        .target
        .iter()
        .try_for_each(|sender| db.send(sender, Message::plain(&news).with_trust(entry.trust)).map(drop))?;
    Ok(Message::plain("Stopped. I have told the sender."))
}

impl Commands {
    pub(super) async fn press_checkbox(
        &self,
        input: &Input,
        id: MessageId,
        reminder: &Message,
        rung: RungCheckbox,
        snooze: Option<Snooze>,
    ) -> Result<Commit> {
        let zone = self.config.get().zone;
        let (edit, done) = match snooze.map(|snooze| snooze.until(self.store.now(), zone)).transpose()? {
            Some(until) => (Edit::RingAt(until.with_timezone(&zone).naive_local()), snoozed(until, zone)),
            None => (Edit::Tick, "✅ Done, and ticked in the note.".into()),
        };
        let Some(remark) = self.notes.run(move |notes| notes.edit_rung_checkbox(&rung, edit)).await? else {
            let outcome = "It has been ticked, changed or removed in the note meanwhile, so I changed nothing.";
            return Ok(Box::new(move |db| db.close_buttons(id, outcome).map(|_| None)));
        };
        let (input, reminder) = (input.clone(), reminder.clone());
        Ok(Box::new(move |db| close(db, &input, id, &reminder, &(done + &remark)).map(|_| None)))
    }
}
