//! What people have entered on the Settings pages. It is a file in the state, and lies under the config file: a key
//! that the config file sets is locked.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::{
    account::Account,
    check::Check,
    env::{self, Env},
};
use crate::{
    engine::{feature::Features, layout},
    sys::safe_fs,
};

const HEADING: &str = "# Evie's Settings pages write this file. What the config file sets wins.\n";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredSettings {
    /// Where people open the web app, unless the config says.
    pub address: Option<String>,
    /// By their whole names, such as `pi.model`. Only a [`PageKey`] counts.
    pub keys: Table,
    /// Providers' keys, as `.env` would have them.
    pub variables: BTreeMap<String, String>,
    pub accounts: Vec<Account>,
}

/// A key of the config that a page can set. None of them may name a script or a program, or weaken the sandbox.
pub struct PageKey {
    pub name: &'static str,
    /// Other keys that lock it too: it would contradict them, or send their secret to another server.
    pub locked_by: &'static [&'static str],
    /// Refuses the values that only the config file may have.
    pub allows: fn(&str) -> Result<()>,
}

impl PageKey {
    pub const fn new(name: &'static str, locked_by: &'static [&'static str]) -> Self {
        Self { name, locked_by, allows: |_| Ok(()) }
    }
}

pub const BOT_TOKEN: &str = "telegram.token";

const OF_THE_ENGINE: &[PageKey] = &[
    PageKey::new("timezone", &[]),
    PageKey::new(BOT_TOKEN, &["telegram.token_file"]),
    PageKey::new("pi.model", &["pi.base_url"]),
    PageKey::new("pi.base_url", &["pi.model", "pi.api_key"]),
    PageKey::new("pi.api_key", &["pi.model", "pi.base_url"]),
    PageKey::new("pi.fallback_models", &[]),
    PageKey::new("budget.daily_cost", &[]),
    PageKey::new("budget.daily_tokens", &[]),
];

fn page_keys(features: Features) -> impl Iterator<Item = &'static PageKey> {
    OF_THE_ENGINE.iter().chain(features.settings().flat_map(|settings| settings.page_keys))
}

/// The keys that the config file, as `file`, takes away from the pages.
pub fn locked_keys(file: &Table, env: &Env, features: Features) -> BTreeSet<&'static str> {
    let is_set = |name: &str| {
        let value = match name.split_once('.') {
            Some((section, key)) => file.get(section).and_then(|section| section.get(key)),
            None => file.get(name),
        };
        match value {
            // An empty value counts as an absent key.
            Some(Value::String(text)) => !env.interpolate(text).is_ok_and(|text| text.trim().is_empty()),
            other => other.is_some(),
        }
    };
    let locked = page_keys(features).filter(|key| is_set(key.name) || key.locked_by.iter().copied().any(is_set));
    locked.map(|key| key.name).collect()
}

impl StoredSettings {
    pub fn read(state_dir: &Path) -> Result<Self> {
        let file = state_dir.join(layout::SETTINGS);
        if !file.exists() {
            return Ok(Self::default());
        }
        let text = env::read_text(&file).with_context(|| file.display().to_string())?;
        // The parser's own error would quote a line, which may hold a secret.
        toml::from_str(&text).ok().with_context(|| {
            format!(
                "{} is damaged; restore it from a backup, or remove it and enter the settings again",
                file.display()
            )
        })
    }

    pub fn write(&self, state_dir: &Path) -> Result<()> {
        let file = safe_fs::real_path(&state_dir.join(layout::SETTINGS))?;
        let text = HEADING.to_owned() + &toml::to_string(self)?;
        safe_fs::write(&file, text.as_bytes(), Some(0o600)).with_context(|| format!("cannot write {}", file.display()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    /// An empty text removes the key.
    pub fn set(&mut self, key: &str, text: &str) {
        match text.trim() {
            "" => self.keys.remove(key),
            text => self.keys.insert(key.into(), text.into()),
        };
    }

    /// Adds the stored keys to the config file's table, except those that `is_left_out`.
    pub(super) fn add_to(
        &self,
        file: &mut Table,
        check: &Check,
        features: Features,
        is_left_out: impl Fn(&str) -> bool,
    ) {
        for key in page_keys(features).filter(|key| !is_left_out(key.name)) {
            let Some(value) = self.keys.get(key.name) else { continue };
            if check.ok(key.name, value.as_str().map_or(Ok(()), key.allows)).is_none() {
                continue;
            }
            let (table, name) = match key.name.split_once('.') {
                Some((section, name)) => (file.entry(section).or_insert(Table::new().into()).as_table_mut(), name),
                None => (Some(&mut *file), key.name),
            };
            if let Some(table) = table {
                table.insert(name.into(), literal(value));
            }
        }
    }
}

/// What was typed on a page names no variable.
fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => Value::Array(items.iter().map(literal).collect()),
        other => other.clone(),
    }
}
