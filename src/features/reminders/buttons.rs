//! The buttons under a reminder.

use anyhow::Result;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::{
    changes, commands,
    control::ScheduleAction,
    presses::Answered,
    schedule::ScheduleSetup,
    snooze::Snooze,
    store::{ChatSchedule, Progress, ScheduleId, follow_up, put_chat_schedule, remove_schedule},
    visible::all_schedules,
};
use crate::{
    engine::{
        commands::{
            Commit, Input,
            buttons::{ButtonAction, Press},
            table::Users,
        },
        config::values::WrittenPrompt,
        ids::MessageId,
        log::{
            LogEntry,
            message::{Block, Message},
            transcript::BUTTON,
        },
        people::{names, viewer::Viewer},
        store::Db,
        trust::Trust,
    },
    sys::{
        random, text,
        timing::{self, Time},
    },
};

fn text_of(reminder: &Message) -> &str {
    reminder.blocks.first().map(Block::text).unwrap_or_default()
}

pub fn snoozed(until: Time, zone: Tz) -> String {
    format!("💤 Snoozed until {}", timing::local(until, zone))
}

/// Writes the outcome under the reminder, and tells the agent. False if a button was pressed before.
pub fn close_reminder(db: &Db, input: &Input, id: MessageId, reminder: &Message, outcome: &str) -> Result<bool> {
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
        if !close_reminder(db, &input, id, &reminder, &outcome)? {
            return Ok(None);
        }
        let turn = db.add_act(&input.act(cause_of_press(snooze)).with_trust(reminder.trust()))?;
        let follow_up = match cause.map(|cause| ScheduleId::behind(db, &cause)).transpose()?.flatten() {
            Some(sender) => follow_up(db, sender, id)?,
            None => None,
        };
        let until = until.map(|until| until.to_rfc3339());
        if let Some((repeats, mut schedule, progress)) = follow_up {
            let before = all_schedules(db, &viewer)?.into_iter().find(|entry| entry.id == Some(repeats));
            if until.is_some() {
                schedule.setup.start = until;
                put_chat_schedule(db, Some(repeats), &schedule, &progress)?;
            } else {
                remove_schedule(db, repeats)?;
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
                put_chat_schedule(db, None, &again, &Progress::starting(db, db.now))?,
                None,
            )?;
        }
        Ok(None)
    })
}

pub fn cause_of_press(snooze: Option<Snooze>) -> &'static str {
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

/// The buttons under a reminder, and those of `/schedules`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReminderButton {
    Done,
    Snooze {
        until: Snooze,
    },
    /// With the state of the schedule for which it was offered.
    Schedule(ScheduleId, ScheduleAction, Option<String>),
    /// Shows this page of the schedules, from 0.
    SchedulePage(usize),
    /// Shows one schedule, with its buttons.
    ShowSchedule(ScheduleId),
    /// Ends a schedule by which somebody else reminds this chat.
    Decline(ScheduleId),
}

impl ButtonAction for ReminderButton {
    fn users(&self) -> Users {
        // A reminder in a group is everybody's, and of the schedules a member finds only their own.
        if matches!(self, Self::Decline(_)) { Users::NotMembersInGroups } else { Users::All }
    }

    async fn press(self, Press { sender, input, message, entry }: Press<'_>) -> Commit {
        let viewer = sender.viewer.clone();
        match self {
            Self::Done => press(input, entry, message, None, viewer),
            Self::Snooze { until } => press(input, entry, message, Some(until), viewer),
            Self::Schedule(id, action, offered) => {
                input.reply_with(move |db, input| commands::act(db, &viewer, input, id, action, offered.as_deref()))
            }
            Self::ShowSchedule(id) => input.reply_with(move |db, input| commands::show(db, &viewer, input, id)),
            Self::SchedulePage(page) => input.reply_with(move |db, input| commands::page(db, &viewer, input, page)),
            Self::Decline(id) => input.reply_with(move |db, input| decline(db, &viewer, input, id)),
        }
    }
}
