//! Tells the model that it can change events.

use super::settings::CalendarSettings;
use crate::engine::{hooks::Hooks, people::viewer::Viewer};

pub struct CalendarHooks;

impl Hooks for CalendarHooks {
    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        viewer
            .settings::<CalendarSettings>()
            .calendars
            .iter()
            .any(|calendar| calendar.is_caldav)
            .then_some("change_event")
    }
}
