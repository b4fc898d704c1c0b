//! An event: JSON on a slash-separated topic.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{engine::log::conversation::Chat, sys::text};

/// An event that this many others led to is stored, and routed nowhere.
pub const MAX_HOPS: u32 = 8;
pub const MAX_PAYLOAD_BYTES: usize = 1_000_000;
const MAX_TOPIC_BYTES: usize = 1000;
/// The events of anybody but the owner have this level first, and then their chat. No wildcard stands for it.
const PRIVATE: &str = "$private/";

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

pub fn private_topic(chat: &Chat, topic: &str) -> String {
    format!("{PRIVATE}{chat}/{topic}")
}

/// Whose topic it is, and the topic as they know it. `None` if it is the owner's.
pub fn split_private(topic: &str) -> Option<(Chat, &str)> {
    let (chat, rest) = topic.strip_prefix(PRIVATE)?.split_once('/')?;
    Some((Chat::on_telegram(chat), rest))
}

pub fn is_private(topic: &str) -> bool {
    topic.starts_with(PRIVATE)
}

pub fn check_topic(topic: &str) -> Result<()> {
    ensure!(!is_private(topic), "topics under {PRIVATE} belong to members");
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
        ensure!(!is_private(text), "topics under {PRIVATE} belong to members");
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
        if is_private(topic) != is_private(&self.0) {
            return false;
        }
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

    /// This pattern, moved among the private topics of that chat's person.
    pub fn in_private(&self, chat: &Chat) -> Self {
        Self(private_topic(chat, &self.0))
    }

    /// Whether some topic matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        if is_private(&other.0) != is_private(&self.0) {
            return false;
        }
        let (mut ours, mut theirs) = (self.0.split('/'), other.0.split('/'));
        loop {
            match (ours.next(), theirs.next()) {
                (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
                (Some(one), Some(another)) if one == another || one == "+" || another == "+" => {}
                _ => return false,
            }
        }
    }

    /// It matches every topic that the template can give. An insertion adds no level, but a statement may.
    pub fn of_template(source: &str) -> Self {
        let (plain, statement) = source.split_once("{%").map_or((source, None), |(plain, _)| (plain, Some("#")));
        let mut levels: Vec<_> = plain.split('/').collect();
        levels.truncate(levels.len() - usize::from(statement.is_some()));
        // A slash inside a tag, or a comment, hides where the level ends.
        let is_clear =
            |level: &&str| level.matches("{{").count() == level.matches("}}").count() && !level.contains("{#");
        let rest = statement.or((!levels.iter().all(is_clear)).then_some("#"));
        let levels =
            levels.into_iter().take_while(is_clear).map(|level| if level.contains("{{") { "+" } else { level });
        Self(Vec::from_iter(levels.chain(rest)).join("/"))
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

    #[test]
    fn a_template_stands_for_all_that_it_can_give() {
        let cases = [
            ("a/b", "a/b"),
            ("a/x{{ t }}/b", "a/+/b"),
            ("a/{{ 4 / 2 }}/b", "a/#"),
            ("a/b{% if t %}/c{% endif %}", "a/#"),
        ];
        cases.iter().for_each(|(template, pattern)| assert_eq!(Pattern::of_template(template).as_str(), *pattern));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn patterns_match_as_mqtt_filters_do(pattern in "([ab+]/){0,3}[ab+#]", topic in "([ab]/){0,3}[ab]") {
            prop_assert_eq!(pattern.parse::<Pattern>().unwrap().matches(&topic), rumqttc::matches(&topic, &pattern));
        }

        #[test]
        fn patterns_overlap_if_a_topic_matches_both(one in "([ab+]/){0,2}[ab+#]", other in "([ab+]/){0,2}[ab+#]") {
            let (one, other): (Pattern, Pattern) = (one.parse().unwrap(), other.parse().unwrap());
            let topic = |bits: u8, length| Vec::from_iter((0..length).map(|at| ["a", "b"][usize::from(bits >> at & 1)])).join("/");
            let mut topics = (1..=3).flat_map(|length| (0..8).map(move |bits| topic(bits, length)));
            prop_assert_eq!(one.overlaps(&other), topics.any(|topic| one.matches(&topic) && other.matches(&topic)));
        }
    }
}
