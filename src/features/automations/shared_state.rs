//! `shared_state`: the keys of the routes' state that the config lists for an agent.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    engine::{
        config::agent::Agent,
        events::shared_state::{MAX_CHARS, read, state_fact},
        ids::TurnId,
        journal::{
            entries::Change,
            stored::{CHANGED_SINCE, Stored},
        },
        people::viewer::Viewer,
        policy::{Asks, Effect},
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    sys::text,
};

/// Null removes the key.
pub fn write(db: &Db, turn: TurnId, key: &str, new: Value) -> Result<()> {
    let mut all = db.shared_state()?;
    let old = if new.is_null() { all.remove(key) } else { all.insert(key.into(), new.clone()) }.unwrap_or_default();
    if old != new {
        db.set_fact(&state_fact(), &all)?;
        db.record(turn, &StateChange { key: key.into(), old, new })?;
    }
    Ok(())
}

/// Null is no value.
#[derive(Serialize, Deserialize)]
pub struct StateChange {
    key: String,
    old: Value,
    new: Value,
}

impl Change for StateChange {
    const KIND: &str = "state";

    fn subject(&self) -> Vec<u8> {
        self.key.clone().into()
    }
}

impl Stored for StateChange {
    fn line(&self) -> String {
        format!("🎛 Set {} to {}", self.key, text::one_line(&text::visible(&self.new.to_string()), 80))
    }

    fn is_visible(&self, _: &Db, viewer: &Viewer) -> Result<bool> {
        Ok(!viewer.is_member())
    }

    fn take_back(&self, first: &Self, db: &Db, _: &Viewer, undo: TurnId) -> Result<Option<&'static str>> {
        if *db.shared_state()?.get(&self.key).unwrap_or(&Value::Null) != self.new {
            return Ok(Some(CHANGED_SINCE));
        }
        write(db, undo, &self.key, first.old.clone()).map(|()| None)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SharedState {
    /// The key
    key: String,
    /// Its new value, as JSON or text. Without this, it is read
    value: Option<String>,
}

impl Tool for SharedState {
    const NAME: &str = "shared_state";
    const DESCRIPTION: &str = "Read or write the state that automations use. The keys:";
    const RESULT: Trust = Trust::Own;

    fn description(_: &Viewer, agent: &Agent) -> Option<String> {
        let keys = &agent.events.state;
        (!keys.is_empty()).then(|| format!("{} {}", Self::DESCRIPTION, keys.join(", ")))
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let keys = &context.agent.events.state;
        ensure!(keys.contains(&self.key), "You may only use the keys {keys:?}.");
        let Some(value) = &self.value else { return Ok(Intent::lookup(&self.key)) };
        ensure!(value.chars().count() <= MAX_CHARS, "A value has at most {MAX_CHARS} characters.");
        Ok(Intent::new(Effect::Change(Asks::IfMarked), format!("{} = {value}", self.key))
            .saying(format!("change {} in the shared state", self.key)))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let Self { key, value } = self;
        let Some(value) = value else { return context.store.run(move |db| read(db, &[key])).await };
        // What is nested deep could not be read back inside the state.
        let parsed =
            serde_json::from_str::<[[[[Value; 1]; 1]; 1]; 1]>(&format!("[[[[{value}]]]]")).map(|[[[[value]]]]| value);
        let (turn, value) = (context.task.root(), parsed.unwrap_or(value.trim().into()));
        context.store.run(move |db| write(db, turn, &key, value)).await.map(|()| "Done.".into())
    }
}
