//! The notes: their history, receipts and undo, and what the daemon itself reads and writes there.
//! Everything here blocks; callers keep it off the async threads.

mod changes;
pub mod daily_log;
mod history;
pub mod memory;
mod merge;
pub mod receipt;
mod repository;
mod restore;
pub mod saving;
mod scan;
pub mod undo;
mod workspace;

pub use history::{History, Notes};
pub use workspace::Workspace;
