//! The `.env` beside the config, and `${NAME}` in config strings.

use std::{collections::BTreeMap, io::ErrorKind, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use crate::sys::{redact, text};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The values of `.env`, in front of the process's environment. Behind both are the keys from the Settings pages.
#[derive(Clone, Default, PartialEq)]
pub struct Env {
    file: BTreeMap<String, String>,
    stored: BTreeMap<String, String>,
    /// Nothing is filled in.
    is_closed: bool,
}

impl Env {
    /// For a set-up from a chat, which must not learn of any variable.
    pub fn closed() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    /// Adds to `problems` the lines that it cannot read, by number: their text may be secret.
    pub fn load(path: &Path, problems: &mut Vec<String>) -> Self {
        let mut env = Self::default();
        let text = match read_text(path) {
            Ok(text) => text,
            Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::NotFound) => {
                String::new()
            }
            Err(error) => {
                problems.push(format!("{}: {error:#}", path.display()));
                String::new()
            }
        };
        for entry in dotenvy::from_read_iter(text.as_bytes()) {
            match entry {
                Ok((name, value)) => _ = env.file.insert(name, value),
                Err(error) => {
                    let bad = if let dotenvy::Error::LineParse(bad, _) = &error { bad.lines().next() } else { None };
                    let line =
                        text.lines().position(|line| bad.is_some_and(|bad| line.trim_end().ends_with(bad.trim())));
                    problems.push(format!(
                        "{}: line {}: write NAME=value, and put a value with spaces or quotes in 'single quotes'",
                        path.display(),
                        line.unwrap_or_default() + 1
                    ));
                }
            }
        }
        env.all().for_each(|(name, value)| redact::register_variable(&name, &value));
        env
    }

    /// Only a provider's key counts, since another variable could name a program.
    pub(super) fn with_stored(&self, variables: &BTreeMap<String, String>) -> Self {
        let mut stored = variables.clone();
        stored.retain(|name, _| name.ends_with("_API_KEY") && !self.has_own(name));
        stored.values().for_each(|key| redact::register(key));
        Self { stored, ..self.clone() }
    }

    /// Whether `.env` or the environment gives it a value.
    pub fn has_own(&self, name: &str) -> bool {
        !self.stored.contains_key(name) && self.filled(name).is_some()
    }

    /// `None` also if it is blank.
    pub fn filled(&self, name: &str) -> Option<String> {
        self.get(name).filter(|value| !value.trim().is_empty())
    }

    /// An empty line such as `KEY=`, left over from a template, does not hide the environment's value.
    pub fn get(&self, name: &str) -> Option<String> {
        let from_file = self.stored.get(name).or(self.file.get(name)).cloned();
        from_file.clone().filter(|value| !value.is_empty()).or(std::env::var(name).ok()).or(from_file)
    }

    /// What a child process needs on top of the environment that it inherits.
    pub fn file_values(&self) -> impl Iterator<Item = (String, String)> {
        self.file.keys().chain(self.stored.keys()).filter_map(|name| Some((name.clone(), self.get(name)?)))
    }

    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        inherited.chain(self.file_values()).collect::<BTreeMap<_, _>>().into_iter()
    }

    /// Replaces `${NAME}` and `${NAME:-fallback}`. `$${` is a literal `${`; any other `$` stays.
    pub fn interpolate(&self, text: &str) -> Result<String> {
        if self.is_closed {
            return Ok(text.into());
        }
        let mut done = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                done.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (inner, after) = after.split_once('}').context("a ${ has no closing }")?;
            ensure!(!inner.contains("${"), "one ${{…}} cannot stand inside another");
            let value = match inner.split_once(":-") {
                Some((name, fallback)) => self.get(name).filter(|value| !value.is_empty()).unwrap_or(fallback.into()),
                None => self
                    .get(inner)
                    .ok_or_else(|| anyhow!("{inner} is not set; add {inner}=… to the .env beside the config"))?,
            };
            done.extend([before, &value]);
            rest = after;
        }
        Ok(done + rest)
    }
}

/// A text file as editors save it: with or without a byte order mark, with either line ending.
pub fn read_text(path: &Path) -> Result<String> {
    ensure!(std::fs::metadata(path)?.len() <= MAX_FILE_BYTES, "the file is larger than the limit of 4 MiB");
    let bytes = std::fs::read(path)?;
    let is_text = str::from_utf8(&bytes).is_ok() && !bytes.contains(&0);
    ensure!(is_text, "the file is not UTF-8 text; save it again with the encoding UTF-8");
    Ok(text::decode_file(&bytes))
}
