//! Publishing an event.

use std::path::Path;

use anyhow::Result;
use rusqlite::params;
use serde_json::json;

use super::event::NewEvent;
use crate::engine::{
    ids::EventId,
    store::{Db, Queue, sql::Json},
};

impl Db<'_> {
    /// After a folder has moved. An event holds its file's whole path, as does a job that waits with that picture.
    pub fn move_paths(&self, from: &Path, to: &Path) -> Result<()> {
        // As a JSON string begins.
        let [from, to] =
            [from, to].map(|dir| json!(dir.join("").to_string_lossy()).to_string().trim_end_matches('"').to_owned());
        self.execute("UPDATE events SET payload = replace(payload, ?1, ?2) WHERE instr(payload, ?1)", [&from, &to])?;
        let waiting = "UPDATE tasks SET details = replace(details, ?1, ?2), prompt = replace(prompt, ?1, ?2) WHERE finished IS NULL";
        self.execute(waiting, [&from, &to]).map(drop)
    }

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
