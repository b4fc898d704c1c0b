//! Who wrote a set-up. Only the config file may name a script, reach the machine or raise trust.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{check::Check, prompt::PromptSource, values::WrittenPrompt};
use crate::sys::redact;

pub trait Author {
    /// Fills in `${NAME}`.
    fn expand(&self, text: &str) -> Result<String>;

    /// Makes a path absolute.
    fn path(&self, text: &str) -> Result<PathBuf>;

    /// Tells a script from literal text. It never runs the script.
    fn prompt(&self, written: &WrittenPrompt, check: &Check, key: &str) -> Result<PromptSource>;

    /// For a key that can only be a script.
    fn script(&self, path: &str, check: &Check, key: &str) -> Result<PathBuf>;

    /// Keeps a value out of logs and chats, and away from the agent.
    fn keep_secret(&self, secret: &str);

    fn check_agent(&self, name: &str) -> Result<()>;

    fn may_raise_trust(&self) -> bool;
}

/// The author of whatever comes from a chat, also when it is read back from the database.
pub struct Proposal;

impl Author for Proposal {
    fn expand(&self, text: &str) -> Result<String> {
        Ok(text.into())
    }

    fn path(&self, _: &str) -> Result<PathBuf> {
        bail!("only the config file can name a path on this machine")
    }

    fn prompt(&self, written: &WrittenPrompt, check: &Check, key: &str) -> Result<PromptSource> {
        match written {
            WrittenPrompt::Text(text) | WrittenPrompt::Literal { literal: text } => {
                Ok(PromptSource::Literal(text.clone()))
            }
            WrittenPrompt::Script { script } => self.script(script, check, key).map(PromptSource::Script),
        }
    }

    fn script(&self, _: &str, _: &Check, _: &str) -> Result<PathBuf> {
        bail!("only the config file can name a script")
    }

    fn keep_secret(&self, secret: &str) {
        redact::register(secret);
    }

    fn check_agent(&self, _: &str) -> Result<()> {
        bail!("only the config file can choose another agent")
    }

    fn may_raise_trust(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::Tz;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::{
        engine::config::agent::{Agent, AgentSetup},
        features::{
            automations::{routes::written::RouteSetup, sources::source::SourceSetup},
            reminders::schedule::ScheduleSetup,
        },
    };

    fn refusal<S: DeserializeOwned, T>(toml: &str, run: impl Fn(S, &Check) -> Option<T>) -> String {
        let checked = Check::proposal(|check| run(toml::from_str(toml).unwrap(), check));
        checked.err().unwrap_or_else(|| panic!("{toml} was taken")).to_string()
    }

    #[test]
    fn a_proposal_can_neither_name_a_script_nor_raise_trust() {
        let schedule = |keys: &str| {
            refusal(&format!("every = '1h'\n{keys}"), |it: ScheduleSetup, check| it.check(check, Tz::UTC, "a"))
        };
        let route = |keys: &str| {
            refusal(&format!("on = ['a']\n{keys}"), |it: RouteSetup, check| Some(it.check(check, "a".into())))
        };
        let agent =
            |keys: &str| refusal(keys, |it: AgentSetup, check| Some(it.check(check, "a", &Agent::new("/".into()))));
        let source = |toml: &str| refusal(toml, |it: SourceSetup, check| it.check(check));
        let refusals = [
            schedule("prompt = { script = 'a.sh' }"),
            schedule("message = 'a'\nonly_if = 'a.sh'"),
            schedule("prompt = 'a'\nnetwork = true"),
            schedule("prompt = 'a'\nmay_schedule = true"),
            schedule("prompt = 'a'\nagent = 'wild'"),
            schedule("message = 'a'\nchat_id = 7"),
            route("message = { script = 'a.sh' }"),
            route("prompt = 'a'\ntrust = 'owner'"),
            agent("mode = 'bypass'"),
            agent("workspace = '/'"),
            agent("sandbox.network = true"),
            agent("sandbox.env = ['KEY']"),
            source("[command]\nname = 'a'\ncommand = 'a.sh'"),
            source("[folder]\nname = 'a'\npath = '/etc'"),
        ];
        for refusal in refusals {
            assert!(refusal.contains("only the config file can"), "{refusal}");
        }
    }

    #[test]
    fn a_proposed_text_that_ends_like_a_script_stays_text() {
        let setup: ScheduleSetup = toml::from_str("every = '1h'\nprompt = '/bin/${HOME}.sh'").unwrap();
        let schedule = Check::proposal(|check| setup.check(check, Tz::UTC, "a")).unwrap();
        assert_eq!(schedule.text(), Some(&PromptSource::Literal("/bin/${HOME}.sh".into())));
    }
}
