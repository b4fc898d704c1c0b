//! The notes as a vault: their index, search, links, checkboxes and settings.

pub mod agenda;
mod broken_links;
pub mod browsing;
mod checkboxes;
mod indexing;
mod links;
mod mending;
mod moving;
mod scope;
pub mod search;
mod settings;
mod shared_moves;
mod summary;
mod watched;

pub use checkboxes::CheckboxEdit;
pub use moving::Move;
pub use scope::Scope;
pub use settings::VaultSettings;
pub use summary::{about_the_chat, about_the_notes};
pub use watched::Unchanged;
