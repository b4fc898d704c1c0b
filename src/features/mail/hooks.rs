//! Tells the model of the rarer tools.

use super::settings::MailSettings;
use crate::engine::{hooks::Hooks, people::viewer::Viewer};

pub struct MailHooks;

impl Hooks for MailHooks {
    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        (!viewer.settings::<MailSettings>().mailboxes.is_empty()).then_some("change_mail, read_attachment")
    }
}
