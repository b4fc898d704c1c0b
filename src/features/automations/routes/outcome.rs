//! What came of an event in one route, and who is told if that is bad.

use std::{fmt::Display, time::Duration};

use anyhow::Result;

use super::{route::Route, store::Event};
use crate::{
    engine::{
        events::event::{NewEvent, is_private},
        log::message::Message,
        store::{Db, fault},
    },
    features::automations::setups::store::find_setup,
    sys::text,
};

/// A text becomes a good one with `into()`.
pub struct Outcome {
    text: String,
    /// The route did not do what it is for.
    is_bad: bool,
}

impl<T: Into<String>> From<T> for Outcome {
    fn from(text: T) -> Self {
        Self { text: text.into(), is_bad: false }
    }
}

impl Outcome {
    pub fn dropped(why: impl Display) -> Self {
        Self { text: format!("dropped: {why}"), is_bad: true }
    }

    pub fn of_steps(steps: Vec<Self>) -> Self {
        let is_bad = steps.iter().any(|step| step.is_bad);
        Self { text: Vec::from_iter(steps.into_iter().map(|step| step.text)).join("; "), is_bad }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Reports a bad end, and returns the text to store. `route` is `None` if the config has none of that `name`.
pub fn settle(db: &Db, name: &str, route: Option<&Route>, event: &Event, result: Result<Outcome>) -> Result<String> {
    let outcome = result.or_else(|error| fail(db, name, event, error))?;
    if let Some(route) = route
        && outcome.is_bad
    {
        tell_chat(db, route, &outcome.text)?;
    }
    Ok(outcome.text)
}

/// A route's own failure is an outcome. A passing one fails the transaction, which is tried again.
fn fail(db: &Db, route: &str, event: &Event, error: anyhow::Error) -> Result<Outcome> {
    if !fault::is_lasting(&error) {
        return Err(error);
    }
    tracing::warn!("route {route} failed on event {}: {error:#}", event.id);
    // A route that fails on a failure would otherwise feed itself.
    if !event.topic.starts_with("evie/error/") && !is_private(&event.topic) {
        db.publish(&NewEvent { hops: event.hops + 1, ..NewEvent::failure("route", route, &error) })?;
    }
    Ok(Outcome { text: format!("failed: {error:#}"), is_bad: true })
}

/// Whoever has set a route up from a chat reads no log, so they hear once a day that it fails or drops events.
fn tell_chat(db: &Db, route: &Route, outcome: &str) -> Result<()> {
    let Some(setup) = &route.setup else { return Ok(()) };
    if find_setup(db, setup.id)?.is_some() && db.admit(&format!("told/{}", route.name), 1, Duration::from_hours(24))? {
        let (name, outcome) = (&setup.name, text::one_line(outcome, 400));
        let text = format!(
            "The set-up {name} did not handle an event ({outcome}). Ask me to change it, or remove it with /setups."
        );
        db.send(&setup.conversation, Message::plain(text))?;
    }
    Ok(())
}
