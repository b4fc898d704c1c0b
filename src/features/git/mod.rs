//! Talking to git remotes, for `sync` and `repos`. It adds nothing by itself, so it is not in the list.

pub mod access;
pub mod checkout;
pub mod command;
pub mod conflict_names;
pub mod dot_git;
pub mod ignoring;
pub mod merge;
pub mod mirror;
pub mod pull;
pub mod remote;
pub mod renames;
pub mod secrets;
pub mod snapshot;
pub mod update;
