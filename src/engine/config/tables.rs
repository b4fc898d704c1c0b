//! The `[[tables]]`, and what only all of them together can show: names that clash, and names that stand for nothing.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use toml::Value;

use super::{
    Config,
    add_on::{McpServer, Skill},
    agent::{Agent, AgentSetup, DEFAULT_AGENT, EventRights},
    check::Check,
    env::Env,
    prompt::PromptSource,
    reader::read,
};
use crate::{
    engine::{events::event::Pattern, layout, log::conversation::Conversation, trust::Trust},
    features::{
        automations::{
            routes::{
                acts,
                route::{Route, RouteSetup},
            },
            sources::source::{Source, SourceKind, SourceSetup},
        },
        git::remote::{Repo, RepoSection, USUAL_INTERVAL},
        internet::settings::{Calendar, CalendarSection, MailboxSection},
        reminders::schedule::{Kind, Schedule, ScheduleSetup},
    },
};

/// `[[chat]]`: the agent that answers in a chat or a topic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChatSection {
    chat_id: Option<i64>,
    topic: Option<i32>,
    agent: Option<String>,
}

/// A table that has been read, with the check for its place in the file.
pub struct Placed<'a, T> {
    table: T,
    check: Check<'a>,
    /// Counted from 1.
    number: usize,
}

/// Reads the `[[key]]` tables.
pub fn repeated<'a, T: DeserializeOwned>(
    top: &Check<'a>,
    env: &Env,
    key: &str,
    value: &Option<Value>,
) -> Vec<Placed<'a, T>> {
    let Some(value) = value else { return Vec::new() };
    let Some(items) = value.as_array() else {
        top.problem(key, format!("write each as [[{key}]], with double brackets"));
        return Vec::new();
    };
    let place = |(item, number)| {
        let check = top.inner(&format!("{key}[{number}]"));
        Some(Placed { table: read(item, env, &check)?, check, number })
    };
    items.iter().zip(1..).filter_map(place).collect()
}

/// Reads and checks the `[key.NAME]` tables.
pub fn named<S: DeserializeOwned, T>(
    top: &Check,
    env: &Env,
    key: &str,
    tables: &BTreeMap<String, Value>,
    validate: impl Fn(&S, &Check, &str) -> Option<T>,
) -> Vec<T> {
    let one = |(name, value): (&String, &Value)| {
        let check = top.inner(&format!("{key}.{name}"));
        validate(&read(value, env, &check)?, &check, name)
    };
    tables.iter().filter_map(one).collect()
}

pub fn agents(top: &Check, env: &Env, tables: &BTreeMap<String, Value>, default: &Agent) -> BTreeMap<String, Agent> {
    let agents =
        named(top, env, "agents", tables, |setup: &AgentSetup, check, name| Some(setup.check(check, name, default)));
    agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect()
}

pub fn check_add_ons(top: &Check, skills: &[Skill], servers: &[McpServer], is_agent: impl Fn(&str) -> bool) {
    let of_skills = skills.iter().map(|it| (format!("skills.{}.agent", it.name), &it.agent));
    for (key, agent) in of_skills.chain(servers.iter().map(|it| (format!("mcp.{}.agent", it.name), &it.agent))) {
        if let Some(name) = agent.as_ref().filter(|name| !is_agent(name)) {
            top.problem(&key, format!("there is no agent named {name:?}"));
        }
    }
}

pub fn chat_agents(sections: Vec<Placed<ChatSection>>) -> Vec<(Conversation, String)> {
    let one = |Placed { table, check, .. }: Placed<ChatSection>| {
        check.require("chat_id", &table.chat_id, "name the chat");
        check.require("agent", &table.agent, "name the agent that answers there");
        check.target(table.chat_id, table.topic).zip(check.agent(&table.agent))
    };
    sections.into_iter().filter_map(one).collect()
}

pub fn schedules(top: &Check, setups: Vec<Placed<ScheduleSetup>>, zone: Tz, routes: &[Route]) -> Vec<Schedule> {
    let mut schedules = Vec::new();
    for Placed { table, check, number } in setups {
        let Some(schedule) = table.check(&check, zone, &format!("schedule-{number}")) else { continue };
        let name = &schedule.name;
        if name == "system" {
            check.problem("name", "\"system\" names the system prompt; choose another name");
        }
        let topic = schedule.topic();
        if schedule.kind == Kind::Timer && !routes.iter().any(|route| route.listens_to(&topic)) {
            top.problem(
                "schedule",
                format!("{name:?} does nothing; give it a prompt or a message, or add a route on {topic}"),
            );
        }
        schedules.push(schedule);
    }
    top.unique("schedule", schedules.iter().map(|schedule| &schedule.name));
    schedules
}

