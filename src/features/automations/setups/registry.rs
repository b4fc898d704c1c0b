//! Set-ups from chats: read with the config's own parser and checks, and added to the owner's profile.

use std::{cell::RefCell, collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toml::Value;

use super::{
    author::FromChat,
    limits, secrets,
    stored::{Secret, StoredSetup},
    visibility, words,
};
use crate::{
    engine::{
        config::{
            add_on::{McpServer, McpSetup, Skill, SkillSetup},
            agent::Agent,
            check::{Check, Finding},
            env::Env,
            load,
            reader::read,
            tables::{self, repeated},
        },
        ids::is_name,
        people::viewer::Viewer,
        store::Store,
    },
    features::automations::{
        routes::{
            mistakes,
            route::{Rate, Route},
        },
        settings::{self, Automations},
        sources::source::Source,
    },
    sys::text,
};

const MAX_CHARS: usize = 15_000;
const TABLES: [&str; 5] = ["source", "route", "agents", "skills", "mcp"];
/// For a route that spends, writes or acts, and names no limit itself.
const USUAL_PACE: Rate = Rate { count: 60, period: Duration::from_secs(3600) };

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    source: Option<Value>,
    route: Option<Value>,
    agents: BTreeMap<String, Value>,
    skills: BTreeMap<String, Value>,
    mcp: BTreeMap<String, Value>,
}

/// A set-up, checked.
#[derive(Default)]
pub struct Parts {
    pub sources: Vec<Source>,
    pub routes: Vec<Route>,
    pub agents: Vec<Agent>,
    pub skills: Vec<Skill>,
    pub mcp_servers: Vec<McpServer>,
    /// Those that it needs, without their values.
    pub secrets: Vec<Secret>,
    /// What is valid, and yet most likely a slip.
    pub warnings: Vec<String>,
}

pub struct LoadedSetup {
    pub stored: Arc<StoredSetup>,
    /// With stand-ins for its secrets. It is empty if the set-up cannot be read.
    pub shown: Parts,
    /// Why it no longer fits the config.
    pub problem: Option<String>,
}

impl LoadedSetup {
    pub fn is_active(&self) -> bool {
        self.problem.is_none() && self.stored.missing_secrets().next().is_none()
    }
}

impl Parts {
    pub fn in_words(&self) -> String {
        let sources = self.sources.iter().map(words::source);
        let lines = sources.chain(self.routes.iter().map(words::route)).chain(self.agents.iter().map(words::agent));
        let lines =
            lines.chain(self.skills.iter().map(words::skill)).chain(self.mcp_servers.iter().map(words::mcp_server));
        Vec::from_iter(lines).join("\n")
    }

    pub fn lacks_route(&self) -> bool {
        !self.sources.is_empty() && self.routes.is_empty()
    }

    /// Whether it has anything that other conversations could use.
    pub fn is_shareable(&self) -> bool {
        !(self.agents.is_empty() && self.skills.is_empty() && self.mcp_servers.is_empty())
    }

    fn belong_to(&mut self, stored: &Arc<StoredSetup>, maker: &Agent) {
        let (setup, addition) = (Some(stored.clone()), Some(stored.addition()));
        self.sources.iter_mut().for_each(|source| source.setup = setup.clone());
        self.skills.iter_mut().for_each(|skill| skill.addition = addition.clone());
        self.mcp_servers.iter_mut().for_each(|server| server.addition = addition.clone());
        for agent in &mut self.agents {
            agent.addition = addition.clone();
            agent.repo = maker.repo.clone();
            agent.system_prompt = agent.system_prompt.take().or(maker.system_prompt.clone());
        }
        for route in &mut self.routes {
            route.setup = setup.clone();
            route.name = stored.id.prefix() + &route.name;
            route.target = Some(stored.conversation.clone());
            // What was approved must not change with the chat's /agent or /model.
            route.overrides.agent.get_or_insert(maker.name.clone());
            if let Some(chat) = stored.private_to() {
                route.on = route.on.iter().map(|pattern| pattern.in_private(chat)).collect();
            }
            if route.has_effect(limits::is_paced) {
                route.pace = route.rate_limit.is_none().then_some(USUAL_PACE);
            }
        }
    }
}

fn parse(toml: &str) -> Result<toml::Table> {
    ensure!(toml.chars().count() <= MAX_CHARS, "it is over {MAX_CHARS} characters; split it up");
    // Models like to put a code fence around it.
    let toml =
        toml.trim().strip_prefix("```").map_or(toml, |rest| rest.trim_start_matches("toml").trim_end_matches('`'));
    let (document, error) = load::parse(Path::new("toml"), toml);
    if let Some(error) = error {
        bail!(error);
    }
    if let Some(key) = document.keys().find(|key| !TABLES.contains(&key.as_str())) {
        if let Some(meant) = text::nearest(key, TABLES) {
            bail!("there is no table {key:?}; did you mean {meant}?");
        }
        let advice = if key == "schedule" { "; use add_schedule" } else { "" };
        bail!(
            "only the config file can have {key:?}{advice}. A set-up has [[source]], [[route]], [agents.NAME], \
             [skills.NAME] and [mcp.NAME]"
        );
    }
    Ok(document)
}

/// Without its comments, which no approval shows.
pub fn tidy_setup(toml: &str) -> Result<String> {
    let tidy = parse(toml)?.to_string();
    parse(&tidy).map(|_| tidy)
}

