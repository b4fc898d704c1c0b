//! Grants: approvals that were given for good.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::{people::person::Person, queue::task::Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub person: Person,
    pub agent: String,
    /// Then it holds only for that job's runs.
    pub job: Option<GrantedJob>,
    pub need: Need,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrantedJob {
    pub key: String,
    /// Of one whose prompt the agent can change. The grant is only for this one.
    pub prompt: Option<String>,
}

/// What a grant allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Tool(String),
    /// Calls of this tool that only address this host.
    Host {
        tool: String,
        host: String,
    },
    /// The shell's. Only a recurring job can be granted this.
    Network,
}

impl Grant {
    /// A task that has been handed on has no grants: the agent above it may be a stricter one.
    pub fn covers(&self, task: &Task, agent: &str) -> bool {
        let is_its_turn = |granted: &GrantedJob| {
            task.origin.job().is_some_and(|job| job.key.as_ref() == Some(&granted.key))
                && granted.prompt.as_ref().is_none_or(|prompt| *prompt == task.prompt)
        };
        self.person == task.person
            && self.agent == agent
            && task.origin.callers().is_empty()
            && self.job.as_ref().is_none_or(is_its_turn)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tool(tool) => write!(f, "the tool {tool}"),
            Self::Host { tool, host } => write!(f, "{host}, with {tool}"),
            Self::Network => write!(f, "the network"),
        }
    }
}
