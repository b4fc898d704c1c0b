//! Events, and what routes have pending.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use rusqlite::{Row, params};

use super::event::{Event, NewEvent, Pattern, RouteOutcome};
use crate::{
    engine::{
        ids::EventId,
        store::{
            Db, Queue,
            sql::{Json, json, time},
        },
    },
    sys::timing::Time,
};

/// A match that waits.
pub struct Run {
    pub id: i64,
    pub event: Event,
    pub is_debounced: bool,
    pub due: Time,
    pub tries: u32,
}

fn event(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.get("id")?,
        topic: row.get("topic")?,
        // One that cannot be read back must not block those behind it.
        payload: json(row, "payload")
            .or_else(|_| row.get("payload").map(|text: String| serde_json::json!({ "text": text })))?,
        hops: row.get("hops")?,
        time: time(row, "created")?,
        outcomes: row.get::<_, Option<Json<_>>>("outcomes")?.map(|Json(outcomes)| outcomes),
    })
}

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
        self.wake(Queue::Events);
        let row = params![new.topic, Json(&new.payload), new.hops, self.now_ms()];
        Ok(Some(EventId(self.insert("INSERT INTO events VALUES (NULL, ?, ?, ?, NULL, ?)", row)?)))
    }

    pub fn first_unrouted(&self) -> Result<Option<EventId>> {
        Ok(self.column("SELECT id FROM events WHERE outcomes IS NULL ORDER BY id LIMIT 1", [])?.pop())
    }

    pub fn next_unrouted(&self) -> Result<Option<Event>> {
        self.row("SELECT * FROM events WHERE outcomes IS NULL ORDER BY id LIMIT 1", [], event)
    }

    pub fn set_outcomes(&self, id: EventId, outcomes: &[RouteOutcome]) -> Result<()> {
        self.wake(Queue::Events);
        self.execute("UPDATE events SET outcomes = ? WHERE id = ?", params![Json(outcomes), id]).map(drop)
    }

    pub fn add_outcome(&self, id: EventId, route: &str, outcome: &str) -> Result<()> {
        self.wake(Queue::Events);
        let sql = "UPDATE events SET outcomes = json_insert(outcomes, '$[#]', json(?)) WHERE id = ?";
        self.execute(sql, params![Json(RouteOutcome::new(route, outcome)), id]).map(drop)
    }

    /// The last `limit` events on matching topics, oldest first.
    pub fn recent_events(&self, pattern: &Pattern, limit: usize) -> Result<Vec<Event>> {
        let mut statement = self.sql.prepare_cached("SELECT * FROM events ORDER BY id DESC")?;
        let matching = |row: &Row| pattern.matches(row.get_ref("topic")?.as_str()?).then(|| event(row)).transpose();
        let newest = statement
            .query_map([], matching)?
            .filter_map(Result::transpose)
            .take(limit)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(newest.into_iter().rev().collect())
    }

    /// By route, what it last did and when, among the latest `limit` events.
    pub fn last_outcomes(&self, limit: usize) -> Result<HashMap<String, (Time, String)>> {
        let sql = "SELECT value ->> 'route', value ->> 'text', created
                   FROM (SELECT id AS event, outcomes, created FROM events ORDER BY id DESC LIMIT ?), json_each(outcomes)
                   ORDER BY event, key";
        Ok(self
            .rows(sql, [limit], |row| Ok((row.get(0)?, (time(row, "created")?, row.get(1)?))))?
            .into_iter()
            .collect())
    }

    pub fn event(&self, id: EventId) -> Result<Option<Event>> {
        self.row("SELECT * FROM events WHERE id = ?", [id], event)
    }

    pub fn last_routed(&self) -> Result<Option<EventId>> {
        Ok(self.column("SELECT id FROM events WHERE outcomes IS NOT NULL ORDER BY id DESC LIMIT 1", [])?.pop())
    }

    pub fn routed_after(&self, after: Option<EventId>) -> Result<Vec<Event>> {
        let sql = "SELECT * FROM events WHERE id > coalesce(?, 0) AND outcomes IS NOT NULL ORDER BY id LIMIT 20";
        self.rows(sql, [after], event)
    }

    /// A rate limit that outlives a restart. It counts one more under `key`, unless `period` has had `limit` already.
    pub fn admit(&self, key: &str, limit: u32, period: Duration) -> Result<bool> {
        let sql = "INSERT INTO windows VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE
                   SET count = iif(until > ?3, count + 1, 1), until = iif(until > ?3, until, ?2)
                   WHERE until <= ?3 OR count < ?4";
        Ok(self.execute(sql, params![key, (self.now + period).timestamp_millis(), self.now_ms(), limit])? > 0)
    }

    /// When [`Self::admit`] begins to count anew.
    pub fn window_end(&self, key: &str) -> Result<Option<Time>> {
        self.row("SELECT until FROM windows WHERE key = ?", [key], |row| time(row, "until"))
    }

    /// With a `debounce_key`, it takes the place of the run that waits under that key.
    pub fn add_run(&self, route: &str, debounce_key: Option<&str>, event: EventId, due: Time) -> Result<()> {
        let sql = "DELETE FROM route_runs WHERE route = ? AND debounce_key = ? AND tries = 0 RETURNING event";
        for replaced in self.column(sql, params![route, debounce_key])? {
            self.add_outcome(replaced, route, &format!("replaced by event {event}"))?;
        }
        self.wake(Queue::Routes);
        let row = params![route, debounce_key, event, due.timestamp_millis()];
        self.insert("INSERT INTO route_runs VALUES (NULL, ?, ?, ?, ?, 0)", row).map(drop)
    }

    pub fn has_runs(&self, route: &str, at_least: usize) -> Result<bool> {
        // Counting a long queue for each event of a flood would take ever longer.
        let span = "SELECT coalesce((SELECT max(id) FROM route_runs) - (SELECT min(id) FROM route_runs) + 1, 0)";
        let count = "SELECT count(*) FROM (SELECT 1 FROM route_runs WHERE route = ? LIMIT ?)";
        Ok(self.count(span, [])? >= at_least && self.count(count, params![route, at_least])? >= at_least)
    }

    /// Whether one of the latest runs is for the same topic and payload, and has yet to start.
    pub fn has_twin_run(&self, route: &str, event: &Event) -> Result<bool> {
        let sql =
            "SELECT count(*) FROM (SELECT event, tries FROM route_runs WHERE route = ? ORDER BY due DESC LIMIT 200)
                   JOIN events ON events.id = event WHERE tries = 0 AND topic = ? AND payload = ?";
        Ok(self.count(sql, params![route, event.topic, Json(&event.payload)])? > 0)
    }

    pub fn routes_with_runs(&self) -> Result<Vec<String>> {
        self.column("SELECT DISTINCT route FROM route_runs", [])
    }

    pub fn next_run(&self, route: &str) -> Result<Option<Run>> {
        let sql = "SELECT events.*, r.id AS run, debounce_key IS NOT NULL AS is_debounced, due, tries
                   FROM route_runs r JOIN events ON events.id = event WHERE route = ? ORDER BY due, r.id LIMIT 1";
        self.row(sql, [route], |row| {
            let is_debounced = row.get("is_debounced")?;
            let tries = row.get("tries")?;
            Ok(Run { id: row.get("run")?, event: event(row)?, is_debounced, due: time(row, "due")?, tries })
        })
    }

    /// A run that has started is past its debounce.
    pub fn start_run(&self, run: &Run) -> Result<()> {
        self.execute("UPDATE route_runs SET tries = tries + 1, debounce_key = NULL WHERE id = ?", [run.id]).map(drop)
    }

    pub fn end_run(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM route_runs WHERE id = ?", [id]).map(drop)
    }

    pub fn prune_events(&self, age: Duration) -> Result<()> {
        let sql = "DELETE FROM events WHERE created < ? AND outcomes IS NOT NULL
                   AND id NOT IN (SELECT event FROM route_runs)";
        self.execute(sql, [self.ago_ms(age)])?;
        // An id must outlast the gap between two runs of its source, however short events are kept.
        self.execute(
            "DELETE FROM event_keys WHERE seen < ?",
            [self.ago_ms(age.max(Duration::from_secs(90 * 24 * 3600)))],
        )?;
        self.execute("DELETE FROM windows WHERE until < ?", [self.ago_ms(Duration::ZERO)]).map(drop)
    }
}
