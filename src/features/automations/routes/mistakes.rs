//! Topics that nothing publishes on, and fields that no payload has. The config file gets a warning, and a set-up is refused.

use super::route::Route;
use crate::{
    engine::{
        config::{agent::Agent, check::Check},
        events::event::Pattern,
    },
    features::automations::sources::source::Source,
    sys::template::Template,
};

/// The topics on which these may publish.
pub fn published<'a>(routes: impl Iterator<Item = &'a Route>, agents: impl Iterator<Item = &'a Agent>) -> Vec<Pattern> {
    routes.filter_map(Route::published_topics).chain(agents.flat_map(|agent| agent.events.publish.clone())).collect()
}

pub fn warn(top: &Check, routes: &[Route], sources: &[Source], published: &[Pattern]) {
    // Where a route or an agent publishes, any topic and any field may come.
    let is_published = |pattern: &Pattern| published.iter().any(|topics| pattern.overlaps(topics));
    for route in routes {
        let mut slips = Vec::new();
        for pattern in &route.on {
            if let Some(slip) = in_wildcard(pattern) {
                slips.push(slip);
            } else if !is_published(pattern) {
                slips.extend(in_topic(pattern, sources));
            }
        }
        if !route.on.iter().any(is_published) {
            slips.extend(in_fields(route, sources));
        }
        slips.iter().for_each(|slip| top.warn("route", slip));
    }
}

/// The NAME of `source/NAME`, unless that is a wildcard.
fn source_name(pattern: &Pattern) -> Option<&str> {
    pattern.as_str().strip_prefix("source/")?.split('/').next().filter(|name| !["+", "#"].contains(name))
}

fn source_of<'a>(pattern: &Pattern, sources: &'a [Source]) -> Option<&'a Source> {
    let name = source_name(pattern)?;
    sources.iter().find(|source| source.name == name)
}

fn in_wildcard(pattern: &Pattern) -> Option<String> {
    let written = pattern.as_str();
    written
        .contains('*')
        .then(|| format!("in {written:?}, * is no wildcard; + stands for one level, and # for the rest"))
}

fn in_topic(pattern: &Pattern, sources: &[Source]) -> Option<String> {
    let (written, name) = (pattern.as_str(), source_name(pattern)?);
    let Some(source) = source_of(pattern, sources) else {
        return Some(format!("no [[source]] is named {name:?}, so only `evie emit` reaches {written:?}"));
    };
    let topics = Vec::from_iter(source.kind.topic_endings()?.iter().map(|ending| format!("source/{name}{ending}")));
    let is_heard = topics.iter().any(|topic| pattern.matches(topic));
    (!is_heard).then(|| format!("{name} never publishes on {written:?}; it publishes on {}", topics.join(", ")))
}

/// Only where every topic of the route is a source's whose payload Evie makes herself.
fn in_fields(route: &Route, sources: &[Source]) -> Option<String> {
    let mut known = Vec::new();
    for pattern in &route.on {
        known.extend(source_of(pattern, sources)?.kind.payload_fields()?.iter().copied());
    }
    let unknown = used_fields(route).into_iter().find(|field| !known.contains(&field.as_str()))?;
    Some(format!("the payload of {} has no {unknown}; it has {}", route.on.first()?.as_str(), known.join(", ")))
}

/// The A of each `payload.A` that the route tests or inserts.
fn used_fields(route: &Route) -> Vec<String> {
    let tested = route.when.iter().map(|test| test.path().to_owned());
    let paths = tested.chain(route.templates().into_iter().flat_map(Template::paths));
    paths.filter_map(|path| Some(path.strip_prefix("payload.")?.split('.').next()?.to_owned())).collect()
}
