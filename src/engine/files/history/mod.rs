//! The notes' history: who changed which file, the receipt for it, and the way back.

pub mod changes;
pub mod large_files;
pub mod later;
pub mod moves;
pub mod own_lines;
pub mod receipt;
pub mod recording;
pub mod repository;
pub mod restore;
pub mod scan;
pub mod snapshot;
pub mod store;
pub mod undo;
