//! Tells the model of its sub-agents.

use crate::engine::{hooks::Hooks, people::viewer::Viewer};

pub struct DelegationHooks;

impl Hooks for DelegationHooks {
    fn deferred_tools(&self, _: &Viewer) -> Option<&'static str> {
        Some("subagents")
    }
}
