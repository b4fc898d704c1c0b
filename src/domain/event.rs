//! An event: JSON on a slash-separated topic.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ids::EventId, timing::Time};
use crate::sys::{redact, text};

/// An event that this many others led to is stored, and routed nowhere.
pub const MAX_HOPS: u32 = 8;
pub const MAX_PAYLOAD_BYTES: usize = 1_000_000;
const MAX_TOPIC_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub struct Event {
    pub id: EventId,
    pub topic: String,
    pub payload: Value,
    /// How many events led to this one.
    pub hops: u32,
    pub time: Time,
    /// One for each route whose topic matched. `None` until it is routed.
    pub outcomes: Option<Vec<RouteOutcome>>,
}

/// What one route did with an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteOutcome {
    pub route: String,
    pub text: String,
}

impl RouteOutcome {
    pub fn new(route: &str, text: &str) -> Self {
        Self { route: route.into(), text: redact::text(text) }
    }
}

#[derive(Clone, Debug)]
pub struct NewEvent {
    pub topic: String,
    pub payload: Value,
    pub hops: u32,
    /// A second event with this key is a duplicate, also after a restart.
    pub key: Option<String>,
}

impl NewEvent {
    pub fn new(topic: impl Into<String>, payload: Value) -> Self {
        Self { topic: topic.into(), payload, hops: 0, key: None }
    }

    /// One of Evie's own failures. `kind` is what failed, and `name` which one.
    pub fn failure(kind: &str, name: impl std::fmt::Display, error: impl std::fmt::Display) -> Self {
        Self::new(format!("evie/error/{kind}"), json!({ "name": name.to_string(), "error": format!("{error:#}") }))
    }
}

/// A JSON object or list stays as it is. Anything else is `text`, and also `value` if it is JSON.
pub fn payload_of(bytes: &[u8]) -> Value {
    let text = text::decode(bytes);
    let text = text.trim();
    match serde_json::from_str(text) {
        Ok(structured @ (Value::Object(_) | Value::Array(_))) => structured,
        Ok(value) => json!({ "text": text, "value": value }),
        Err(_) => json!({ "text": text }),
    }
}

pub fn check_topic(topic: &str) -> Result<()> {
    let is_plain = !topic.contains(|c: char| c.is_control() || "+#".contains(c));
    ensure!(
        is_plain && (1..=MAX_TOPIC_BYTES).contains(&topic.len()),
        "a topic has 1 to {MAX_TOPIC_BYTES} bytes, and no + or #"
    );
    Ok(())
}

/// Outside text as one level of a topic.
pub fn level(text: &str) -> String {
    text.chars().take(100).map(|c| if c.is_control() || "/+#".contains(c) { '_' } else { c }).collect()
}

/// As in MQTT: `+` is one level, and a last `#` is any number of them, also none.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(String);

impl std::str::FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let levels = text.strip_suffix("/#").unwrap_or(if text == "#" { "+" } else { text });
        let is_sound = levels.split('/').all(|level| level == "+" || !level.contains(['+', '#']));
        ensure!(
            is_sound && !text.is_empty(),
            "{text:?} is not a topic pattern: + stands for one whole level, and # only at the end"
        );
        Ok(Self(text.into()))
    }
}

impl Pattern {
    pub fn matches(&self, topic: &str) -> bool {
        let mut levels = topic.split('/');
        for wanted in self.0.split('/') {
            if wanted == "#" {
                return true;
            }
            if levels.next().is_none_or(|level| wanted != "+" && wanted != level) {
                return false;
            }
        }
        levels.next().is_none()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn wildcards_stand_only_for_whole_levels() {
        assert!(["a/#/b", "a+", "a/b#", ""].iter().all(|text| text.parse::<Pattern>().is_err()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn patterns_match_as_mqtt_filters_do(pattern in "([ab+]/){0,3}[ab+#]", topic in "([ab]/){0,3}[ab]") {
            prop_assert_eq!(pattern.parse::<Pattern>().unwrap().matches(&topic), rumqttc::matches(&topic, &pattern));
        }
    }
}
