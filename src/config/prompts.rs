//! Tells a script from literal text. Variables are not filled in here: a prompt may speak of them.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use toml::Value;

use super::reader::Section;
use crate::prompt_script::{self, PromptSource};

const SCRIPT_ENDINGS: [&str; 2] = [".sh", ".py"];

impl Section<'_> {
    /// Never runs the script.
    pub fn prompt(&mut self, key: &'static str) -> Option<PromptSource> {
        self.raw(key, |section, value| section.classify(key, value).map(Some))
    }

    /// For a key that can only be a script, whatever its ending.
    pub fn script(&mut self, key: &'static str) -> Option<PathBuf> {
        self.raw(key, |section, value| {
            let path = value.get("script").unwrap_or(&value).as_str().context("must be the path of a script")?;
            section.script_path(key, &section.reading.env.interpolate(path)?).map(Some)
        })
    }

    fn classify(&self, key: &str, value: Value) -> Result<PromptSource> {
        let (form, text) = match &value {
            Value::String(text) => ("", text.as_str()),
            Value::Table(table) if table.len() == 1 => {
                table.iter().find_map(|(form, text)| Some((form.as_str(), text.as_str()?))).unwrap_or(("?", ""))
            }
            _ => ("?", ""),
        };
        ensure!(
            ["", "literal", "script"].contains(&form),
            "must be text, {{ literal = \"…\" }} or {{ script = \"…\" }}"
        );
        ensure!(!text.trim().is_empty(), "must not be empty");
        if form == "script" {
            return self.script_path(key, text).map(PromptSource::Script);
        }
        if form.is_empty() && SCRIPT_ENDINGS.iter().any(|ending| text.ends_with(ending)) {
            return match self.script_path(key, text) {
                Err(error) if !self.reading.absolute(text).is_ok_and(|path| path.exists()) => {
                    bail!(
                        "{error}. A value that ends in .sh or .py names a script; for text, write {key} = {{ \
                         literal = \"…\" }}"
                    )
                }
                path => path.map(PromptSource::Script),
            };
        }
        if form.is_empty() && self.looks_like_script(text) {
            self.warn(
                key,
                format!(
                    "{text:?} is taken as literal text. A script's name must end in exactly .sh or \
                .py, with nothing after it, or be written {{ script = \"…\" }}"
                ),
            );
        }
        Ok(PromptSource::Literal(text.into()))
    }

    fn looks_like_script(&self, text: &str) -> bool {
        let word = text.trim().to_lowercase();
        let endings = [".sh", ".py", ".bash", ".js", ".rb", ".pl"];
        // A script takes no arguments, so "brief.sh --today" is text too.
        let first = text.split_whitespace().next().filter(|first| first.contains(['.', '/'])).unwrap_or(text.trim());
        let is_file =
            [text.trim(), first].iter().any(|name| self.reading.absolute(name).is_ok_and(|path| path.is_file()));
        is_file || (!word.contains(char::is_whitespace) && endings.iter().any(|ending| word.ends_with(ending)))
    }

    /// What is wrong with the first line only warns: it fails a run, and can be mended before the next.
    fn script_path(&self, key: &str, text: &str) -> Result<PathBuf> {
        let path = self.reading.absolute(text)?;
        let shown = path.display();
        let file = path.metadata().ok().with_context(|| format!("the script {shown} does not exist"))?;
        ensure!(file.is_file(), "the script {shown} is a directory, or not a regular file");
        ensure!(
            rustix::fs::access(&path, Access::EXEC_OK).is_ok(),
            "the script {shown} is not executable; run chmod +x on it"
        );
        if let Some(flaw) = prompt_script::flaw(&path, self.reading.env.get("PATH")) {
            self.warn(key, format!("the script {shown} {flaw}"));
        }
        self.reading.scripts.borrow_mut().push(path.clone());
        Ok(path)
    }
}
