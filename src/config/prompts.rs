//! Reads the values that are prompts. Variables are not filled in here: a prompt may speak of them.

use anyhow::{bail, ensure};
use toml::Value;

use super::reader::Section;

impl Section<'_> {
    pub fn prompt(&mut self, key: &'static str) -> Option<String> {
        self.raw(key, |_, value| {
            let Value::String(text) = value else { bail!("must be text") };
            ensure!(!text.trim().is_empty(), "must not be empty");
            Ok(Some(text))
        })
    }
}
