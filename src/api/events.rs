//! Listing, following and emitting events.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json,
    body::Bytes,
    extract::{Query, State},
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Refusal, Reply, Shared, bad_request, control::Limit, json_lines, parse_body};
use crate::{
    app::App,
    event::{self, Event, NewEvent, Pattern},
    events,
    ids::EventId,
    store::{Db, Queue},
};

#[derive(Deserialize)]
pub struct Filter {
    topic: Option<String>,
    after: Option<EventId>,
}

impl Filter {
    fn pattern(&self) -> Result<Pattern, Refusal> {
        self.topic.as_deref().unwrap_or("#").parse().map_err(bad_request)
    }
}

pub async fn list(State(app): Shared, Query(filter): Query<Filter>, Query(limit): Query<Limit>) -> Reply<Vec<Event>> {
    let pattern = filter.pattern()?;
    Ok(Json(
        app.store
            .run(move |db| db.recent_events(&pattern, limit.or(20)))
            .await?
            .into_iter()
            .map(Event::redacted)
            .collect(),
    ))
}

pub async fn stream(State(app): Shared, Query(filter): Query<Filter>) -> Result<Response, Refusal> {
    let pattern = filter.pattern()?;
    let last = app.store.run(|db| db.last_routed()).await?;
    Ok(json_lines(move |out| follow(app, pattern, filter.after.unwrap_or(last), out)))
}

async fn follow(app: Arc<App>, pattern: Pattern, mut after: EventId, out: mpsc::Sender<Event>) -> Result<()> {
    loop {
        for event in app
            .store
            .until(Queue::Events, move |db| Ok(Some(db.routed_after(after)?).filter(|events| !events.is_empty())))
            .await?
        {
            after = event.id;
            if pattern.matches(&event.topic) {
                out.send(event.redacted()).await?;
            }
        }
    }
}

#[derive(Deserialize)]
struct Emitted {
    topic: String,
    #[serde(default)]
    payload: Value,
    #[serde(default)]
    dry_run: bool,
}

/// With `dry_run` nothing is stored, and the outcomes say what would happen.
pub async fn emit(State(app): Shared, body: Bytes) -> Reply<Event> {
    let Emitted { topic, payload, dry_run } = parse_body(&body)?;
    let config = app.config();
    event::check_topic(&topic).map_err(bad_request)?;
    let payload = match payload {
        Value::Null => json!({}),
        Value::String(text) => event::payload_of(text.as_bytes()),
        Value::Array(_) | Value::Object(_) => payload,
        other => event::payload_of(other.to_string().as_bytes()),
    };
    let emit = move |db: &Db| {
        let event = Event { topic, payload, time: db.now, ..Event::default() };
        if dry_run {
            return Ok(Event { outcomes: Some(events::dry_run(db, &config, &event)?), ..event });
        }
        Ok(Event { id: db.publish(&NewEvent::new(&event.topic, event.payload.clone()))?.unwrap_or_default(), ..event })
    };
    Ok(Json(app.store.run(emit).await?.redacted()))
}
