//! What is valid in a route, and yet most likely a slip. The config file gets a warning, and a set-up is refused.

use crate::domain::{
    event::Pattern,
    setup::{Check, route::Route, source::Source},
};

pub fn warn(top: &Check, routes: &[Route], sources: &[Source]) {
    let published = Vec::from_iter(routes.iter().filter_map(Route::published_topics));
    for route in routes {
        let mut slips = Vec::from_iter(in_braces(route));
        // Where a route publishes, any topic and any field may come.
        if !route.on.iter().any(|pattern| published.iter().any(|topics| pattern.overlaps(topics))) {
            slips.extend(route.on.iter().filter_map(|pattern| in_topic(pattern, sources)));
            slips.extend(in_fields(route, sources));
        }
        slips.iter().for_each(|slip| top.warn("route", slip));
    }
}

/// The NAME of `source/NAME`, unless that is a wildcard.
fn source_name(pattern: &Pattern) -> Option<&str> {
    pattern.as_str().strip_prefix("source/")?.split('/').next().filter(|name| !["+", "#"].contains(name))
}

fn in_topic(pattern: &Pattern, sources: &[Source]) -> Option<String> {
    let written = pattern.as_str();
    if written.contains('*') {
        return Some(format!("in {written:?}, * is no wildcard; + stands for one level, and # for the rest"));
    }
    let name = source_name(pattern)?;
    let Some(source) = sources.iter().find(|source| source.name == name) else {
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
        let name = source_name(pattern)?;
        known.extend(sources.iter().find(|source| source.name == name)?.kind.payload_fields()?.iter().copied());
    }
    let tested = route.when.iter().map(|test| test.path().to_owned());
    let paths = Vec::from_iter(tested.chain(route.templates().iter().flat_map(|template| template.paths())));
    let mut used = paths.iter().filter_map(|path| path.strip_prefix("payload.")?.split('.').next());
    let unknown = used.find(|field| !known.is_empty() && !known.contains(field))?;
    Some(format!("the payload of {} has no {unknown}; it has {}", route.on.first()?.as_str(), known.join(", ")))
}

fn in_braces(route: &Route) -> Option<String> {
    let has_single_brace = |text: &str| {
        let before_payloads = text.match_indices("payload.").filter_map(|(at, _)| text.get(..at));
        before_payloads.filter_map(|before| before.trim_end().strip_suffix('{')).any(|before| !before.ends_with('{'))
    };
    let is_slip = route.templates().iter().any(|template| has_single_brace(template.source()));
    is_slip.then(|| format!("in {:?}, single braces insert nothing; write {{{{ payload.NAME }}}}", route.name))
}