pub fn calendars(top: &Check, sections: Vec<Placed<CalendarSection>>) -> Vec<Calendar> {
    let calendars: Vec<_> = sections.into_iter().filter_map(|it| it.table.validate(&it.check)).collect();
    top.unique("calendar", calendars.iter().map(|calendar| &calendar.name));
    calendars
}

pub fn repos(top: &Check, sections: Vec<Placed<RepoSection>>) -> Vec<Repo> {
    let repos: Vec<_> = sections.into_iter().filter_map(|it| it.table.validate(&it.check)).collect();
    top.unique("repo", repos.iter().map(|repo| &repo.name));
    if repos.iter().any(|repo| repo.name == DEFAULT_AGENT) {
        top.problem("repo", "\"default\" names the default agent; choose another name");
    }
    repos
}

/// Each repository has an agent of its name, which `[agents.NAME]` may describe further.
pub fn put_agents_in_clones(
    top: &Check,
    agents: &mut BTreeMap<String, Agent>,
    repos: &[Repo],
    default: &Agent,
    state_dir: &Path,
) {
    for Repo { name, .. } in repos {
        let agent = agents.entry(name.clone()).or_insert_with(|| Agent {
            name: name.clone(),
            description: format!("Works in the repository {name}"),
            delegates: Vec::new(),
            events: EventRights::default(),
            ..default.clone()
        });
        if agent.workspace != default.workspace || agent.repo.get_or_insert(name.clone()) != name {
            top.problem(
                &format!("agents.{name}"),
                "is the agent of the [[repo]] of that name, so it cannot work elsewhere",
            );
        }
    }
    for agent in agents.values_mut() {
        match &agent.repo {
            Some(name) if repos.iter().any(|repo| repo.name == *name) => {
                agent.workspace = state_dir.join(layout::REPOS).join(name);
                agent
                    .system_prompt
                    .get_or_insert(PromptSource::Literal(include_str!("../../features/repos/prompt.md").into()));
            }
            Some(name) => top.problem(&format!("agents.{}.repo", agent.name), format!("no [[repo]] is named {name:?}")),
            None => {}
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

pub fn sources(
    top: &Check,
    setups: Vec<Placed<SourceSetup>>,
    mailboxes: Vec<Placed<MailboxSection>>,
    has_listener: bool,
) -> Vec<Source> {
    let mut sources: Vec<_> = setups.iter().filter_map(|setup| setup.table.check(&setup.check)).collect();
    let mailboxes = mailboxes.into_iter().filter_map(|it| it.table.validate(&it.check));
    sources.extend(mailboxes.map(|it| Source::new(&it.name.clone(), SourceKind::Mailbox(it))));
    if !has_listener && sources.iter().any(|source| matches!(source.kind, SourceKind::Webhook { .. })) {
        top.problem("http", "is missing, and a webhook needs it; add [http] with listen = \"127.0.0.1:7463\"");
    }
    sources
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
    let of_routes = routes.iter().filter_map(|route| Some(("route", route.acts.mqtt.as_ref()?.source.as_str())));
    let of_agents = agents.iter().flat_map(|agent| &agent.events.mqtt);
    let of_agents = of_agents.filter_map(|pattern| Some(("events.mqtt", pattern.as_str().split('/').next()?)));
    for (key, name) in of_routes.chain(of_agents) {
        if !sources.iter().any(|source| source.name == name && matches!(source.kind, SourceKind::Mqtt(_))) {
            top.problem(key, format!("there is no [[source]] of type mqtt named {name:?}, whose broker it could use"));
        }
    }
    for Route { name, .. } in acts::decided_by_a_model(routes, agents) {
        top.problem(
            "route",
            format!(
                "a model's answer could set off {name:?}, and its mqtt, http or run has no undo. If that is meant, \
                 write model_may_decide = true on that route in the config file"
            ),
        );
    }
}

pub fn check_acp_agents(top: &Check, config: &Config) {
    for route in
        config.routes.iter().filter(|route| route.trust == Trust::Untrusted && config.is_for_acp(&route.overrides))
    {
        let problem = "names an agent with acp, which never gets an untrusted task; add trust = \"owner\", or choose another agent";
        top.problem("route", format!("{:?} {problem}", route.name));
    }
    for server in &config.mcp_servers {
        if server.agent.as_ref().and_then(|name| config.agents.get(name)).is_some_and(|agent| agent.acp.is_some()) {
            top.problem(&format!("mcp.{}.agent", server.name), "an agent with acp gets no MCP server but Evie's own");
        }
    }
}
