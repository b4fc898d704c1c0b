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

/// The author of whatever comes from a chat or a page, also when it is read back from the database.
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
        redact::register_entered(secret);
    }

    fn check_agent(&self, _: &str) -> Result<()> {
        bail!("only the config file can choose another agent")
    }

    fn may_raise_trust(&self) -> bool {
        false
    }
}
