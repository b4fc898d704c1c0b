//! The notes' history: who changed which file, the receipt for it, and the way back.

mod changes;
pub(super) mod diff;
pub(super) mod front_matter;
mod large_files;
mod later;
pub mod merge;
mod moves;
mod own_lines;
mod receipt;
mod recording;
mod repository;
mod restore;
pub mod scan;
mod snapshot;
mod undo;

pub(super) use changes::FileChange;
pub use recording::History;
pub(super) use recording::Lock;
pub(super) use repository::Repository;
