//! Matches each stored event against the routes. Routing it and queueing what follows are one transaction.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    action::RouteEffect,
    dry_run,
    outcome::{Outcome, settle},
    pacing,
    plan::{self, Plan, Prepared},
    route::Route,
    store::{Event, RouteOutcome, add_run, first_unrouted, has_runs, has_twin_run, next_unrouted, set_outcomes},
};
use crate::{
    engine::{
        config::Config,
        events::event::MAX_HOPS,
        people::{registry::Registry, viewer::Viewer},
        queue::turn,
        store::{Db, Queue, Store, lanes::Lanes, tries::tries_of},
    },
    features::automations::settings::Automations,
};

/// The database is held for one batch at a time, so that chats get their turn in a flood.
const BATCH_TIME: Duration = Duration::from_millis(20);
const MAX_WAITING_RUNS: usize = 50_000;

pub async fn run(registry: &Registry, store: &Store, closing: &CancellationToken) -> Result<()> {
    let work = |_| route_all(registry.clone(), store.clone(), closing.clone());
    let busy = |db: &Db| Ok(first_unrouted(db)?.map(|_| "events").into_iter().collect());
    let set_aside = |db: &Db, _: &&str, why: &str| set_aside(db, why);
    Lanes { queue: Queue::EVENTS, busy, set_aside }.drain(store, closing, work).await
}

async fn route_all(registry: Registry, store: Store, closing: CancellationToken) -> Result<()> {
    let mut batch_time = BATCH_TIME;
    while !closing.is_cancelled() {
        let count = |db: &Db| {
            let tries = first_unrouted(db)?.map(|id| tries_of("event", id.0));
            tries.map(|tries| db.count_try(&tries).map(|before| (tries, before))).transpose()
        };
        let Some((tries, before)) = store.unsynced().run_retrying(count).await? else { break };
        if before > 0 {
            // Any event of the batch may have brought Evie down. One at a time shows which.
            batch_time = Duration::ZERO;
        }
        let viewer = registry.owner();
        let batch = move |db: &Db| {
            db.forget(&tries)?;
            if before >= turn::MAX_TRIES {
                return set_aside(db, &turn::given_up().0);
            }
            let began = Instant::now();
            while let Some(event) = next_unrouted(db)? {
                set_outcomes(db, event.id, &route_event(db, &viewer, &event)?)?;
                if began.elapsed() >= batch_time {
                    break;
                }
            }
            Ok(())
        };
        store.run_retrying(batch).await?;
    }
    Ok(())
}

fn set_aside(db: &Db, why: &str) -> Result<()> {
    let Some(event) = next_unrouted(db)? else { return Ok(()) };
    db.forget(&tries_of("event", event.id.0))?;
    let outcome = settle(db, "(all)", None, &event, Err(anyhow!("the event is set aside: {why}")))?;
    set_outcomes(db, event.id, &[RouteOutcome::new("(all)", &outcome)])
}

fn listening<'a>(viewer: &'a Viewer, topic: &'a str) -> impl Iterator<Item = &'a Route> {
    viewer.settings::<Automations>().routes.iter().filter(|route| route.listens_to(topic))
}

/// The outcome for an event that fails one of the route's conditions.
fn failed_condition(route: &Route, context: &Value) -> Result<Option<String>> {
    for condition in &route.when {
        if let Some(why) = condition.failure(context)? {
            return Ok(Some(format!("skipped: {why}")));
        }
    }
    Ok(None)
}

fn route_event(db: &Db, viewer: &Viewer, event: &Event) -> Result<Vec<RouteOutcome>> {
    let routes: Vec<_> = listening(viewer, &event.topic).collect();
    if routes.is_empty() {
        return Ok(Vec::new());
    }
    let mut context = plan::context(db, viewer, &event.topic, &event.payload, event.time)?;
    let mut outcomes = Vec::new();
    for route in routes {
        let outcome =
            settle(db, &route.name, Some(route), event, apply(db, &viewer.config, route, event, &mut context))?;
        outcomes.push(RouteOutcome::new(&route.name, &outcome));
    }
    Ok(outcomes)
}

fn apply(db: &Db, config: &Config, route: &Route, event: &Event, context: &mut Value) -> Result<Outcome> {
    if event.hops >= MAX_HOPS {
        return Ok(format!("skipped: the chain is {MAX_HOPS} events long already").into());
    }
    if let Some(skipped) = failed_condition(route, context)? {
        return Ok(skipped.into());
    }
    let is_full = || has_runs(db, &route.name, MAX_WAITING_RUNS);
    let full = || Ok(Outcome::dropped(format!("{MAX_WAITING_RUNS} are waiting already")));
    if let Some(quiet) = route.debounce {
        let key = plan::key(route, context)?;
        if is_full()? {
            return full();
        }
        add_run(db, &route.name, Some(&key), event.id, db.now + quiet)?;
        return Ok(format!("waits for {} of quiet", humantime::format_duration(quiet)).into());
    }
    if let Some(why) = plan::begin(db, route, context)? {
        return Ok(why);
    }
    let is_first = !has_runs(db, &route.name, 1)?;
    if route.is_instant() && is_first && pacing::take_turn(db, route)?.is_none() {
        return Plan::new(route, event.hops, context, Prepared::default())?.commit(db, config, route);
    }
    if route.has_effect(|effect| effect == RouteEffect::AsksModel) && has_twin_run(db, &route.name, event)? {
        return Ok("collapsed into an identical one that waits".into());
    }
    if is_full()? {
        return full();
    }
    add_run(db, &route.name, None, event.id, db.now)?;
    Ok(if is_first && !route.is_instant() { "started" } else { "waits its turn" }.into())
}

/// What each route would do with such an event. Changes nothing, runs no script and calls no model.
pub fn dry_run(db: &Db, viewer: &Viewer, topic: &str, payload: &Value) -> Result<Vec<RouteOutcome>> {
    let mut context = plan::context(db, viewer, topic, payload, db.now)?;
    let mut describe = |route| match failed_condition(route, &context)? {
        Some(skipped) => Ok(skipped),
        None => dry_run::describe(route, &mut context),
    };
    let mut outcomes = Vec::new();
    for route in listening(viewer, topic) {
        let outcome = describe(route).unwrap_or_else(|error| format!("would fail: {error:#}"));
        outcomes.push(RouteOutcome::new(&route.name, &outcome));
    }
    Ok(outcomes)
}
