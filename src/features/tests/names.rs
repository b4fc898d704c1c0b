//! What is typed or stored by its name must belong to one feature.

use std::collections::BTreeSet;

use crate::{engine::commands::table, features::ALL};

fn repeated(names: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let mut seen = BTreeSet::new();
    let repeated = names.filter(|name| !seen.insert(*name)).collect();
    assert!(seen.len() > 5, "{seen:?}");
    repeated
}

#[test]
fn no_two_tools_commands_or_buttons_have_one_name() {
    let of_features = ALL.buttons().flat_map(|buttons| (buttons.names)());
    let buttons = repeated(of_features.copied());
    let commands = repeated(table::menu(ALL).map(|(name, _)| name));
    let tools = repeated(ALL.tools().map(|tool| tool.name));
    assert_eq!([buttons, commands, tools].concat(), [""; 0]);
}
