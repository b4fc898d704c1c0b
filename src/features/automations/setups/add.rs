//! `set_up`.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    lasting_change, named_like, put,
    registry::{self, Parts},
    store::all_setups,
    stored::StoredSetup,
    visibility,
};
use crate::{
    backends::mcp,
    engine::{
        config::{
            add_on::{McpServer, McpTransport},
            addition::Reach,
        },
        events::event,
        files::{handle::Notes, memory},
        ids::{AdditionId, TurnId},
        live::{Health, PartHealth},
        log::conversation::Conversation,
        people::{self, person::Person, viewer::Viewer},
        queue::task::Task,
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::automations::{
        routes::{action::RouteAction, route::Route},
        settings::Automations,
        sources::source::{Source, SourceKind},
    },
    sys::{network, safe_fs, text},
};

const MAX_PER_PERSON: usize = 100;
/// For a source's first look.
const PATIENCE: Duration = Duration::from_secs(20);
const TOOLS_OF_PI: [&str; 5] = ["read", "write", "edit", "tool_search", "codemode"];
const NO_ROUTE: &str = "It has no route, so nothing comes of its events unless another route listens.";

#[derive(Deserialize, JsonSchema)]
pub struct SetUp {
    /// The tables
    toml: String,
}

struct Proposal {
    new: StoredSetup,
    /// The one that it replaces.
    old: Option<StoredSetup>,
    parts: Parts,
}

/// Before its checks.
fn draft(db: &Db, viewer: &Viewer, task: &Task, agent: &str, toml: &str) -> Result<(StoredSetup, Option<StoredSetup>)> {
    ensure!(task.is_message(), "only a person's own message can set something up");
    let is_in_private = people::person_of(db, &viewer.config, &task.conversation.chat)? == task.person;
    let is_owner_in_group = task.person == Person::Owner && !viewer.is_member();
    ensure!(is_in_private || is_owner_in_group, "only the owner can set something up in a group; ask in private");
    let new = StoredSetup {
        id: AdditionId(0),
        name: registry::name_of_setup(toml)?,
        toml: registry::tidy_setup(toml)?,
        conversation: db.current(&task.conversation)?,
        person: task.person.clone(),
        agent: agent.into(),
        scope: Reach::Conversation,
        secrets: Vec::new(),
        servers: Vec::new(),
        agents: Vec::new(),
        member: viewer.member().cloned(),
    };
    let Some(old) = named_like(db, &new)? else {
        check_room(db, &new.person)?;
        return Ok((new, None));
    };
    ensure!(old.conversation == new.conversation, "another chat has a set-up named {}; choose another name", old.name);
    Ok((StoredSetup { id: old.id, scope: old.scope, ..new }, Some(old)))
}

fn propose(Notes { viewer, store, .. }: Notes, task: &Task, agent: &str, toml: &str) -> Result<Proposal> {
    let ((mut new, old), mut others) = store
        .run_blocking(|db| Ok((draft(db, viewer, task, agent, toml)?, visibility::in_force(db, &viewer.config)?)))?;
    others.retain(|other| other.id != new.id);
    let parts = registry::check_setup(&registry::with_setups(viewer, others), &Arc::new(new.clone()))?;
    ensure!(parts.warnings.is_empty(), parts.warnings.join("\n"));
    check_for_likely_mistakes(viewer, &parts)?;
    new.secrets = parts.secrets.clone();
    new.servers = parts.mcp_servers.iter().map(|server| server.name.clone()).collect();
    new.agents = parts.agents.iter().map(|agent| agent.name.clone()).collect();
    Ok(Proposal { new, old, parts })
}

/// What is allowed, but would not do what was asked for.
fn check_for_likely_mistakes(viewer: &Viewer, parts: &Parts) -> Result<()> {
    let notes = safe_fs::real_path(&viewer.notes_dir)?;
    let saved = |route: &Route| {
        route.actions.iter().find_map(|action| match action {
            RouteAction::Save(save) => Some(notes.join(save.path.source())),
            _ => None,
        })
    };
    for source in &parts.sources {
        let topics = source.topics();
        let topics = event::split_private(topics.as_str()).map_or(topics.as_str(), |(_, topics)| topics);
        let is_heard = parts.routes.is_empty() || parts.routes.iter().any(|route| route.hears(source));
        ensure!(is_heard, "no route listens to the source {}, which publishes on {topics}", source.name);
        if let SourceKind::Folder { path, .. } = &source.kind {
            ensure!(path.is_dir(), "there is no folder {}; find the right one, or create it first", path.display());
            let feeds_itself = parts
                .routes
                .iter()
                .filter(|route| route.hears(source))
                .filter_map(saved)
                .any(|note| note.starts_with(path));
            ensure!(
                !feeds_itself,
                "save_to is in the watched folder, so the route would set itself off; save elsewhere"
            );
        }
    }
    ensure!(
        !parts.routes.iter().filter_map(saved).any(|note| memory::is_memory(viewer, &note)),
        "a route cannot save to an instruction file"
    );
    parts.agents.iter().flat_map(|agent| agent.tools.iter().flatten()).try_for_each(|it| check_tool(viewer, it))?;
    for server in &parts.mcp_servers {
        let downloads = matches!(&server.content, McpTransport::Local { program, .. } if ["npx", "uvx", "pipx", "docker"].contains(&program.as_str()));
        ensure!(
            !downloads,
            "a program that is set up from a chat has no network. The owner can put this server in the config file"
        );
    }
    Ok(())
}

/// A pattern that matches nothing would leave the agent without the tool, and without a word.
fn check_tool(viewer: &Viewer, pattern: &str) -> Result<()> {
    let name = pattern.split(':').next().unwrap_or_default();
    let known = Vec::from_iter(viewer.config.features.tools().map(|tool| tool.name).chain(TOOLS_OF_PI));
    // That may be an extension's tool.
    let is_in_config = viewer.all_agents().flat_map(|agent| agent.tools.iter().flatten()).any(|it| it == pattern);
    if is_in_config
        || name.contains("mcp_")
        || known.iter().any(|tool| WildMatch::new_case_insensitive(name).matches(tool))
    {
        return Ok(());
    }
    match text::nearest(name, known) {
        Some(meant) => bail!("there is no tool named {name}; did you mean {meant}?"),
        None => bail!("there is no tool named {name}; an extension's tool can be listed only in the config file"),
    }
}

fn addresses(parts: &Parts) -> Vec<&Url> {
    let of_sources = parts.sources.iter().filter_map(|source| match &source.kind {
        SourceKind::Http(site) | SourceKind::Page(site, _) | SourceKind::Feed(site) => Some(&site.url),
        SourceKind::Mqtt(broker) => Some(&broker.url),
        _ => None,
    });
    let of_routes = parts.routes.iter().flat_map(|route| &route.actions).filter_map(|action| match action {
        RouteAction::Http(request) => Some(&request.origin),
        _ => None,
    });
    let of_servers = parts
        .mcp_servers
        .iter()
        .filter_map(|it| if let McpTransport::Remote { url, .. } = &it.content { Some(url) } else { None });
    of_sources.chain(of_routes).chain(of_servers).collect()
}

impl SetUp {
    async fn proposal(&self, context: &ToolContext) -> Result<Proposal> {
        let (task, agent, toml) = (context.task.clone(), context.agent.name.clone(), self.toml.clone());
        ensure!(
            context.agent.addition.is_none(),
            "An agent that was set up cannot set anything up. /agent default goes back."
        );
        let proposed = context.notes.run(move |notes| propose(notes, &task, &agent, &toml)).await;
        proposed.map_err(|error| anyhow!("Nothing was set up: {error:#}"))
    }
}

impl Tool for SetUp {
    const NAME: &str = "set_up";
    const DESCRIPTION: &str = include_str!("description.md");
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let Proposal { new, old, parts } = self.proposal(context).await?;
        ensure!(old.as_ref().is_none_or(|old| old.toml != new.toml), "That is set up already.");
        let runs_program = parts.mcp_servers.iter().any(|server| matches!(server.content, McpTransport::Local { .. }));
        ensure!(
            !runs_program || context.sandbox.lack().is_none(),
            "Nothing was set up: this machine cannot confine a local MCP server."
        );
        // This spares an approval for what the gate will refuse. But a look-up tells a name to whoever serves it.
        let task = context.task.clone();
        if context.store.run(move |db| db.trust_of(&task)).await? == Trust::Own {
            for url in addresses(&parts) {
                let port = url.port_or_known_default().unwrap_or(if url.scheme() == "mqtts" { 8883 } else { 1883 });
                let passed =
                    network::pass(&context.viewer.private_hosts, url.host_str().unwrap_or_default(), port).await;
                passed.context("Nothing was set up")?;
            }
        }
        let mut words = parts.in_words();
        if parts.lacks_route() {
            words += &format!("\n• {NO_ROUTE}");
        }
        for secret in parts.secrets.iter().filter(|secret| !secret.is_generated) {
            let is_kept = old.as_ref().is_some_and(|old| old.value_of(secret).is_some());
            let how = if is_kept { "It keeps the one that you entered" } else { "You enter it outside the chat" };
            words += &format!("\n• Needs the secret {}, for {}. {how}.", secret.name, secret.used_for);
        }
        if let Some(before) =
            context.notes.viewer().settings::<Automations>().setups.iter().find(|setup| setup.stored.id == new.id)
        {
            words += &format!("\n\nIt takes the place of:\n{}", before.shown.in_words());
        }
        let shared = if new.scope == Reach::Conversation { "" } else { ", which other chats share," };
        let summary = match old {
            Some(_) => format!("replace the set-up {}{shared} with this", new.name),
            None => format!("set up {} for this chat", new.name),
        };
        Ok(lasting_change(&self.toml).saying(summary).showing(words))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let Proposal { new, old, parts } = self.proposal(context).await?;
        let watched: Vec<_> =
            parts.sources.iter().filter(|it| !matches!(it.kind, SourceKind::Webhook { .. })).collect();
        watched.iter().for_each(|source| context.health.forget(&source.topic()));
        let turn = context.task.root();
        let stored = context.store.run(move |db| put(db, turn, old.map(|old| old.id), new)).await?;
        if stored.missing_secrets().next().is_some() {
            return Ok("It is saved, and starts once the user has entered its secrets. They have been told how.".into());
        }
        let mut output = Output::from(format!("{} is set up.", stored.name));
        if parts.is_shareable() {
            output.text += " It can be used from the next message on.";
        }
        if parts.lacks_route() {
            output.text += &format!(" {NO_ROUTE}");
        }
        if let Some((base, hook)) = context
            .viewer
            .config
            .public_url()
            .zip(parts.sources.iter().find(|it| matches!(it.kind, SourceKind::Webhook { .. })))
        {
            output.text += &format!(" Its address is {base}hook/{}.", hook.name);
        }
        let ready = if stored.secrets.is_empty() { parts.mcp_servers.as_slice() } else { &[] };
        for server in ready {
            let server = McpServer { addition: Some(stored.addition()), ..server.clone() };
            let name = server.name.clone();
            if let Some(Err(error)) =
                context.stop.run_until_cancelled(mcp::try_out(context.viewer.clone(), server)).await
            {
                output.trust = Trust::Outside;
                output.text += &format!("\nThe server {name} does not work, so mend it or tell the user: {error:#}");
            }
        }
        context.stop.run_until_cancelled(tokio::time::timeout(PATIENCE, first_looks(&context.health, &watched))).await;
        for source in watched {
            let news = match context.health.part(&source.topic()) {
                Some(PartHealth { problem: Some(problem), .. }) => {
                    output.trust = Trust::Outside;
                    format!("does not work, so mend it or tell the user: {problem}")
                }
                Some(PartHealth { last_success: Some(_), .. }) => "works. Only what is new from now on counts.".into(),
                _ => "has not reported yet. It runs while the daemon does.".into(),
            };
            output.text += &format!("\nThe source {} {news}", source.name);
        }
        Ok(output)
    }
}

