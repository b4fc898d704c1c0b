//! Folders that git shares with a remote: the notes with `[sync]`, and the clones of each `[[repo]]`.

mod checkout;
pub mod conflicts;
mod dot_git;
mod ignoring;
pub mod jobs;
mod merge;
mod message;
mod pull;
mod push;
mod renames;
pub mod repos;
mod secrets;
mod snapshot;
pub mod sync;
mod update;
