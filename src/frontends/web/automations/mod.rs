//! What Evie does by herself. Routes, sources and events are the owner's alone.

pub mod events;
pub mod grants;
pub mod routes;
pub mod schedules;
pub mod setups;

use super::{page::Frame, visitor::Visitor};

fn frame(visitor: &Visitor, current: &str) -> Frame {
    let mut tabs =
        vec![("Schedules", "/automations"), ("Set-ups", "/automations/setups"), ("Grants", "/automations/grants")];
    if visitor.is_owner() {
        tabs.extend([("Routes", "/automations/routes"), ("Events", "/automations/events")]);
    }
    visitor.frame("automations", "Automations").with_tabs(&tabs, current)
}
