//! The validation pass. It collects every problem with its key, and does not stop at the first.

use std::{cell::RefCell, collections::HashSet, fmt::Display, path::PathBuf, time::Duration};

use anyhow::Result;

use super::{
    author::{Author, Proposal},
    prompt::PromptSource,
    values::{ScriptPath, WrittenPrompt},
};
use crate::{
    engine::{
        log::conversation::{Chat, Conversation},
        queue::task::Overrides,
    },
    sys::timing,
};

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// Keys that were written, but blank or unreadable. They are not also reported as missing.
    pub skipped: HashSet<String>,
}

#[derive(Clone, PartialEq)]
pub struct Finding {
    /// Such as `schedule[2].cron`. Empty for the whole of a set-up.
    pub key: String,
    pub text: String,
}

/// The check of one table.
pub struct Check<'a> {
    pub table: String,
    pub findings: &'a RefCell<Findings>,
    pub author: &'a dyn Author,
}

impl<'a> Check<'a> {
    /// Checks one set-up that the agent has proposed. The error lists its problems.
    pub fn proposal<T>(run: impl FnOnce(&Check) -> Option<T>) -> Result<T> {
        let findings = RefCell::default();
        let checked = run(&Check { table: String::new(), findings: &findings, author: &Proposal });
        let problems: Vec<_> = findings.take().problems.iter().map(Finding::to_string).collect();
        match checked {
            Some(checked) if problems.is_empty() => Ok(checked),
            _ => Err(anyhow::Error::msg(problems.join("; "))),
        }
    }

    /// The check of a table inside this one.
    pub fn inner(&self, key: &str) -> Check<'a> {
        Check { table: self.full_key(key), ..*self }
    }

    pub(super) fn full_key(&self, key: &str) -> String {
        format!("{}.{key}", self.table).trim_matches('.').into()
    }

    pub fn problem(&self, key: &str, what: impl Display) {
        self.findings.borrow_mut().problems.push(Finding { key: self.full_key(key), text: format!("{what:#}") });
    }

    /// A problem that belongs to no single key.
    pub fn table_problem(&self, what: impl Display) {
        self.problem("", what);
    }

    pub fn warn(&self, key: &str, what: impl Display) {
        self.findings.borrow_mut().warnings.push(Finding { key: self.full_key(key), text: format!("{what:#}") });
    }

    /// The value, or else a problem.
    pub fn ok<T>(&self, key: &str, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.problem(key, error)).ok()
    }

    pub fn parse<T>(&self, key: &str, text: &Option<String>, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.ok(key, parse(text.as_ref()?))
    }

    pub fn list<T>(&self, key: &str, texts: &Option<Vec<String>>, parse: impl Fn(&str) -> Result<T>) -> Option<Vec<T>> {
        self.ok(key, texts.as_ref()?.iter().map(|text| parse(text)).collect())
    }

    /// Whether the key was written, even if its value could not be used.
    pub fn has<T>(&self, key: &str, value: &Option<T>) -> bool {
        value.is_some() || self.findings.borrow().skipped.contains(&self.full_key(key))
    }

    /// Whether that table was written, and could not be used.
    pub fn has_problem_in(&self, table: &str) -> bool {
        let findings = self.findings.borrow();
        let mut keys = findings.problems.iter().map(|problem| &problem.key).chain(&findings.skipped);
        keys.any(|key| key.split('.').next() == Some(table))
    }

    pub fn require<T>(&self, key: &str, value: &Option<T>, advice: &str) {
        if !self.has(key, value) {
            self.problem(key, format!("is missing; {advice}"));
        }
    }

    /// For a key that gives more rights than the agent has by itself.
    pub fn privileged(&self, key: &str, is_set: bool) {
        if is_set && !self.author.may_raise_trust() {
            self.problem(key, "only the config file can set this");
        }
    }

    pub fn duration(&self, key: &str, text: &Option<String>) -> Option<Duration> {
        self.parse(key, text, timing::parse_duration)
    }

    pub fn path(&self, key: &str, text: &Option<String>) -> Option<PathBuf> {
        self.parse(key, text, |text| self.author.path(text))
    }

    pub fn prompt(&self, key: &str, written: &Option<WrittenPrompt>) -> Option<PromptSource> {
        self.ok(key, self.author.prompt(written.as_ref()?, self, key))
    }

    pub fn script(&self, key: &str, written: &Option<ScriptPath>) -> Option<PathBuf> {
        let (ScriptPath::Plain(path) | ScriptPath::Table { script: path }) = written.as_ref()?;
        self.ok(key, self.author.expand(path).and_then(|path| self.author.script(&path, self, key)))
    }

    pub fn secret(&self, secret: &Option<String>) -> Option<String> {
        secret.clone().inspect(|secret| self.author.keep_secret(secret))
    }

    /// The key `agent`.
    pub fn agent(&self, name: &Option<String>) -> Option<String> {
        self.parse("agent", name, |name| self.author.check_agent(name).map(|()| name.into()))
    }

    /// The keys `agent`, `repo` and `model` of a job.
    pub fn overrides(&self, agent: &Option<String>, repo: &Option<String>, model: &Option<String>) -> Overrides {
        self.privileged("repo", repo.is_some());
        if agent.is_some() && repo.is_some() {
            self.problem("agent", "a job in a repo is done by that repo's agent; remove one of the two keys");
        }
        let agent = self.agent(agent).or(repo.clone());
        let fresh_session = agent.is_some() || model.is_some();
        Overrides { agent, model: model.clone(), fresh_session, lasting_session: None, in_clone: repo.is_some() }
    }

    /// The keys `chat_id` and `topic`.
    pub fn target(&self, chat_id: Option<i64>, topic: Option<i32>) -> Option<Conversation> {
        self.privileged("chat_id", chat_id.is_some());
        if self.has("topic", &topic) {
            self.require("chat_id", &chat_id, "a topic belongs to a chat");
        }
        if chat_id == Some(0) {
            self.problem("chat_id", "must be the chat's number");
        }
        // Telegram shows the General topic as number 1, but treats it as the chat itself.
        let topic = topic.filter(|topic| *topic != 1).map(|topic| topic.to_string());
        Some(Conversation { chat: Chat::on_telegram(chat_id?), topic })
    }

    /// Reports each name that stands twice among the `[[key]]` tables.
    pub fn unique<'n>(&self, key: &str, names: impl Iterator<Item = &'n String>) {
        let mut seen = HashSet::new();
        for name in names.filter(|name| !seen.insert(name.to_lowercase())) {
            self.problem(key, format!("two are named {name:?}; rename one"));
        }
    }
}

/// The top-level key of one such as `pi.model`.
pub fn section_of(key: &str) -> &str {
    key.split('.').next().unwrap_or_default()
}

impl Finding {
    /// The top-level key that it is about.
    pub fn section(&self) -> &str {
        section_of(&self.key)
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.key.is_empty() { f.write_str(&self.text) } else { write!(f, "{}: {}", self.key, self.text) }
    }
}
