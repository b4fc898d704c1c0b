//! What a set-up from a chat may not do, beyond the keys that only the config file can set.

use std::time::Duration;

use super::{author::FromChat, registry::Parts, stored::StoredSetup};
use crate::{
    engine::{
        config::{addition::Addition, check::Check, tables},
        people::profile::Profile,
        trust::Trust,
    },
    features::automations::{
        routes::{action::RouteEffect, route::Route},
        settings::{self, Automations},
        sources::source::{Source, SourceKind},
    },
    sys::template::Template,
};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(60);

/// Before the routes are read, since reading a template already works out its constants.
pub fn check_templates(check: &Check, value: &toml::Value) {
    match value {
        toml::Value::String(text) => _ = check.ok("route", Template::check_bounded(text)),
        toml::Value::Array(items) => items.iter().for_each(|item| check_templates(check, item)),
        toml::Value::Table(table) => table.values().for_each(|item| check_templates(check, item)),
        _ => {}
    }
}

/// The author's config has everybody's set-ups, but for this one.
pub fn check(check: &Check, parts: &Parts, stored: &StoredSetup, author: &FromChat) {
    let viewer = author.viewer.owners();
    if stored.private_to().is_some() && !is_fit_for_private(check, parts) {
        // The other checks would name what the owner has.
        return;
    }
    check_names(check, parts, stored, viewer);
    parts.sources.iter().for_each(|source| check_source(check, source, author));
    parts.routes.iter().for_each(|route| check_route(check, route, parts, author));
    let keys = parts.routes.iter().flat_map(Route::state_keys);
    for key in keys.filter(|key| !key.starts_with(&format!("{}_", stored.name))) {
        check
            .problem("route.set", format!("only the config file can set {key:?}; start the key with {}_", stored.name));
    }
    let routes: Vec<_> = viewer.settings::<Automations>().routes.iter().chain(&parts.routes).cloned().collect();
    let sources: Vec<_> = viewer.settings::<Automations>().sources.iter().chain(&parts.sources).cloned().collect();
    settings::check_acting(check, &routes, &sources, &Vec::from_iter(viewer.all_agents()));
    let is_agent = |name: &str| author.viewer.agent(name).is_ok() || author.own_agents.iter().any(|own| own == name);
    tables::check_add_ons(check, &parts.skills, &parts.mcp_servers, is_agent);
}

fn setup_of<'a>(owner: &'a Profile, addition: Option<&Addition>) -> Option<&'a StoredSetup> {
    let mut setups = owner.settings::<Automations>().setups.iter().map(|setup| &*setup.stored);
    setups.find(|setup| addition.is_some_and(|addition| addition.id == setup.id))
}

fn check_source(check: &Check, source: &Source, author: &FromChat) {
    let has_rights = |route: &Route| route.trust > Trust::Untrusted || route.has_effect(needs_config_file_source);
    let routes = &author.viewer.settings::<Automations>().routes;
    let theirs = routes.iter().filter(|route| route.setup.is_none() && has_rights(route));
    for Route { name, .. } in theirs.filter(|route| route.hears(source)) {
        check.problem(
            "source",
            format!("only the config file can set off its route {name:?}, which listens to this source"),
        );
    }
    match &source.kind {
        SourceKind::Http(site) | SourceKind::Page(site, _) | SourceKind::Feed(site)
            if site.every < SHORTEST_INTERVAL =>
        {
            check.problem("source.every", "must be a minute or more");
        }
        SourceKind::Webhook { .. } if author.viewer.config.http.is_none() => {
            check.problem("source", "a webhook needs a port; the owner can add [http] to the config file");
        }
        SourceKind::Ftp(ftp) if let Some(path) = &ftp.path => {
            check.ok("source.path", author.folder_among(&path.to_string_lossy(), author.agent.writable_paths()));
        }
        _ => {}
    }
}

