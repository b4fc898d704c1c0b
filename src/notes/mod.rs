//! The notes: their history, the instruction files, and what the daemon itself reads and writes there.

pub mod authors;
pub mod daily_log;
pub mod documents;
pub mod edit;
#[cfg(test)]
pub mod fixture;
pub mod git;
mod handle;
mod held_memory;
mod history;
mod known_lines;
pub mod memory;
mod new_names;
mod presence;
mod saving;
pub mod system_prompt;
pub mod vault;
mod workspace;

pub use handle::{Notes, NotesHandle, Workspaces};
pub use history::{diff::hunks, front_matter::repeats_a_key, merge::both as merge};
pub use known_lines::{Reader, Unseen};
pub use presence::create_workspaces;
pub use saving::SavedResult;
pub use workspace::Workspace;
