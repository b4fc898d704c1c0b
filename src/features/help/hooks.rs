//! Tells the model of these tools.

use crate::engine::{hooks::Hooks, people::viewer::Viewer};

pub struct HelpHooks;

impl Hooks for HelpHooks {
    fn deferred_tools(&self, _: &Viewer) -> Option<&'static str> {
        Some("read_manual, read_status (about you)")
    }
}
