//! Reads typed values out of raw TOML, and collects every problem instead of stopping at the first.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::{Table, Value};

use super::env::Env;
use crate::{redact, text, timing};

/// One reading of one file.
pub struct Reading<'a> {
    pub file: &'a Path,
    pub env: &'a Env,
    pub problems: RefCell<Vec<String>>,
    pub warnings: RefCell<Vec<String>>,
    pub secrets: RefCell<Vec<String>>,
    pub scripts: RefCell<Vec<PathBuf>>,
}

/// One table. When it is dropped, the keys that nobody asked for are reported.
pub struct Section<'a> {
    pub reading: &'a Reading<'a>,
    prefix: String,
    table: Table,
    given: Vec<String>,
    asked: Vec<&'static str>,
}

const TOP_LEVEL_KEYS: [&str; 7] = [
    "notes_dir",
    "state_dir",
    "timezone",
    "expose_errors",
    "prompt_script_timeout_secs",
    "task_retention",
    "event_retention",
];

impl Reading<'_> {
    /// `~` is expanded, and a relative path starts at the config file's directory.
    pub fn absolute(&self, path: &str) -> Result<PathBuf> {
        let expanded = shellexpand::tilde(path);
        ensure!(!expanded.starts_with('~'), "cannot expand the ~ in {path:?}; write the path in full");
        Ok(self.file.parent().unwrap_or(Path::new("/")).join(&*expanded).components().collect())
    }
}

impl<'a> Section<'a> {
    pub fn new(reading: &'a Reading<'a>, prefix: String, table: Table) -> Self {
        Self { reading, prefix, given: table.keys().cloned().collect(), table, asked: Vec::new() }
    }

    pub fn problem(&self, key: &str, what: impl std::fmt::Display) {
        self.reading.problems.borrow_mut().push(self.locate(key, what));
    }

    pub fn warn(&self, key: &str, what: impl std::fmt::Display) {
        self.reading.warnings.borrow_mut().push(self.locate(key, what));
    }

    fn locate(&self, key: &str, what: impl std::fmt::Display) -> String {
        let key = format!("{}{key}", self.prefix);
        redact::text(&format!("{}: {}: {what:#}", self.reading.file.display(), key.trim_end_matches('.')))
    }

    pub fn has(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }

    /// Where it is unclear which keys would be right, none is called unknown.
    pub fn ignore_rest(&mut self) {
        self.table.clear();
    }

    pub fn require(&self, key: &str, why: &str) {
        if !self.has(key) {
            self.problem(key, format!("is missing; {why}"));
        }
    }

    /// Reports a problem unless exactly one of `keys` is there.
    pub fn require_one(&self, keys: &[&str]) {
        if keys.iter().filter(|key| self.has(key)).count() != 1 {
            self.problem("", format!("needs exactly one of {}", keys.join(", ")));
        }
    }

    /// The value as written. `read` may find that there is none.
    pub fn raw<T>(&mut self, key: &'static str, read: impl FnOnce(&Self, Value) -> Result<Option<T>>) -> Option<T> {
        self.asked.push(key);
        let value = self.table.remove(key)?;
        read(self, value).unwrap_or_else(|error| {
            self.problem(key, error);
            None
        })
    }

    /// A single value as text, with variables filled in. Empty counts as absent.
    fn scalar(&self, value: Value) -> Result<Option<String>> {
        let text = match value {
            Value::String(text) => self.reading.env.interpolate(&text)?.trim().to_owned(),
            Value::Datetime(time) => time.to_string(),
            Value::Array(_) | Value::Table(_) => bail!("must be a single value, not a list or table"),
            other => other.to_string(),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn parsed<T>(&mut self, key: &'static str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.raw(key, |section, value| section.scalar(value)?.as_deref().map(parse).transpose())
    }

    /// A single value counts as a list of one.
    pub fn list<T>(&mut self, key: &'static str, parse: impl Fn(&str) -> Result<T>) -> Option<Vec<T>> {
        self.raw(key, |section, value| {
            let items = if let Value::Array(items) = value { items } else { vec![value] };
            let texts = items.into_iter().filter_map(|item| section.scalar(item).transpose());
            texts.map(|text| parse(&text?)).collect::<Result<_>>().map(Some)
        })
    }

    pub fn string(&mut self, key: &'static str) -> Option<String> {
        self.parsed(key, |text| Ok(text.into()))
    }

    pub fn strings(&mut self, key: &'static str) -> Option<Vec<String>> {
        self.list(key, |text| Ok(text.into()))
    }

    /// A secret of Evie's own: redacted everywhere, and kept out of pi's environment.
    pub fn secret(&mut self, key: &'static str) -> Option<String> {
        self.string(key).inspect(|secret| self.keep_secret(secret))
    }

    pub fn keep_secret(&self, secret: &str) {
        redact::register(secret);
        self.reading.secrets.borrow_mut().push(secret.into());
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(key, |text| {
            let names = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, choice)| *choice).ok_or_else(|| anyhow!("{text:?} is not one of {names}"))
        })
    }

