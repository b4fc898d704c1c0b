//! The config's sources and routes, with what each did last.

use askama::Template;
use axum::{
    Form,
    extract::{Query, State},
};
use serde::Deserialize;

use crate::{
    engine::{events::event::is_private, failure::Advice, people::person::Person},
    features::automations::{self, Automations, Route, Source, SourceKind, last_outcomes},
    frontends::web::{
        Web, address,
        page::{Frame, Paged, Paging, Reply, show},
        visitor::Owner,
    },
    sys::{text, timing},
};

const HERE: &str = "/automations/routes";
/// A route's last result is looked for among so many of the latest events.
const MAX_EVENTS: usize = 2000;

#[derive(Template)]
#[template(path = "routes.html")]
struct RoutesPage {
    frame: Frame,
    list: Paged<Row>,
}

struct Row {
    icon: &'static str,
    name: String,
    about: String,
    last: String,
    has_failed: bool,
    polls: bool,
    /// The address of its events.
    events: String,
}

fn kind(source: &Source) -> &'static str {
    match source.kind {
        SourceKind::Webhook { .. } => "a webhook",
        SourceKind::Folder { .. } => "a folder",
        SourceKind::Command { .. } => "a command",
        SourceKind::Http(_) | SourceKind::Page(..) => "an address that is polled",
        SourceKind::Feed(_) => "a feed",
        SourceKind::Mqtt(_) => "an MQTT broker",
        SourceKind::Ftp(_) => "FTP uploads",
        SourceKind::Mailbox(_) => "a mailbox",
        SourceKind::Forge { .. } => "a repository",
    }
}

pub async fn list(State(web): State<Web>, Owner(visitor): Owner, Query(paging): Query<Paging>) -> Reply {
    let results = visitor.query(|db, _| last_outcomes(db, MAX_EVENTS)).await?;
    let health = web.engine.health.parts();
    let when = |time| timing::near_moment(time, visitor.sender.store.now(), visitor.viewer.zone);
    let events = |topic: &str| address::with_query("/automations/events", &[("topic", topic)]);
    let source = |source: &Source| {
        let part = health.get(&format!("source/{}", source.name)).cloned().unwrap_or_default();
        let usual = if matches!(source.kind, SourceKind::Webhook { .. }) { "Listening" } else { "Has not worked yet" };
        let worked = part.last_success.map_or(usual.into(), |time| format!("Last worked {}", when(time)));
        Row {
            icon: "source",
            polls: source.kind.polls(),
            name: source.name.clone(),
            about: format!("Source: {}", kind(source)),
            has_failed: part.problem.is_some(),
            last: part.problem.map_or(worked, |problem| text::one_line(&problem, 300)),
            events: events(&format!("source/{}/#", source.name)),
        }
    };
    let route = |route: &Route| {
        let topics = Vec::from_iter(route.on.iter().map(|pattern| pattern.as_str()));
        let last = results.get(&route.name);
        Row {
            icon: "automations",
            polls: false,
            name: route.name.clone(),
            about: format!("Route on {}", topics.join(", ")),
            last: last.map_or("No recent event".into(), |(time, it)| {
                format!("Last {}: {}", when(*time), text::one_line(it, 300))
            }),
            has_failed: last.is_some_and(|(_, outcome)| outcome.starts_with("failed")),
            events: events(if let [only] = topics[..] { only } else { "#" }),
        }
    };
    let sources = visitor.viewer.settings::<Automations>().sources.iter().filter(|source| !is_private(&source.topic()));
    let routes = visitor.viewer.settings::<Automations>().routes.iter().filter(|route| route.person() == Person::Owner);
    let rows = sources.map(source).chain(routes.map(route));
    show(RoutesPage { frame: super::frame(&visitor, HERE), list: paging.of(rows) })
}

pub async fn reload(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    let outcome = web.engine.registry.reload(&visitor.sender.store).await;
    // The owner needs to see what is wrong with their config.
    let outcome = outcome.map_err(|error| Advice(format!("{error:#}")).into());
    Ok(visitor.go_to(HERE, outcome.map(|()| "Reloaded the config.".into())))
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

pub async fn run_source(Owner(visitor): Owner, Form(Named { name }): Form<Named>) -> Reply {
    Ok(visitor.go_to(HERE, automations::run_source(&visitor.sender, &name)))
}
