//! `set_up` and `remove_setup`, and the one way by which a set-up is stored or removed.

pub mod add;
pub mod author;
pub mod changes;
pub mod commands;
pub mod leftovers;
pub mod limits;
pub mod registry;
pub mod secrets;
pub mod store;
pub mod stored;
pub mod visibility;
pub mod words;
pub mod worker;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    changes::SetupChange,
    store::{all_setups, find_setup, put_setup, remove_setup},
    stored::StoredSetup,
};
use crate::{
    engine::{
        config::agent::DEFAULT_AGENT,
        ids::{AdditionId, TurnId},
        log::{message::Message, settings::Settings},
        policy::{Asks, Effect},
        store::Db,
        tools::{
            permit::Permit,
            question::Layout,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    sys::{random, redact},
};

/// Names are shared by all the owner's set-ups. Anybody else has their own.
pub fn named_like(db: &Db, setup: &StoredSetup) -> Result<Option<StoredSetup>> {
    let is_same = |other: &StoredSetup| {
        other.private_to() == setup.private_to() && other.name.to_lowercase() == setup.name.to_lowercase()
    };
    Ok(all_setups(db)?.into_iter().find(is_same))
}

/// Without an id, it is added. It keeps each secret that goes where it went before, and makes up those that it can.
pub fn put(db: &Db, turn: TurnId, id: Option<AdditionId>, mut new: StoredSetup) -> Result<StoredSetup> {
    let old = id.map(|id| find_setup(db, id)).transpose()?.flatten();
    let mut has_generated = false;
    for secret in &mut new.secrets {
        secret.value = old.as_ref().and_then(|old| old.value_of(secret)).cloned();
        if secret.is_generated && secret.value.is_none() {
            // Many cameras take no longer password.
            secret.value = Some(random::hex(10)?).inspect(|value| redact::register(value));
            has_generated = true;
        }
    }
    old.iter().chain([&new]).try_for_each(|setup| revoke_grants(db, setup))?;
    new.id = put_setup(db, id, &new)?;
    let (old, recorded) = (old.map(StoredSetup::without_secret_values), new.clone().without_secret_values());
    db.record(turn, &SetupChange { id: new.id, old, new: Some(recorded) })?;
    let missing =
        Vec::from_iter(new.missing_secrets().map(|secret| format!("{}, for {}", secret.name, secret.used_for)));
    let mut places = "in the web app, under Automations, Set-ups (/web signs you in)".to_owned();
    places.extend(
        new.private_to().is_none().then(|| format!(", or in a terminal with `evie setups secrets {}`", new.name)),
    );
    if !missing.is_empty() {
        let text = format!(
            "{} starts once it has the secret {}. Never send that here. Enter it {places}.",
            new.name,
            missing.join("; and ")
        );
        db.send(&new.conversation, Message::plain(text))?;
    }
    if has_generated {
        db.send(
            &new.conversation,
            Message::plain(format!("I have made up a password for {}. You find it {places}.", new.name)),
        )?;
    }
    Ok(new)
}

/// What was allowed for one server or agent is not allowed for another of its name.
fn revoke_grants(db: &Db, setup: &StoredSetup) -> Result<()> {
    db.grants()?.iter().filter(|stored| setup.is_subject_of(&stored.grant)).try_for_each(|stored| db.revoke(stored.id))
}

/// Its secrets are gone for good.
pub fn remove(db: &Db, turn: TurnId, id: AdditionId) -> Result<()> {
    let Some(old) = find_setup(db, id)? else { return Ok(()) };
    revoke_grants(db, &old)?;
    for conversation in
        old.agents.iter().map(|name| db.conversations_with_agent(name)).collect::<Result<Vec<_>>>()?.concat()
    {
        let agent = Some(old.agent.clone()).filter(|name| name != DEFAULT_AGENT);
        db.change_settings(&conversation, |settings| {
            *settings = Settings { agent, plan: settings.plan, ..Settings::default() }
        })?;
        db.send(
            &conversation,
            Message::plain(format!(
                "This chat's agent is removed. You are now talking to {}, in a new conversation.",
                old.agent
            )),
        )?;
    }
    remove_setup(db, id)?;
    db.record(turn, &SetupChange { id, old: Some(old.without_secret_values()), new: None }).map(drop)
}

#[derive(Deserialize, JsonSchema)]
pub struct RemoveSetup {
    /// Its name; read_status lists them
    name: String,
}

impl RemoveSetup {
    async fn find(&self, context: &ToolContext) -> Result<StoredSetup> {
        anyhow::ensure!(context.task.is_message(), "Only a person's own message can remove a set-up.");
        let (viewer, task) = (context.notes.viewer(), context.task.clone());
        let all = context
            .store
            .run(move |db| visibility::visible_setups(db, &viewer, &task.person, &task.conversation))
            .await?;
        let found = all.iter().find(|setup| setup.stored.name.to_lowercase() == self.name.trim().to_lowercase());
        let names = Vec::from_iter(all.iter().map(|setup| setup.stored.name.as_str()));
        found
            .map(|setup| (*setup.stored).clone())
            .with_context(|| format!("There is no such set-up. There are: {names:?}"))
    }
}

impl Tool for RemoveSetup {
    const NAME: &str = "remove_setup";
    const DESCRIPTION: &str = "Stop watching something, forget a skill, or remove anything else that set_up has made.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let StoredSetup { name, secrets, .. } = self.find(context).await?;
        let intent = match secrets.is_empty() {
            true => Intent::new(Effect::Change(Asks::IfMarked), &name),
            false => lasting_change(&name)
                .showing("Its secrets and the uploads that I store go with it. Undo does not bring those back.".into()),
        };
        Ok(intent.saying(format!("remove the set-up {name}")))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let (id, turn) = (self.find(context).await?.id, context.task.root());
        context.store.run(move |db| remove(db, turn, id)).await.map(|()| "Removed.".into())
    }
}

/// For adding or changing a set-up, and for removing one whose secrets go with it.
fn lasting_change(subject: &str) -> Intent {
    let asks = Asks::Always("/setups lists and removes what is set up.");
    Intent::new(Effect::Change(asks), subject).laid_out(Layout::Description)
}