async fn first_looks(health: &Health, sources: &[&Source]) {
    let has_news = |source: &&Source| {
        health.part(&source.topic()).is_some_and(|it| it.problem.is_some() || it.last_success.is_some())
    };
    let mut changed = health.watch();
    while !sources.iter().all(has_news) && changed.changed().await.is_ok() {}
}

/// Adds a set-up that the owner has had elsewhere, for all chats of their agent. False if they have it already. Without
/// a turn it only checks.
pub fn add_for_owner(notes: Notes, turn: Option<TurnId>, conversation: &Conversation, toml: &str) -> Result<bool> {
    let new = StoredSetup {
        id: AdditionId(0),
        name: registry::name_of_setup(toml)?,
        toml: registry::tidy_setup(toml)?,
        conversation: conversation.clone(),
        person: Person::Owner,
        agent: notes.viewer.default_agent.name.clone(),
        scope: Reach::Agent,
        secrets: Vec::new(),
        servers: Vec::new(),
        agents: Vec::new(),
        member: None,
    };
    if let Some(old) = notes.store.run_blocking(|db| named_like(db, &new))? {
        ensure!(old.toml == new.toml, "you have another set-up of that name; to replace it, remove it with /setups");
        return Ok(false);
    }
    registry::check_setup(notes.viewer, &Arc::new(new.clone()))?;
    let add = |db: &Db| {
        check_room(db, &Person::Owner)?;
        turn.map(|turn| put(db, turn, None, new)).transpose()
    };
    notes.store.run_blocking(add).map(|_| true)
}

fn check_room(db: &Db, person: &Person) -> Result<()> {
    let count = all_setups(db)?.iter().filter(|setup| setup.person == *person).count();
    ensure!(count < MAX_PER_PERSON, "there are {MAX_PER_PERSON} set-ups already, which is the limit; remove one");
    Ok(())
}
