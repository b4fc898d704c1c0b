//! Publishing an event.

use anyhow::Result;
use rusqlite::params;

use super::event::NewEvent;
use crate::engine::{
    ids::EventId,
    store::{Db, Queue, sql::Json},
};

impl Db<'_> {
    /// `None` for a duplicate.
    pub fn publish(&self, new: &NewEvent) -> Result<Option<EventId>> {
        if let Some(key) = &new.key {
            let is_known = self.count("SELECT count(*) FROM event_keys WHERE key = ?", [key])? > 0;
            // An id that a source keeps reporting is never forgotten.
            self.execute(
                "INSERT INTO event_keys VALUES (?1, ?2) ON CONFLICT DO UPDATE SET seen = ?2",
                params![key, self.now_ms()],
            )?;
            if is_known {
                return Ok(None);
            }
        }
        self.wake(Queue::EVENTS);
        let row = params![new.topic, Json(&new.payload), new.hops, self.now_ms()];
        Ok(Some(EventId(self.insert("INSERT INTO events VALUES (NULL, ?, ?, ?, NULL, ?)", row)?)))
    }
}