/// A set-up is known by the name of its first source, or else agent, server, skill or route.
pub fn name_of_setup(toml: &str) -> Result<String> {
    let document = parse(toml)?;
    let first = |key: &str| match document.get(key)? {
        Value::Table(named) if !["source", "route"].contains(&key) => named.keys().next().cloned(),
        tables => Some(tables.get(0).unwrap_or(tables).get("name")?.as_str()?.trim().to_owned()),
    };
    let name = ["source", "agents", "mcp", "skills", "route"].into_iter().find_map(first);
    name.filter(|name| is_name(name)).context("its first table needs a name, of letters, digits, - and _")
}

/// The owner, with what the config file says and exactly these set-ups. It looks at the file system.
pub fn with_setups(any: &Viewer, stored: Vec<StoredSetup>) -> Viewer {
    let mut owner = Viewer::new(any.config.clone());
    for stored in stored.into_iter().map(Arc::new) {
        let (shown, working) = match check_setup(&owner, &stored) {
            Ok(shown) if stored.missing_secrets().next().is_some() => (shown, Ok(Parts::default())),
            Ok(shown) => (shown, read_setup(&owner, &stored, &stored.secrets)),
            Err(error) => (Parts::default(), Err(error)),
        };
        let problem = working.as_ref().err().map(|error| format!("{error:#}"));
        let parts = working.unwrap_or_default();
        owner = owner.extended(|profile| {
            profile.agents.extend(parts.agents.into_iter().map(|agent| (agent.name.clone(), agent)));
            profile.skills.extend(parts.skills);
            profile.mcp_servers.extend(parts.mcp_servers);
            profile.jobs.extend(parts.routes.iter().flat_map(Route::jobs));
            let automations = profile.features.get_mut::<Automations>();
            automations.sources.extend(parts.sources);
            automations.routes.extend(parts.routes);
            automations.setups.push(Arc::new(LoadedSetup { stored, shown, problem }));
        });
    }
    owner
}

/// Brings the owner's viewer in step with the database, unless it is. It blocks.
pub fn in_step(store: &Store, owner: Viewer) -> Result<Viewer> {
    let stored = store.run_retrying_blocking(|db| visibility::in_force(db, &owner.config))?;
    let loaded = owner.settings::<Automations>().setups.iter().map(|setup| &*setup.stored);
    Ok(if loaded.eq(&stored) { owner.clone() } else { with_setups(&owner, stored) })
}

/// What the set-up would add for the owner, with stand-ins for its secrets. The error lists all its problems.
pub fn check_setup(owner: &Viewer, stored: &Arc<StoredSetup>) -> Result<Parts> {
    read_setup(owner, stored, &[])
}

fn read_setup(owner: &Viewer, stored: &Arc<StoredSetup>, known: &[Secret]) -> Result<Parts> {
    let viewer = stored.viewer(owner);
    let agent = viewer.agent(&stored.agent)?;
    let mut document = parse(&stored.toml)?;
    let own_agents = document.get("agents").and_then(Value::as_table).into_iter().flat_map(|it| it.keys().cloned());
    let author = FromChat { viewer: &viewer, agent, own_agents: own_agents.collect() };
    let findings = RefCell::default();
    let check = Check { table: String::new(), findings: &findings, author: &author };
    let stop_at_problems = || {
        let problems = Vec::from_iter(findings.borrow().problems.iter().map(Finding::to_string));
        if problems.is_empty() { Ok(()) } else { bail!(problems.join("\n")) }
    };
    let secrets = secrets::fill_in(&check, &mut document, known);
    document.get("route").inspect(|routes| limits::check_templates(&check, routes));
    // Reading on would mask a secret that is written out, wherever its text stands.
    stop_at_problems()?;

    let names = document
        .get("route")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(|route| route.get("name")?.as_str());
    names.filter(|name| !is_name(name)).for_each(|_| check.problem("route.name", "is letters, digits, - and _"));
    let env = Env::closed();
    let written: Document = read(&document.into(), &env, &check).unwrap_or_default();
    let mut parts = Parts {
        sources: settings::sources(repeated(&check, &env, "source", &written.source)),
        routes: settings::routes(&check, repeated(&check, &env, "route", &written.route)),
        agents: tables::agents(&check, &env, &written.agents, agent).into_values().collect(),
        skills: tables::named(&check, &env, "skills", &written.skills, SkillSetup::check),
        mcp_servers: tables::named(&check, &env, "mcp", &written.mcp, McpSetup::check),
        secrets,
        warnings: Vec::new(),
    };
    let is_reached = |source: &&Source| source.setup.as_ref().and_then(|it| it.private_to()) == stored.private_to();
    let sources: Vec<_> =
        owner.settings::<Automations>().sources.iter().filter(is_reached).chain(&parts.sources).cloned().collect();
    let published =
        mistakes::published(owner.settings::<Automations>().routes.iter().chain(&parts.routes), owner.all_agents());
    mistakes::warn(&check, &parts.routes, &sources, &published);
    parts.belong_to(stored, agent);
    limits::check(&check, &parts, stored, &author);
    stop_at_problems()?;
    parts.warnings = findings.take().warnings.iter().map(Finding::to_string).collect();
    Ok(parts)
}
