//! Keeps keys and passwords out of what is brought over.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::home::{Home, read_json5};
use crate::{
    engine::config::env::read_text,
    sys::{disk, pattern::regex, redact},
};

const MASK: &str = "[redacted]";

/// As the large providers and Telegram make them.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?-u)\b(?:sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|xox[abpr]-[\w-]{10,}|AIza[\w-]{30,}|\d{8,10}:[\w-]{35})",
    )
});
/// Such as "wifi password: tulip-42". A placeholder or a piece of code has none of these values.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?i-u)((?:password|passwd|passphrase|api[_ -]?key|token|secret)[*`]*(?: *[:=]| is)[ *`"']*)([\w!#%&+/=?@^~.-]{6,})(\(|\[)?"#,
    )
});

/// Has [`mask`] know the secrets that OpenClaw itself keeps.
pub fn learn(home: &Home) -> Result<()> {
    register_all("", &home.config);
    let profiles = disk::entries(&home.dir.join("agents")).map(|agent| agent.join("agent/auth-profiles.json"));
    profiles.filter_map(|file| read_json5(&file).ok()).for_each(|profiles| register_all("", &profiles));
    for stored in home.column("config_machine_state", "value_json")? {
        register_all("", &serde_json::from_str::<Value>(&stored).unwrap_or_default()["profiles"]);
    }
    let dotenv = read_text(&home.dir.join(".env")).unwrap_or_default();
    dotenvy::from_read_iter(dotenv.as_bytes())
        .flatten()
        .for_each(|(name, value)| redact::register_variable(&name, &value));
    Ok(())
}

fn register_all(name: &str, value: &Value) {
    match value {
        // These name something.
        Value::String(_) if ["sessionKey", "mainKey", "skillKey"].contains(&name) => {}
        Value::String(text) => redact::register_variable(name, text),
        Value::Array(items) => items.iter().for_each(|item| register_all(name, item)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| register_all(name, field)),
        _ => {}
    }
}

pub fn mask(text: &str) -> String {
    let labelled = |found: &regex::Captures| {
        let [whole, label, value] = [0, 1, 2].map(|group| found.get(group).map_or("", |it| it.as_str()));
        let is_secret = found.get(3).is_none() && value.contains(|c: char| c.is_ascii_digit() || "!#%&+@".contains(c));
        if is_secret { format!("{label}{MASK}") } else { whole.to_owned() }
    };
    LABELLED.replace_all(&KEY.replace_all(&redact::text(text), MASK), labelled).into()
}
