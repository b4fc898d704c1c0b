//! The shared state, and what an agent is shown of it.

use anyhow::Result;
use serde_json::{Map, Value};

use crate::{
    engine::{
        store::{Db, facts::Fact},
        tools::tool::Output,
        trust::Trust,
    },
    sys::{redact, text},
};

pub const MAX_CHARS: usize = 2000;

const MAX_WORD_CHARS: usize = 20;

/// An event may have put anybody's text there. A number, a flag or one short word cannot be an instruction.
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

impl Db<'_> {
    pub fn shared_state(&self) -> Result<Map<String, Value>> {
        Ok(self.fact(&state_fact())?.unwrap_or_default())
    }
}

/// Values by key, which features and agents share.
pub fn state_fact() -> Fact<Map<String, Value>> {
    Fact::new("state")
}
