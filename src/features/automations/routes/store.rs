//! Stored events, and what routes have pending.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use chrono::TimeDelta;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    engine::{
        events::event::Pattern,
        ids::EventId,
        store::{
            Db, Queue,
            sql::{Json, json, time},
        },
    },
    sys::{redact, timing::Time},
};

pub const RUNS: Queue = Queue("runs");

/// A match that waits.
pub struct Run {
    pub id: i64,
    pub event: Event,
    pub is_debounced: bool,
    pub due: Time,
    pub tries: u32,
}

pub fn event(row: &Row) -> rusqlite::Result<Event> {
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

pub fn first_unrouted(db: &Db) -> Result<Option<EventId>> {
    Ok(db.column("SELECT id FROM events WHERE outcomes IS NULL ORDER BY id LIMIT 1", [])?.pop())
}

pub fn next_unrouted(db: &Db) -> Result<Option<Event>> {
    db.row("SELECT * FROM events WHERE outcomes IS NULL ORDER BY id LIMIT 1", [], event)
}

pub fn set_outcomes(db: &Db, id: EventId, outcomes: &[RouteOutcome]) -> Result<()> {
    db.wake(Queue::EVENTS);
    db.execute("UPDATE events SET outcomes = ? WHERE id = ?", params![Json(outcomes), id]).map(drop)
}

pub fn add_outcome(db: &Db, id: EventId, route: &str, outcome: &str) -> Result<()> {
    db.wake(Queue::EVENTS);
    let sql = "UPDATE events SET outcomes = json_insert(outcomes, '$[#]', json(?)) WHERE id = ?";
    db.execute(sql, params![Json(RouteOutcome::new(route, outcome)), id]).map(drop)
}

/// The last `limit` events on matching topics, oldest first.
pub fn recent_events(db: &Db, pattern: &Pattern, limit: usize) -> Result<Vec<Event>> {
    let mut statement = db.sql.prepare_cached("SELECT * FROM events ORDER BY id DESC")?;
    let matching = |row: &Row| pattern.matches(row.get_ref("topic")?.as_str()?).then(|| event(row)).transpose();
    let newest =
        statement.query_map([], matching)?.filter_map(Result::transpose).take(limit).collect::<Result<Vec<_>, _>>()?;
    Ok(newest.into_iter().rev().collect())
}

/// By route, what it last did and when, among the latest `limit` events.
pub fn last_outcomes(db: &Db, limit: usize) -> Result<HashMap<String, (Time, String)>> {
    let sql = "SELECT value ->> 'route', value ->> 'text', created
               FROM (SELECT id AS event, outcomes, created FROM events ORDER BY id DESC LIMIT ?), json_each(outcomes)
               ORDER BY event, key";
    Ok(db.rows(sql, [limit], |row| Ok((row.get(0)?, (time(row, "created")?, row.get(1)?))))?.into_iter().collect())
}

pub fn find_event(db: &Db, id: EventId) -> Result<Option<Event>> {
    db.row("SELECT * FROM events WHERE id = ?", [id], event)
}

pub fn last_routed(db: &Db) -> Result<Option<EventId>> {
    Ok(db.column("SELECT id FROM events WHERE outcomes IS NOT NULL ORDER BY id DESC LIMIT 1", [])?.pop())
}

pub fn routed_after(db: &Db, after: Option<EventId>) -> Result<Vec<Event>> {
    let sql = "SELECT * FROM events WHERE id > coalesce(?, 0) AND outcomes IS NOT NULL ORDER BY id LIMIT 20";
    db.rows(sql, [after], event)
}

/// With a `debounce_key`, it takes the place of the run that waits under that key.
pub fn add_run(db: &Db, route: &str, debounce_key: Option<&str>, event: EventId, due: Time) -> Result<()> {
    let sql = "DELETE FROM route_runs WHERE route = ? AND debounce_key = ? AND tries = 0 RETURNING event";
    for replaced in db.column(sql, params![route, debounce_key])? {
        add_outcome(db, replaced, route, &format!("replaced by event {event}"))?;
    }
    db.wake(RUNS);
    let row = params![route, debounce_key, event, due.timestamp_millis()];
    db.insert("INSERT INTO route_runs VALUES (NULL, ?, ?, ?, ?, 0)", row).map(drop)
}

pub fn has_runs(db: &Db, route: &str, at_least: usize) -> Result<bool> {
    // Counting a long queue for each event of a flood would take ever longer.
    let span = "SELECT coalesce((SELECT max(id) FROM route_runs) - (SELECT min(id) FROM route_runs) + 1, 0)";
    let count = "SELECT count(*) FROM (SELECT 1 FROM route_runs WHERE route = ? LIMIT ?)";
    Ok(db.count(span, [])? >= at_least && db.count(count, params![route, at_least])? >= at_least)
}

/// Whether one of the latest runs is for the same topic and payload, and has yet to start.
pub fn has_twin_run(db: &Db, route: &str, event: &Event) -> Result<bool> {
    let sql = "SELECT count(*) FROM (SELECT event, tries FROM route_runs WHERE route = ? ORDER BY due DESC LIMIT 200)
               JOIN events ON events.id = event WHERE tries = 0 AND topic = ? AND payload = ?";
    Ok(db.count(sql, params![route, event.topic, Json(&event.payload)])? > 0)
}

pub fn routes_with_runs(db: &Db) -> Result<Vec<String>> {
    db.column("SELECT DISTINCT route FROM route_runs", [])
}

pub fn next_run(db: &Db, route: &str) -> Result<Option<Run>> {
    let sql = "SELECT events.*, r.id AS run, debounce_key IS NOT NULL AS is_debounced, due, tries
               FROM route_runs r JOIN events ON events.id = event WHERE route = ? ORDER BY due, r.id LIMIT 1";
    db.row(sql, [route], |row| {
        let is_debounced = row.get("is_debounced")?;
        let tries = row.get("tries")?;
        Ok(Run { id: row.get("run")?, event: event(row)?, is_debounced, due: time(row, "due")?, tries })
    })
}

/// A run that has started is past its debounce.
pub fn start_run(db: &Db, run: &Run) -> Result<()> {
    db.execute("UPDATE route_runs SET tries = tries + 1, debounce_key = NULL WHERE id = ?", [run.id]).map(drop)
}

pub fn end_run(db: &Db, id: i64) -> Result<()> {
    db.execute("DELETE FROM route_runs WHERE id = ?", [id]).map(drop)
}

pub fn prune_events(db: &Db, age: Duration) -> Result<()> {
    let sql = "DELETE FROM events WHERE created < ? AND outcomes IS NOT NULL
               AND id NOT IN (SELECT event FROM route_runs)";
    db.execute(sql, [db.ago_ms(age)])?;
    // An id must outlast the gap between two runs of its source, however short events are kept.
    db.execute("DELETE FROM event_keys WHERE seen < ?", [db.ago_ms(age.max(Duration::from_secs(90 * 24 * 3600)))])
        .map(drop)
}

/// A route's unfinished tasks.
pub const OPEN_OF_ROUTE: &str =
    "SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE finished IS NULL AND origin = 'event' AND source = ?";

pub fn open_tasks_of_route(db: &Db, route: &str) -> Result<usize> {
    db.count(OPEN_OF_ROUTE, [route])
}

pub fn has_twin_task(db: &Db, route: &str, prompt: &str) -> Result<bool> {
    Ok(db.count(&format!("{OPEN_OF_ROUTE} AND prompt = ? AND state = 'queued'"), [route, prompt])? > 0)
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: EventId,
    pub topic: String,
    pub payload: Value,
    /// How many events led to this one.
    pub hops: u32,
    pub time: Time,
    /// One for each route whose topic matched. `None` until it is routed.
    pub outcomes: Option<Vec<RouteOutcome>>,
}

/// What one route did with an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteOutcome {
    pub route: String,
    pub text: String,
}

impl RouteOutcome {
    pub fn new(route: &str, text: &str) -> Self {
        Self { route: route.into(), text: redact::text(text) }
    }
}

pub fn shift_runs(db: &Db, by: TimeDelta) -> Result<()> {
    db.execute("UPDATE route_runs SET due = due + ?", [by.num_milliseconds()]).map(drop)
}
