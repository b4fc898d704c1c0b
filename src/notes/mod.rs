//! The notes: their history, the instruction files, and what the daemon itself reads and writes there.

pub mod daily_log;
pub mod documents;
#[cfg(test)]
pub mod fixture;
pub mod git;
mod handle;
mod held_memory;
mod history;
pub mod memory;
mod presence;
mod saving;
pub mod system_prompt;
pub mod vault;
mod workspace;

pub use handle::{Notes, NotesHandle};
pub use history::diff::hunks;
pub use presence::create_workspaces;
pub use workspace::Workspace;
