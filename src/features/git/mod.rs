//! Folders that git shares with a remote: the notes with `[sync]`, and the clones of each `[[repo]]`.

pub mod access;
pub mod checkout;
pub mod command;
pub mod dot_git;
pub mod ignoring;
pub mod merge;
pub mod mirror;
pub mod remote;
pub mod renames;
pub mod secrets;
pub mod snapshot;
pub mod update;
