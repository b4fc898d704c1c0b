//! The notes as a vault: their index, search, links, checkboxes and settings.

pub mod broken_links;
pub mod browsing;
pub mod checkboxes;
pub mod commands;
pub mod daily;
pub mod index;
pub mod indexing;
pub mod links;
pub mod mending;
pub mod moving;
pub mod new_names;
pub mod query;
pub mod resolver;
pub mod search;
pub mod shared_moves;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod vault_settings;
pub mod watched;
pub mod worker;
