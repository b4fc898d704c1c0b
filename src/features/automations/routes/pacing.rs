//! When a route may take its next event. What it cannot take yet waits, in order.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{
    action::RouteAction,
    route::{Rate, Route},
    store::open_tasks_of_route,
};
use crate::{
    engine::{
        log::{Cause, message::Message},
        store::Db,
    },
    sys::timing::Time,
};

/// These keep the queues short that people's own messages go through.
const MAX_OPEN_TASKS: usize = 100;
const MAX_UNSENT_MESSAGES: usize = 1000;
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Counts one more event for the route, or returns when to ask again.
pub fn take_turn(db: &Db, route: &Route) -> Result<Option<Time>> {
    for action in &route.actions {
        let is_behind = match action {
            RouteAction::Prompt(_) => open_tasks_of_route(db, &route.name)? >= MAX_OPEN_TASKS,
            RouteAction::Message { .. } => db.pending_for(&Cause::Bulk(route.name.clone()))? >= MAX_UNSENT_MESSAGES,
            _ => false,
        };
        if is_behind {
            return Ok(Some(db.now + LOOK_AGAIN));
        }
    }
    let Some(Rate { count, period }) = route.pace else { return Ok(None) };
    let key = json!(["pace", route.name]).to_string();
    if db.admit(&key, count, period)? {
        return Ok(None);
    }
    if let Some(setup) = &route.setup
        && db.admit(&format!("told-waiting/{}", route.name), 1, Duration::from_hours(24))?
    {
        let text = format!(
            "The set-up {} has handled {count} events within {}, so the next ones wait their turn. If that is not \
             what you want, ask me to change it, or remove it with /setups.",
            setup.name,
            humantime::format_duration(period)
        );
        db.send(&setup.conversation, Message::plain(text))?;
    }
    db.window_end(&key)
}
