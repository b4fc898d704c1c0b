//! Matches each stored event against the routes. Routing it and queueing what follows are one transaction.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::Value;

use super::actions::{self, Plan, Prepared};
use crate::{
    app::App,
    config::{Config, Route},
    event::{Event, MAX_HOPS, NewEvent},
    redact,
    store::{self, Db, Queue},
};

/// The database is held for one batch at a time, so that chats get their turn in a flood.
const BATCH_TIME: Duration = Duration::from_millis(20);
const MAX_WAITING_RUNS: usize = 1000;

pub async fn run(app: &Arc<App>) -> Result<()> {
    let mut changed = app.store.watch(Queue::Events);
    loop {
        let config = app.config();
        let batch = move |db: &Db| {
            let began = std::time::Instant::now();
            while began.elapsed() < BATCH_TIME
                && let Some(event) = db.next_unrouted()?
            {
                db.set_outcomes(event.id, &route_event(db, &config, &event)?)?;
            }
            Ok(())
        };
        // A batch that routed anything has changed the queue, and so is followed by another.
        app.store.insist(batch).await;
        if app.closing.run_until_cancelled(changed.changed()).await.is_none() {
            return Ok(());
        }
    }
}

fn listening<'a>(config: &'a Config, event: &'a Event) -> impl Iterator<Item = &'a Route> {
    config.routes.iter().filter(|route| route.listens_to(&event.topic))
}

/// Why `route` does not take the event, if it does not.
fn objection(route: &Route, event: &Event, context: &Value) -> Option<String> {
    if event.hops >= MAX_HOPS {
        return Some(format!("skipped: the chain is {MAX_HOPS} events long already"));
    }
    route.when.iter().find_map(|condition| condition.failure(context)).map(|why| format!("skipped: {why}"))
}

fn route_event(db: &Db, config: &Config, event: &Event) -> Result<Vec<(String, String)>> {
    let mut routes = listening(config, event).peekable();
    let mut outcomes = Vec::new();
    let mut context = if routes.peek().is_some() { actions::context(db, config, event)? } else { Value::Null };
    for route in routes {
        let outcome = match objection(route, event, &context) {
            Some(why) => why,
            None => {
                take(db, config, route, event, &mut context).or_else(|error| fail(db, &route.name, event, error))?
            }
        };
        outcomes.push((route.name.clone(), redact::text(&outcome)));
    }
    Ok(outcomes)
}

/// A route's own failure is an outcome. The database's fails the transaction, which is tried again.
pub(super) fn fail(db: &Db, route: &str, event: &Event, error: anyhow::Error) -> Result<String> {
    if store::is_database_error(&error) {
        return Err(error);
    }
    tracing::warn!("route {route} failed on event {}: {error:#}", event.id);
    // A route that fails on a failure would otherwise feed itself.
    if !event.topic.starts_with("evie/error/") {
        db.publish(&NewEvent { hops: event.hops + 1, ..NewEvent::failure("route", route, &error) })?;
    }
    Ok(format!("failed: {error:#}"))
}

fn take(db: &Db, config: &Config, route: &Route, event: &Event, context: &mut Value) -> Result<String> {
    let is_full = || anyhow::Ok(db.run_count(&route.name)? >= MAX_WAITING_RUNS);
    let full = || Ok(format!("dropped: {MAX_WAITING_RUNS} are waiting already"));
    if let Some(quiet) = route.debounce {
        let key = actions::key(route, context)?;
        if is_full()? {
            return full();
        }
        db.add_run(&route.name, Some(&key), event.id, db.now + quiet)?;
        return Ok(format!("waits for {} of quiet", humantime::format_duration(quiet)));
    }
    if let Some(why) = actions::begin(db, route, context)? {
        return Ok(why);
    }
    if actions::is_instant(route) {
        return Plan::new(route, event, context, Prepared::default())?.commit(db, config, route);
    }
    if (route.call.is_some() || route.prompt.is_some()) && db.has_twin_run(&route.name, event)? {
        return Ok("collapsed into an identical one that waits".into());
    }
    if is_full()? {
        return full();
    }
    db.add_run(&route.name, None, event.id, db.now).map(|()| "started".into())
}

/// What each route would do with `event`. Changes nothing, runs no script and calls no model.
pub fn dry_run(db: &Db, config: &Config, event: &Event) -> Result<Vec<(String, String)>> {
    let mut context = actions::context(db, config, event)?;
    let explain = |route: &Route| {
        let outcome =
            objection(route, event, &context).map_or_else(|| actions::rehearse(route, event, &mut context), Ok);
        (route.name.clone(), redact::text(&outcome.unwrap_or_else(|error| format!("would fail: {error:#}"))))
    };
    Ok(listening(config, event).map(explain).collect())
}
