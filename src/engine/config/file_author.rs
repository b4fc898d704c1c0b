//! What only the config file may do: use variables, and name paths and scripts.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;

use super::{author::Author, check::Check, env::Env, prompt::PromptSource, values::WrittenPrompt};
use crate::{prompt_script, sys::redact};

const SCRIPT_ENDINGS: [&str; 2] = [".sh", ".py"];

pub struct ConfigFile<'a> {
    path: &'a Path,
    env: &'a Env,
    agents: Vec<String>,
    /// Those that the file has named so far.
    pub secrets: RefCell<Vec<String>>,
    pub scripts: RefCell<Vec<PathBuf>>,
}

impl<'a> ConfigFile<'a> {
    pub fn new(path: &'a Path, env: &'a Env, agents: Vec<String>) -> Self {
        Self { path, env, agents, secrets: RefCell::default(), scripts: RefCell::default() }
    }

    fn looks_like_script(&self, text: &str) -> bool {
        let text = text.trim();
        let endings = [".sh", ".py", ".bash", ".js", ".rb", ".pl"];
        let is_one_word = !text.contains(char::is_whitespace);
        let has_ending = endings.iter().any(|ending| text.to_lowercase().ends_with(ending));
        // A script takes no arguments, so "brief.sh --today" is text too.
        let first_word = text.split_whitespace().next().filter(|first| first.contains(['.', '/']));
        let is_file = |name: &str| self.path(name).is_ok_and(|path| path.is_file());
        (is_one_word && has_ending) || is_file(text) || first_word.is_some_and(is_file)
    }
}

impl Author for ConfigFile<'_> {
    fn expand(&self, text: &str) -> Result<String> {
        self.env.interpolate(text)
    }

    /// `~` is expanded, and a relative path starts at the config file's directory.
    fn path(&self, text: &str) -> Result<PathBuf> {
        let expanded = shellexpand::tilde(text);
        ensure!(!expanded.starts_with('~'), "cannot expand the ~ in {text:?}; write the path in full");
        Ok(self.path.parent().unwrap_or(Path::new("/")).join(&*expanded).components().collect())
    }

    /// Variables are not filled in here: a prompt may speak of them.
    fn prompt(&self, written: &WrittenPrompt, check: &Check, key: &str) -> Result<PromptSource> {
        let (WrittenPrompt::Text(text)
        | WrittenPrompt::Literal { literal: text }
        | WrittenPrompt::Script { script: text }) = written;
        ensure!(!text.trim().is_empty(), "must not be empty");
        match written {
            WrittenPrompt::Script { .. } => return self.script(text, check, key).map(PromptSource::Script),
            WrittenPrompt::Text(_) if SCRIPT_ENDINGS.iter().any(|ending| text.ends_with(ending)) => {
                let exists = self.path(text).is_ok_and(|path| path.exists());
                return match self.script(text, check, key) {
                    Err(error) if !exists => bail!(
                        "{error}. A value that ends in .sh or .py names a script; for text, write {key} = {{ \
                         literal = \"…\" }}"
                    ),
                    script => script.map(PromptSource::Script),
                };
            }
            WrittenPrompt::Text(_) if self.looks_like_script(text) => check.warn(
                key,
                format!(
                    "{text:?} is taken as literal text. A script's name must end in exactly .sh or .py, with \
                     nothing after it, or be written {{ script = \"…\" }}"
                ),
            ),
            WrittenPrompt::Text(_) | WrittenPrompt::Literal { .. } => {}
        }
        Ok(PromptSource::Literal(text.clone()))
    }

    /// A faulty first line only warns: it fails one run, and can be mended before the next.
    fn script(&self, path: &str, check: &Check, key: &str) -> Result<PathBuf> {
        let path = self.path(path)?;
        let shown = path.display();
        let file = path.metadata().ok().with_context(|| format!("the script {shown} does not exist"))?;
        ensure!(file.is_file(), "the script {shown} is a directory, or not a regular file");
        let is_executable = rustix::fs::access(&path, Access::EXEC_OK).is_ok();
        ensure!(is_executable, "the script {shown} is not executable; run chmod +x on it");
        if let Some(flaw) = prompt_script::flaw(&path, self.env.get("PATH")) {
            check.warn(key, format!("the script {shown} {flaw}"));
        }
        self.scripts.borrow_mut().push(path.clone());
        Ok(path)
    }

    fn keep_secret(&self, secret: &str) {
        redact::register(secret);
        self.secrets.borrow_mut().push(secret.into());
    }

    fn check_agent(&self, name: &str) -> Result<()> {
        let is_known = self.agents.iter().any(|known| known == name);
        ensure!(is_known, "there is no agent named {name:?}; add an [agents.{name}] table");
        Ok(())
    }

    fn may_raise_trust(&self) -> bool {
        true
    }
}
