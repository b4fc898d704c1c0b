//! Pause, Resume, Done and Snooze on the receipt, and their undo.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    changes::{self, entry},
    list::ScheduleEntry,
    store::ScheduleId,
};
use crate::{
    engine::{
        ids::{MessageId, TurnId},
        journal::{entries::Change, stored::Stored},
        log::{Body, LogEntry, conversation::Conversation},
        people::{person::Person, viewer::Viewer},
        store::Db,
    },
    sys::text,
};

/// A schedule has been paused or resumed.
#[derive(Serialize, Deserialize)]
pub struct Pause {
    schedule: ScheduleId,
    title: String,
    is_paused: bool,
    /// Who made it, and where. `None` for one of the config.
    maker: Option<(Person, Conversation)>,
}

/// Returns what to tell the user.
pub fn set_paused(db: &Db, viewer: &Viewer, turn: TurnId, schedule: &ScheduleEntry, is_paused: bool) -> Result<String> {
    let id = schedule.ensure_row(db)?;
    let said = if is_paused { schedule.pause(db)? } else { schedule.resume(db)? };
    if entry(db, viewer, id)?.is_none() {
        changes::record(db, viewer, turn, id, Some(schedule))?;
    } else if schedule.progress.paused != is_paused {
        let maker = schedule.from_chat.clone().map(|it| (it.person, it.conversation));
        db.record(turn, &Pause { schedule: id, title: text::visible(&schedule.title()), is_paused, maker })?;
    }
    Ok(said)
}

impl Change for Pause {
    const KIND: &str = "pause";

    fn subject(&self) -> Vec<u8> {
        self.schedule.to_string().into()
    }
}

impl Stored for Pause {
    fn line(&self) -> String {
        format!("⏰ {}: {}", if self.is_paused { "Paused" } else { "Resumed" }, self.title)
    }

    fn is_visible(&self, db: &Db, viewer: &Viewer) -> Result<bool> {
        self.maker.as_ref().map_or(Ok(!viewer.is_member()), |(person, chat)| viewer.sees_work_of(db, person, chat))
    }

    fn take_back(&self, first: &Self, db: &Db, viewer: &Viewer, undo: TurnId) -> Result<Option<&'static str>> {
        let Some(schedule) = entry(db, viewer, self.schedule)? else { return Ok(Some("it has been removed since")) };
        set_paused(db, viewer, undo, &schedule, !first.is_paused).map(|_| None)
    }
}

/// A reminder's buttons have been closed. Its undo sends it again.
#[derive(Serialize, Deserialize)]
pub struct Answered {
    pub reminder: MessageId,
    pub line: String,
    pub person: Person,
    pub conversation: Conversation,
}

impl Change for Answered {
    const KIND: &str = "answered";

    fn subject(&self) -> Vec<u8> {
        self.reminder.to_string().into()
    }
}

impl Stored for Answered {
    fn line(&self) -> String {
        self.line.clone()
    }

    fn is_visible(&self, db: &Db, viewer: &Viewer) -> Result<bool> {
        viewer.sees_work_of(db, &self.person, &self.conversation)
    }

    fn take_back(&self, _: &Self, db: &Db, _: &Viewer, _: TurnId) -> Result<Option<&'static str>> {
        let Some(LogEntry { body: Body::New(message), conversation, cause: Some(cause), .. }) =
            db.log_entry(self.reminder)?
        else {
            return Ok(Some("that reminder is too long ago"));
        };
        db.send_for(cause, &conversation, message).map(|_| None)
    }
}
