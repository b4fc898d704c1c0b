//! A schedule: when, for whom, and what. The config and the agent both make these.

use std::path::PathBuf;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{ids::Conversation, prompt_script::PromptSource, task::Options, template::Template, timing::Timing};

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub name: String,
    /// Else its name only tells its place in the config.
    pub is_named: bool,
    pub timing: Timing,
    pub zone: Tz,
    /// `None` is the owner's private chat.
    pub target: Option<Conversation>,
    pub kind: Kind,
    pub text: PromptSource,
    /// A script that decides whether this occurrence goes on.
    pub only_if: Option<PathBuf>,
    pub catch_up: bool,
    /// A template for the path of the note that also gets the result.
    pub save_to: Option<Template>,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Asked of the agent.
    Prompt,
    /// Sent as it is.
    Message,
    /// Only its event, for a route.
    Timer,
}

impl Schedule {
    /// Where each fire is published.
    pub fn topic(&self) -> String {
        format!("timer/{}", self.name)
    }
}

/// A schedule made in a chat, as it is stored. It has no way to name a script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub timing: Timing,
    /// `None` follows the config's.
    pub zone: Option<Tz>,
    pub kind: Kind,
    pub text: String,
    /// It was made in a conversation that had taken in outside content.
    #[serde(default)]
    pub outside: bool,
}

impl Asked {
    pub fn into_schedule(self, name: String, owner: Conversation, zone: Tz) -> Schedule {
        Schedule {
            name,
            is_named: true,
            timing: self.timing,
            zone: self.zone.unwrap_or(zone),
            target: Some(owner),
            kind: self.kind,
            text: PromptSource::Literal(self.text),
            only_if: None,
            catch_up: true,
            save_to: None,
            options: Options { outside: self.outside, ..Options::default() },
        }
    }
}
