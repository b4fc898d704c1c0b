//! How a schedule's runs have gone, and when its chat is told.

use anyhow::Result;

use crate::{
    ids::{Conversation, ScheduleId},
    message::Message,
    store::Db,
};

pub const LOUD_AFTER_FAILURES: u32 = 3;

pub struct TrackRecord<'a> {
    pub id: ScheduleId,
    pub name: &'a str,
    pub chat: &'a Conversation,
}

impl TrackRecord<'_> {
    pub fn add_success(&self, db: &Db, result: &str) -> Result<()> {
        self.end_failures(db)?;
        db.change_progress(self.id, |progress| {
            progress.last_success = Some(db.now);
            progress.last_result = Some(result.into());
        })
        .map(drop)
    }

    /// Tells the chat of the third failure in a row, and returns how many there have been.
    pub fn add_failure(&self, db: &Db, explanation: &str) -> Result<u32> {
        let progress = db.change_progress(self.id, |progress| {
            progress.failures = progress.failures.saturating_add(1);
            progress.gate_failed = false;
            progress.last_result = Some("failed".into());
        })?;
        let failures = progress.map_or(1, |progress| progress.failures);
        if failures == LOUD_AFTER_FAILURES {
            let news = format!("has failed {failures} times in a row");
            self.tell(db, &format!("{news}. {explanation} I will tell you when it works again."))?;
        }
        Ok(failures)
    }

    /// Tells the chat, if it was told of them.
    pub(super) fn end_failures(&self, db: &Db) -> Result<()> {
        let mut failures = 0;
        db.change_progress(self.id, |progress| failures = std::mem::take(&mut progress.failures))?;
        if failures >= LOUD_AFTER_FAILURES { self.tell(db, "works again.") } else { Ok(()) }
    }

    pub(super) fn tell(&self, db: &Db, news: &str) -> Result<()> {
        db.send(self.chat, Message::plain(format!("The schedule \"{}\" {news}", self.name))).map(drop)
    }
}
