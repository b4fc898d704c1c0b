//! The live events, and a trial that says what each route would do with one, or why it would do nothing.

use std::time::Duration;

use anyhow::Result;
use askama::Template;
use axum::{Form, extract::Query};
use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{
    engine::{
        events::event::{self, NewEvent, Pattern, is_private},
        ids::EventId,
        people::person::Person,
        store::{Db, Queue},
    },
    features::automations::{self, Automations, Event, RouteOutcome, find_event, recent_events},
    frontends::{
        api::wire,
        web::{
            page::{Frame, Markup, Problem, Reply, show},
            visitor::{Owner, Visitor},
        },
    },
    sys::{blocking, redact, text},
};

const HERE: &str = "/automations/events";
const MAX_LISTED: usize = 25;
const MAX_OUTCOMES: usize = 5;
const MAX_TRIED_ROUTES: usize = 200;
/// In a flood, the page shows only the latest.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub struct Filter {
    #[serde(default)]
    topic: String,
}

impl Filter {
    fn pattern(&self) -> Reply<Pattern> {
        Some(self.topic.trim()).filter(|topic| !topic.is_empty()).unwrap_or("#").parse().map_err(Problem::bad_request)
    }
}

#[derive(Template)]
#[template(path = "events.html")]
struct EventsPage {
    frame: Frame,
    topic: String,
    list: Markup,
}

#[derive(Template)]
#[template(path = "event_list.html")]
struct List {
    rows: Vec<Row>,
}

struct Row {
    id: EventId,
    time: String,
    topic: String,
    payload: String,
    outcomes: Vec<String>,
}

fn row(event: Event, zone: Tz) -> Row {
    let line = |outcome: &RouteOutcome| text::one_line(&format!("{}: {}", outcome.route, outcome.text), 150);
    let mut outcomes = match event.outcomes.as_deref() {
        None => vec!["Not routed yet".into()],
        Some([]) => vec!["No route listens to this topic".into()],
        Some(all) => all.iter().take(MAX_OUTCOMES).map(line).collect(),
    };
    let more = event.outcomes.map_or(0, |all| all.len().saturating_sub(MAX_OUTCOMES));
    outcomes.extend((more > 0).then(|| format!("… and {more} more")));
    Row {
        id: event.id,
        time: event.time.with_timezone(&zone).format("%a %-d %b %H:%M:%S").to_string(),
        topic: text::visible(&text::one_line(&event.topic, 120)),
        payload: text::visible(&text::one_line(&event.payload.to_string(), 200)),
        outcomes,
    }
}

async fn latest(visitor: &Visitor, pattern: Pattern) -> Result<Markup> {
    let events = visitor.query(move |db, _| recent_events(db, &pattern, MAX_LISTED)).await?;
    let zone = visitor.viewer.zone;
    let render = move || Markup::of(&List { rows: events.into_iter().rev().map(|event| row(event, zone)).collect() });
    blocking::run(render).await?
}

pub async fn list(Owner(visitor): Owner, Query(filter): Query<Filter>) -> Reply {
    let list = latest(&visitor, filter.pattern()?).await?;
    show(EventsPage { frame: super::frame(&visitor, HERE), topic: filter.topic, list })
}

pub async fn stream(Owner(visitor): Owner, Query(filter): Query<Filter>) -> Reply {
    let pattern = filter.pattern()?;
    Ok(visitor.stream(|out| follow(visitor.clone(), pattern, out)))
}

async fn follow(visitor: Visitor, pattern: Pattern, out: mpsc::Sender<Value>) -> Result<()> {
    let mut changed = visitor.sender.store.watch(Queue::EVENTS);
    loop {
        out.send(json!({ "html": latest(&visitor, pattern.clone()).await? })).await?;
        tokio::time::sleep(PAUSE).await;
        changed.changed().await?;
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Trial {
    topic: String,
    payload: String,
    /// Publishes it for real.
    send: bool,
}

#[derive(Template)]
#[template(path = "trial.html")]
struct TrialPage {
    frame: Frame,
    trial: Trial,
    /// `None` before anything is tried.
    outcomes: Option<Vec<RouteOutcome>>,
}

#[derive(Deserialize)]
pub struct Sample {
    event: Option<EventId>,
}

/// Those of the routes that listen to the topic come first.
fn outcomes(db: &Db, visitor: &Visitor, topic: &str, payload: &Value) -> Result<Vec<RouteOutcome>> {
    let mut outcomes = automations::dry_run(db, &visitor.viewer, topic, payload)?;
    for route in visitor
        .viewer
        .settings::<Automations>()
        .routes
        .iter()
        .filter(|route| route.person() == Person::Owner && !route.listens_to(topic))
    {
        let topics = Vec::from_iter(route.on.iter().map(Pattern::as_str)).join(", ");
        outcomes.push(RouteOutcome::new(&route.name, &format!("does not match: it listens to {topics}")));
    }
    outcomes.truncate(MAX_TRIED_ROUTES);
    Ok(outcomes)
}

pub async fn trial(Owner(visitor): Owner, Query(Sample { event }): Query<Sample>) -> Reply {
    let page = move |db: &Db, visitor: &Visitor| {
        let event = event.map(|id| find_event(db, id)).transpose()?.flatten().filter(|it| !is_private(&it.topic));
        let outcomes = event.as_ref().map(|event| outcomes(db, visitor, &event.topic, &event.payload)).transpose()?;
        let as_trial =
            |event: wire::Event| Trial { topic: event.topic, payload: format!("{:#}", event.payload), send: false };
        let trial = event.map(|event| as_trial(event.into())).unwrap_or_default();
        Ok(TrialPage { frame: super::frame(visitor, HERE), trial, outcomes })
    };
    show(visitor.query(page).await?)
}

pub async fn try_or_send(Owner(visitor): Owner, Form(mut trial): Form<Trial>) -> Reply {
    let topic = trial.topic.trim().to_owned();
    event::check_topic(&topic).map_err(Problem::bad_request)?;
    let payload = if trial.payload.trim().is_empty() { json!({}) } else { event::payload_of(trial.payload.as_bytes()) };
    if trial.send {
        let sent = visitor.query(move |db, _| db.publish(&NewEvent::new(topic, payload))).await;
        return Ok(visitor.go_to(HERE, sent.map(|_| "The event is sent.".into())));
    }
    trial.payload = redact::text(&trial.payload);
    let outcomes = visitor.query(move |db, visitor| outcomes(db, visitor, &topic, &payload)).await?;
    show(TrialPage { frame: super::frame(&visitor, HERE), trial, outcomes: Some(outcomes) })
}