fn check_route(check: &Check, route: &Route, parts: &Parts, author: &FromChat) {
    let viewer = author.viewer.owners();
    if route.broker().is_some_and(|broker| parts.sources.iter().all(|source| source.name != broker)) {
        check.problem("route.mqtt.source", "only the config file can use a broker that this set-up does not add");
    }
    if route.has_effect(uses_notes) && author.agent.workspace != author.viewer.notes_dir {
        check.problem("route", "save_to, move_note and picture work in the notes, which this chat's agent does not");
    }
    // Through a route of the config file, it would have that route's rights.
    for theirs in viewer.settings::<Automations>().routes.iter().filter(|route| route.setup.is_none()) {
        let name = &theirs.name;
        if route.published_topics().is_some_and(|topics| theirs.on.iter().any(|own| own.overlaps(&topics))) {
            check.problem(
                "route.publish",
                format!("only the config file can set off its route {name:?}; choose another topic"),
            );
        }
        let keys = route.state_keys();
        if !keys.is_empty() && theirs.when.iter().any(|test| test.tests_state(|key| keys.iter().any(|own| *own == key)))
        {
            check.problem(
                "route.set",
                format!("only the config file can set what its route {name:?} tests; choose another key"),
            );
        }
    }
}

fn is_fit_for_private(check: &Check, parts: &Parts) -> bool {
    let is_own = |source: &Source| source.kind.polls() || matches!(source.kind, SourceKind::Folder { .. });

    let refusals = [
        ("source", !parts.sources.iter().all(is_own), "anything but a feed, a page or a folder"),
        (
            "route",
            parts.routes.iter().any(|route| route.has_effect(reaches_beyond_member)),
            "a route with set, publish, move_note, mqtt or http",
        ),
        ("agents", !parts.agents.is_empty(), "an agent"),
        ("mcp", !parts.mcp_servers.is_empty(), "an MCP server"),
    ];
    for (key, _, what) in refusals.into_iter().filter(|(_, applies, _)| *applies) {
        check.problem(key, format!("only the owner can set up {what}"));
    }
    refusals.iter().all(|(_, applies, _)| !applies)
}

fn check_names(check: &Check, parts: &Parts, stored: &StoredSetup, owner: &Profile) {
    let is_rival = |other: Option<&StoredSetup>| other.and_then(StoredSetup::private_to) == stored.private_to();
    let sources =
        owner.settings::<Automations>().sources.iter().filter(|it| is_rival(it.setup.as_deref())).chain(&parts.sources);
    check.unique("source", sources.map(|source| &source.name));
    let skills =
        owner.skills.iter().filter(|it| is_rival(setup_of(owner, it.addition.as_deref()))).chain(&parts.skills);
    check.unique("skills", skills.map(|skill| &skill.name));
    check.unique("agents", owner.all_agents().chain(&parts.agents).map(|agent| &agent.name));
    check.unique("mcp", owner.mcp_servers.iter().chain(&parts.mcp_servers).map(|server| &server.name));
}

/// Whether a source from a chat must not set off a route of the config file that has this effect.
fn needs_config_file_source(effect: RouteEffect) -> bool {
    match effect {
        RouteEffect::Irreversible | RouteEffect::FeedsRoutes | RouteEffect::ChangesMail => true,
        RouteEffect::SendsText
        | RouteEffect::SendsFile
        | RouteEffect::AsksModel
        | RouteEffect::AddsToNote
        | RouteEffect::MovesNote => false,
    }
}

fn uses_notes(effect: RouteEffect) -> bool {
    match effect {
        RouteEffect::SendsFile | RouteEffect::AddsToNote | RouteEffect::MovesNote => true,
        RouteEffect::SendsText
        | RouteEffect::AsksModel
        | RouteEffect::ChangesMail
        | RouteEffect::FeedsRoutes
        | RouteEffect::Irreversible => false,
    }
}

fn reaches_beyond_member(effect: RouteEffect) -> bool {
    match effect {
        RouteEffect::FeedsRoutes | RouteEffect::MovesNote | RouteEffect::ChangesMail | RouteEffect::Irreversible => {
            true
        }
        RouteEffect::SendsText | RouteEffect::SendsFile | RouteEffect::AsksModel | RouteEffect::AddsToNote => false,
    }
}

/// Whether a set-up's route with this effect gets the usual pace, unless it has a rate limit of its own.
pub fn is_paced(effect: RouteEffect) -> bool {
    match effect {
        RouteEffect::AsksModel
        | RouteEffect::AddsToNote
        | RouteEffect::MovesNote
        | RouteEffect::ChangesMail
        | RouteEffect::Irreversible => true,
        RouteEffect::SendsText | RouteEffect::SendsFile | RouteEffect::FeedsRoutes => false,
    }
}
