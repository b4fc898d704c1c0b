//! `set_up`.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{named_like, put};
use crate::{
    config::{Config, Parts},
    domain::{
        ids::SetupId,
        live::{Health, PartHealth},
        person::Person,
        setup::{
            add_on::McpTransport,
            source::{Source, SourceKind},
            stored::{Scope, StoredSetup},
        },
        task::Task,
        trust::Trust,
    },
    guard::{network, people, policy::Effect, setups},
    notes::Notes,
    store::Db,
    tools::{
        permit::Permit,
        tool::{Intent, Output, Tool, ToolContext},
    },
};

const MAX_PER_PERSON: usize = 100;
/// For a source's first look.
const PATIENCE: Duration = Duration::from_secs(20);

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
fn draft(db: &Db, config: &Config, task: &Task, agent: &str, toml: &str) -> Result<(StoredSetup, Option<StoredSetup>)> {
    ensure!(task.is_message(), "only a person's own message can set something up");
    let is_in_private = people::person_of(db, config, &task.conversation.chat)? == task.person;
    let is_owner_in_group = task.person == Person::Owner && config.view.is_none();
    ensure!(is_in_private || is_owner_in_group, "only the owner can set something up in a group; ask in private");
    let new = StoredSetup {
        id: SetupId(0),
        name: Config::name_of_setup(toml)?,
        toml: toml.into(),
        conversation: db.current(&task.conversation)?,
        person: task.person.clone(),
        agent: agent.into(),
        scope: Scope::Conversation,
        secrets: Vec::new(),
        member: config.member().cloned(),
    };
    let Some(old) = named_like(db, &new)? else {
        let count = db.setups()?.iter().filter(|setup| setup.person == new.person).count();
        ensure!(count < MAX_PER_PERSON, "there are {MAX_PER_PERSON} set-ups already, which is the limit; remove one");
        return Ok((new, None));
    };
    ensure!(old.conversation == new.conversation, "another chat has a set-up named {}; choose another name", old.name);
    Ok((StoredSetup { id: old.id, scope: old.scope, ..new }, Some(old)))
}

fn propose(Notes { config, store, .. }: Notes, task: &Task, agent: &str, toml: &str) -> Result<Proposal> {
    let ((mut new, old), mut others) =
        store.run_blocking(|db| Ok((draft(db, config, task, agent, toml)?, setups::in_force(db, config)?)))?;
    others.retain(|other| other.id != new.id);
    let parts = config.with_setups(others).check_setup(&Arc::new(new.clone()))?;
    ensure!(parts.warnings.is_empty(), parts.warnings.join("\n"));
    for source in &parts.sources {
        if let SourceKind::Folder { path, .. } = &source.kind {
            ensure!(path.is_dir(), "there is no folder {}; find the right one, or create it first", path.display());
        }
    }
    new.secrets = parts.secrets.clone();
    Ok(Proposal { new, old, parts })
}

fn addresses(parts: &Parts) -> Vec<&Url> {
    let of_sources = parts.sources.iter().filter_map(|source| match &source.kind {
        SourceKind::Http(site) | SourceKind::Page(site, _) | SourceKind::Feed(site) => Some(&site.url),
        SourceKind::Mqtt(broker) => Some(&broker.url),
        _ => None,
    });
    let of_routes = parts.routes.iter().filter_map(|route| Some(&route.acts.http.as_ref()?.origin));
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
            context.agent.setup.is_none(),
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
                    network::pass(&context.config.internet.private_hosts, url.host_str().unwrap_or_default(), port)
                        .await;
                passed.context("Nothing was set up")?;
            }
        }
        let mut words = parts.in_words();
        for secret in parts.secrets.iter().filter(|secret| !secret.is_generated) {
            words += &format!(
                "\n• Needs the secret {}, for {}. You enter it outside the chat.",
                secret.name, secret.used_for
            );
        }
        let shared = if new.scope == Scope::Conversation { "" } else { ", which other chats share," };
        let summary = match old {
            Some(_) => format!("replace the set-up {}{shared} with this", new.name),
            None => format!("set up {} for this chat", new.name),
        };
        Ok(Intent::new(Effect::SetUp, &self.toml).saying(summary).showing(words))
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
