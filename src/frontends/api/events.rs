//! Listing, following and emitting events.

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

use super::{Refusal, Reply, bad_request, control::Limit, json_lines, parse_body, wire::Event};
use crate::{
    engine::{
        events::event::{self, NewEvent, Pattern},
        ids::EventId,
        people::registry::Registry,
        store::{Db, Queue, Store},
    },
    features::automations::{self, last_routed, recent_events, routed_after},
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

pub async fn list(
    State(store): State<Store>,
    Query(filter): Query<Filter>,
    Query(limit): Query<Limit>,
) -> Reply<Vec<Event>> {
    let pattern = filter.pattern()?;
    let events = store.run(move |db| recent_events(db, &pattern, limit.or(20))).await?;
    Ok(Json(events.into_iter().map(Into::into).collect()))
}

pub async fn stream(State(store): State<Store>, Query(filter): Query<Filter>) -> Result<Response, Refusal> {
    let pattern = filter.pattern()?;
    let last = store.run(last_routed).await?;
    Ok(json_lines(move |out| follow(store, pattern, filter.after.or(last), out)))
}

async fn follow(store: Store, pattern: Pattern, mut after: Option<EventId>, out: mpsc::Sender<Event>) -> Result<()> {
    loop {
        let newer = move |db: &Db| Ok(Some(routed_after(db, after)?).filter(|events| !events.is_empty()));
        for event in store.until(Queue::EVENTS, newer).await? {
            after = Some(event.id);
            if pattern.matches(&event.topic) {
                out.send(event.into()).await?;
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
pub async fn emit(State(registry): State<Registry>, State(store): State<Store>, body: Bytes) -> Reply<Event> {
    let Emitted { topic, payload, dry_run } = parse_body(&body)?;
    let viewer = registry.owner();
    event::check_topic(&topic).map_err(bad_request)?;
    let payload = match payload {
        Value::Null => json!({}),
        Value::String(text) => event::payload_of(text.as_bytes()),
        Value::Array(_) | Value::Object(_) => payload,
        other => event::payload_of(other.to_string().as_bytes()),
    };
    let emit = move |db: &Db| {
        if dry_run {
            let outcomes = automations::dry_run(db, &viewer, &topic, &payload)?;
            return Ok(Event::new(None, &topic, &payload, db.now, Some(outcomes)));
        }
        let id = db.publish(&NewEvent::new(&topic, payload.clone()))?;
        Ok(Event::new(id, &topic, &payload, db.now, None))
    };
    Ok(Json(store.run(emit).await?))
}
