//! `[[source]]` and `[[route]]`, and what set-ups add to them.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    routes::{irreversible, mistakes, route::Route, written::RouteSetup},
    setups::registry::LoadedSetup,
    sources::source::{Mqtt, Source, SourceKind, SourceSetup},
};
use crate::{
    engine::{
        config::{
            Config,
            agent::Agent,
            check::Check,
            feature_settings::FeatureSettings,
            tables::{Placed, Unread, repeated},
        },
        events::event::Pattern,
        people::profile::Membership,
        trust::Trust,
    },
    features::{
        git::USUAL_INTERVAL,
        mail::{MailSettings, Mailbox},
        repos::{Repo, RepoSettings},
    },
};

#[derive(Clone, Default)]
pub struct Automations {
    /// Those of the config file, and then those of the set-ups that work.
    pub sources: Vec<Source>,
    pub routes: Vec<Route>,
    /// What has been set up from chats. The config file's own settings have none.
    pub setups: Vec<Arc<LoadedSetup>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    #[schemars(with = "Vec<SourceSetup>")]
    source: Unread,
    #[schemars(with = "Vec<RouteSetup>")]
    route: Unread,
}

impl FeatureSettings for Automations {
    type Written = Written;

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let routes = routes(check, repeated(check, &config.env, "route", &written.route));
        let mut sources = sources(repeated(check, &config.env, "source", &written.source));
        let mailboxes = &config.owner.settings::<MailSettings>().mailboxes;
        let as_source = |mailbox: &Mailbox| Source::new(&mailbox.name, SourceKind::Mailbox(mailbox.clone()));
        sources.extend(mailboxes.iter().filter(|it| it.holder.account.is_none()).map(as_source));
        sources.extend(forge_sources(&config.owner.settings::<RepoSettings>().repos, &routes));
        check.unique("source", sources.iter().map(|source| &source.name));
        for mailbox in mailboxes.iter().filter(|it| it.holder.account.is_some()) {
            if sources.iter().any(|source| source.name.eq_ignore_ascii_case(&mailbox.name)) {
                check.warn(
                    "source",
                    format!("one is named {:?}, so the mailbox of that name in Settings gives no events", mailbox.name),
                );
            } else {
                sources.push(as_source(mailbox));
            }
        }
        let has_webhook = sources.iter().any(|source| matches!(source.kind, SourceKind::Webhook { .. }));
        if has_webhook && config.http.is_none() && !check.has_problem_in("http") {
            check.problem("http", "is missing, and a webhook needs it; add [http] with listen = \"127.0.0.1:7463\"");
        }
        config.heard_topics.extend(routes.iter().flat_map(|route| route.on.clone()));
        config.owner.jobs.extend(routes.iter().flat_map(Route::jobs));
        Self { sources, routes, setups: Vec::new() }
    }

    fn verify(&self, check: &Check, config: &Config) {
        let Self { sources, routes, .. } = self;
        let owner = &config.owner;
        mistakes::warn(check, routes, sources, &mistakes::published(routes.iter(), owner.all_agents()));
        for route in routes.iter().filter(|route| route.trust == Trust::Untrusted && owner.is_for_acp(&route.overrides))
        {
            let problem = "names an agent with acp, which never gets an untrusted task; add trust = \"owner\", or choose another agent";
            check.problem("route", format!("{:?} {problem}", route.name));
        }
        check_acting(check, routes, sources, &Vec::from_iter(owner.all_agents()));
    }

    /// Their sources and routes run with the owner's, so they only get to see their set-ups.
    fn for_member(&self, membership: &Membership) -> Self {
        let setups = self.setups.iter().filter(|setup| membership.owns(&setup.stored.addition()));
        Self { setups: setups.cloned().collect(), ..Self::default() }
    }
}

impl Automations {
    pub fn broker(&self, source: &str) -> Result<&Mqtt> {
        match self.sources.iter().find(|it| it.topic() == format!("source/{source}")).map(|it| &it.kind) {
            Some(SourceKind::Mqtt(broker)) => Ok(broker),
            _ => bail!("there is no mqtt source named {source:?}"),
        }
    }
}

/// A repository is polled only if it has `every`, or a route names it.
pub fn forge_sources(repos: &[Repo], routes: &[Route]) -> Vec<Source> {
    let source = |Repo { name, forge, every, .. }: &Repo| {
        let names_it = |pattern: &Pattern| pattern.as_str().starts_with(&format!("source/{name}/"));
        let every = every.or(routes.iter().flat_map(|route| &route.on).any(names_it).then_some(USUAL_INTERVAL))?;
        Some(Source::new(name, SourceKind::Forge { forge: forge.clone()?, every }))
    };
    repos.iter().filter_map(source).collect()
}

pub fn routes(top: &Check, setups: Vec<Placed<RouteSetup>>) -> Vec<Route> {
    let mut taken: HashSet<_> =
        setups.iter().filter_map(|setup| Some(setup.table.name.as_ref()?.to_lowercase())).collect();
    let mut routes = Vec::new();
    for Placed { table, check, .. } in setups {
        // Pending work is kept under a route's name, so the default is its topic and not its place in the config.
        let topic = table.on.iter().flatten().next().map_or("route", String::as_str);
        let name = table.name.clone().unwrap_or_else(|| free_name(topic, &mut taken));
        routes.push(table.check(&check, name));
    }
    top.unique("route", routes.iter().map(|route| &route.name));
    routes
}

/// `wanted`, or else `wanted (2)` and so on.
fn free_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let mut name = wanted.to_owned();
    let mut number = 1;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{wanted} ({number})");
    }
    name
}

/// What routes and agents send must have a broker, and no model may set off what has no undo.
pub fn check_acting(top: &Check, routes: &[Route], sources: &[Source], agents: &[&Agent]) {
    let of_routes = routes.iter().filter_map(|route| Some(("route", route.broker()?)));
    let of_agents = agents.iter().flat_map(|agent| &agent.events.mqtt);
    let of_agents = of_agents.filter_map(|pattern| Some(("events.mqtt", pattern.as_str().split('/').next()?)));
    for (key, name) in of_routes.chain(of_agents) {
        if !sources.iter().any(|source| source.name == name && matches!(source.kind, SourceKind::Mqtt(_))) {
            top.problem(key, format!("there is no [[source]] of type mqtt named {name:?}, whose broker it could use"));
        }
    }
    for Route { name, .. } in irreversible::decided_by_a_model(routes, agents) {
        top.problem(
            "route",
            format!(
                "a model's answer could set off {name:?}, and its mqtt, http or run has no undo. If that is meant, \
                 write model_may_decide = true on that route in the config file"
            ),
        );
    }
}

pub fn sources(setups: Vec<Placed<SourceSetup>>) -> Vec<Source> {
    setups.iter().filter_map(|setup| setup.table.check(&setup.check)).collect()
}
