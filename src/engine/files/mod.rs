//! The notes: their history, the instruction files, and what the daemon itself reads and writes there.

pub mod authors;
mod by_name;
pub mod daily_log;
pub mod edit;
pub mod handle;
pub mod held_memory;
pub mod history;
pub mod known_lines;
pub mod known_lines_store;
pub mod memory;
pub mod presence;
pub mod saving;
pub mod scope;
pub mod system_prompt;
pub mod workspace;
