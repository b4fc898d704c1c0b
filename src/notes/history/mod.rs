//! The notes' history: who changed which file, the receipt for it, and the way back.

mod changes;
pub(super) mod diff;
pub(super) mod merge;
mod receipt;
mod recording;
mod repository;
mod restore;
pub mod scan;
mod snapshot;
mod undo;

pub(super) use changes::FileChange;
pub use recording::History;
pub(super) use repository::Repository;
