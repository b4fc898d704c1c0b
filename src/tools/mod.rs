//! The agent's tools, the dispatcher that every call goes through, and the receipts for what calls change.

mod add_to_note;
mod addresses;
mod approval;
mod browser;
mod calendar;
pub mod changes;
mod copy_file;
mod delegate;
mod delete_note;
mod dispatcher;
mod files;
mod git;

mod listed;
mod mail;
mod manual;
mod move_note;
mod offer;
pub mod on_servers;
mod own_calls;
mod permit;
mod publish;
mod question;
pub mod schedules;
mod search_history;
mod search_notes;
pub mod send_file;
pub mod setups;
pub mod shared_state;
mod sharing;
mod shell;
mod status;
mod stored;
mod tasks;
#[cfg(test)]
mod tests;
mod tool;
pub mod undo;
mod web;

pub use dispatcher::Dispatcher;
use listed::{Listed, tool};
pub use offer::{Toolset, activity};
pub use tool::ToolContext;

/// All of Evie's own tools.
const TOOLS: &[Listed] = &[
    tool::<shell::Bash>(),
    tool::<search_notes::SearchNotes>(),
    tool::<add_to_note::AddToNote>(),
    tool::<move_note::MoveNote>(),
    tool::<delete_note::DeleteNote>(),
    tool::<copy_file::CopyFile>(),
    tool::<tasks::Agenda>(),
    tool::<tasks::TickTask>(),
    tool::<schedules::AddSchedule>(),
    tool::<schedules::ListSchedules>(),
    tool::<schedules::RemoveSchedule>(),
    tool::<send_file::SendFile>(),
    tool::<search_history::SearchHistory>(),
    tool::<delegate::Delegate>(),
    tool::<delegate::Subagents>(),
    tool::<web::FetchUrl>(),
    tool::<web::WebSearch>(),
    tool::<calendar::ChangeEvent>(),
    tool::<mail::ReadMail>(),
    tool::<mail::ReadAttachment>(),
    tool::<mail::ChangeMail>(),
    tool::<browser::Open>(),
    tool::<browser::Read>(),
    tool::<browser::Click>(),
    tool::<browser::Type>(),
    tool::<git::SyncNotes>(),
    tool::<git::GitPull>(),
    tool::<git::GitPush>(),
    tool::<git::PullRequest>(),
    tool::<git::StartJob>(),
    tool::<git::ReadCode>(),
    tool::<git::ReadIssues>(),
    tool::<git::WriteIssue>(),
    tool::<manual::ReadManual>(),
    tool::<status::ReadStatus>(),
    tool::<setups::SetUp>(),
    tool::<setups::RemoveSetup>(),
    tool::<publish::Publish>(),
    tool::<shared_state::SharedState>(),
];