    pub fn positive(&mut self, key: &'static str) -> Option<u32> {
        self.parsed(key, |text| {
            let number = text.parse().ok().filter(|number| *number > 0);
            number.with_context(|| format!("{text:?} must be a whole number from 1 to {}", u32::MAX))
        })
    }

    pub fn duration(&mut self, key: &'static str) -> Option<Duration> {
        self.parsed(key, timing::parse_duration)
    }

    pub fn path(&mut self, key: &'static str) -> Option<PathBuf> {
        let reading = self.reading;
        self.parsed(key, |text| reading.absolute(text))
    }

    pub fn paths(&mut self, key: &'static str) -> Option<Vec<PathBuf>> {
        let reading = self.reading;
        self.list(key, |text| reading.absolute(text))
    }

    pub fn url(&mut self, key: &'static str) -> Option<reqwest::Url> {
        self.parsed(key, |text| {
            redact::register_variable("", text);
            let url = reqwest::Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            url.with_context(|| format!("{text:?} must be a URL that starts with http:// or https://"))
        })
    }

    fn child(&self, name: &str, value: Value) -> Result<Section<'a>> {
        let Value::Table(table) = value else { bail!("must be a table, written as [{}{name}]", self.prefix) };
        Ok(Section::new(self.reading, format!("{}{name}.", self.prefix), table))
    }

    pub fn optional_section(&mut self, key: &'static str) -> Option<Section<'a>> {
        self.raw(key, |section, value| section.child(key, value).map(Some))
    }

    pub fn section(&mut self, key: &'static str) -> Section<'a> {
        let prefix = format!("{}{key}.", self.prefix);
        self.optional_section(key).unwrap_or_else(|| Section::new(self.reading, prefix, Table::new()))
    }

    /// A table, for which plain text stands as `{ main_key = text }`.
    pub fn table_or_text(&mut self, key: &'static str, main_key: &str) -> Option<Section<'a>> {
        let as_table =
            |value: Value| if value.is_table() { value } else { Table::from_iter([(main_key.into(), value)]).into() };
        self.raw(key, |section, value| section.child(key, as_table(value)).map(Some))
    }

    /// The `[[key]]` tables, counted from 1 in messages.
    pub fn repeated(&mut self, key: &'static str) -> Vec<Section<'a>> {
        let read = |section: &Self, value| {
            let Value::Array(items) = value else { bail!("write each as [[{key}]], with double brackets") };
            let children = items.into_iter().zip(1..).map(|(item, n)| section.child(&format!("{key}[{n}]"), item));
            children.collect::<Result<_>>().map(Some)
        };
        self.raw(key, read).unwrap_or_default()
    }

    /// A table whose keys the user names. `read` gets each key and its value.
    pub fn entries<T>(
        &mut self,
        key: &'static str,
        read: impl Fn(&Self, &str, Value) -> Result<T>,
    ) -> Vec<(String, T)> {
        let mut section = self.section(key);
        let entries = std::mem::take(&mut section.table).into_iter();
        let read = |(name, value): (String, Value)| {
            let result = read(&section, &name, value).inspect_err(|error| section.problem(&name, error));
            Some((name, result.ok()?))
        };
        entries.filter_map(read).collect()
    }

    /// The `[key.NAME]` tables.
    pub fn named(&mut self, key: &'static str) -> Vec<(String, Section<'a>)> {
        self.entries(key, |section, name, value| section.child(name, value))
    }

    /// Reports each name that stands twice among the `[[key]]` tables.
    pub fn require_unique<'n>(&self, key: &str, names: impl Iterator<Item = &'n String>) {
        let mut seen = std::collections::HashSet::new();
        for name in names.filter(|name| !seen.insert(name.to_lowercase())) {
            self.problem(key, format!("two are named {name:?}; rename one"));
        }
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for key in self.table.keys() {
            let hint = if !self.prefix.is_empty() && TOP_LEVEL_KEYS.contains(&key.as_str()) {
                "move it above the first [section] of the file".into()
            } else if let Some(nearest) = text::nearest(key, self.asked.iter().copied()) {
                format!("did you mean {nearest}?")
            } else {
                format!("the keys here are {}", self.asked.join(", "))
            };
            self.problem(key, format!("unknown key; {hint}"));
        }
    }
}
