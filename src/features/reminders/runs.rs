//! How a schedule's runs have gone, and when its chat is told.

use anyhow::Result;

use super::store::{ScheduleId, change_progress};
use crate::engine::{
    log::{conversation::Conversation, message::Message},
    store::Db,
};

/// The chat is told when a schedule has failed this often in a row.
pub const REPORTED_FAILURES: u32 = 3;

pub struct RunHistory<'a> {
    pub id: ScheduleId,
    pub name: &'a str,
    pub chat: &'a Conversation,
}

impl RunHistory<'_> {
    pub fn add_success(&self, db: &Db, result: &str) -> Result<()> {
        self.end_failures(db)?;
        change_progress(db, self.id, |progress| {
            progress.last_success = Some(db.now);
            progress.last_result = Some(result.into());
        })
        .map(drop)
    }

    /// Tells the chat of the third failure in a row, and returns how many there have been.
    pub fn add_failure(&self, db: &Db, explanation: &str) -> Result<u32> {
        let progress = change_progress(db, self.id, |progress| {
            progress.failures = progress.failures.saturating_add(1);
            progress.gate_failed = false;
            progress.last_result = Some("failed".into());
        })?;
        let failures = progress.map_or(1, |progress| progress.failures);
        if failures == REPORTED_FAILURES {
            let news = format!("has failed {failures} times in a row");
            self.tell(db, &format!("{news}. {explanation} I will tell you when it works again."))?;
        }
        Ok(failures)
    }

    /// Returns whether the chat has yet to hear that the schedule is failing. A script's failure alone is not told.
    pub fn add_failed_turn(&self, db: &Db, explanation: &str) -> Result<bool> {
        let failures = self.add_failure(db, explanation)?;
        let mut was_told = false;
        change_progress(db, self.id, |progress| was_told = std::mem::replace(&mut progress.turn_failed, true))?;
        Ok(!was_told && failures < REPORTED_FAILURES)
    }

    /// Resets the count of failures. If the chat was told of them, it hears that they are over.
    pub fn end_failures(&self, db: &Db) -> Result<()> {
        let mut failures = 0;
        change_progress(db, self.id, |progress| {
            failures = std::mem::take(&mut progress.failures);
            progress.turn_failed = false;
        })?;
        if failures >= REPORTED_FAILURES { self.tell(db, "works again.") } else { Ok(()) }
    }

    pub fn tell(&self, db: &Db, news: &str) -> Result<()> {
        db.send(self.chat, Message::plain(format!("The schedule \"{}\" {news}", self.name))).map(drop)
    }
}
