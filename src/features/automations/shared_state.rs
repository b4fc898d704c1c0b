//! `shared_state`: the keys of the routes' state that the config lists for an agent.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{engine::{config::agent::Agent, ids::TurnId, journal::{entries::Change, stored::{CHANGED_SINCE, Stored}}, people::viewer::Viewer, policy::Effect, store::{Db, facts::Fact}, tools::{permit::Permit, tool::{Intent, Output, Tool, ToolContext}}, trust::Trust}, sys::{redact, text}};

const MAX_CHARS: usize = 2000;
const MAX_WORD_CHARS: usize = 20;

/// A route may have put anybody's text there. A number, a flag or one short word cannot be an instruction.
pub fn read(db: &Db, keys: &[String]) -> Result<Output> {
    let mut all = db.shared_state()?;
    let shown: Map<_, _> = keys.iter().map(|key| (key.clone(), all.remove(key).unwrap_or_default())).collect();
    let is_harmless = |value: &Value| match value {
        Value::String(word) => {
            word.len() <= MAX_WORD_CHARS && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:.".contains(c))
        }
        other => !other.is_array() && !other.is_object(),
    };
    let trust = if shown.values().all(is_harmless) { Trust::Own } else { Trust::Outside };
    Ok(Output { text: text::clip(&redact::text(&Value::from(shown).to_string()), MAX_CHARS), trust })
}

/// Null removes the key.
pub fn write(db: &Db, turn: TurnId, key: &str, new: Value) -> Result<()> {
    let mut all = db.shared_state()?;
    let old = if new.is_null() { all.remove(key) } else { all.insert(key.into(), new.clone()) }.unwrap_or_default();
    if old != new {
        db.set_fact(Fact::SharedState, &all)?;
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
        Ok(Intent::new(Effect::ChangeAutomation, format!("{} = {value}", self.key))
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
