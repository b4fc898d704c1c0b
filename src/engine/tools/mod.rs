//! The agent's tools, the dispatcher that every call goes through, and the receipts for what calls change.

pub mod approval;
pub mod dispatcher;
pub mod files;
pub mod listed;
pub mod offer;
pub mod own_calls;
pub mod permit;
pub mod pull;
pub mod question;
pub mod sharing;
#[cfg(test)]
pub mod tests;
pub mod tool;

use self::listed::Listed;
use crate::features::{
    agenda::tools,
    automations::{publish, setups, shared_state},
    calendar::tools as calendar,
    delegation,
    help::{manual, status},
    internet::{browser::tools as browser, tools as web},
    mail::tools as mail,
    notes::tools::{add_to_note, copy_file, delete_note, move_note, search_notes, send_file},
    recall,
    reminders::tools::{self as schedules, add},
    repos::tools::{code, issues, job, remote},
    shell,
    sync::tools as sync,
};

/// All of Evie's own tools.
pub const TOOLS: &[Listed] = &[
    listed::tool::<shell::Bash>(),
    listed::tool::<search_notes::SearchNotes>(),
    listed::tool::<add_to_note::AddToNote>(),
    listed::tool::<move_note::MoveNote>(),
    listed::tool::<delete_note::DeleteNote>(),
    listed::tool::<copy_file::CopyFile>(),
    listed::tool::<tools::Agenda>(),
    listed::tool::<tools::TickTask>(),
    listed::tool::<add::AddSchedule>(),
    listed::tool::<schedules::ListSchedules>(),
    listed::tool::<schedules::RemoveSchedule>(),
    listed::tool::<send_file::SendFile>(),
    listed::tool::<recall::SearchHistory>(),
    listed::tool::<delegation::Delegate>(),
    listed::tool::<delegation::Subagents>(),
    listed::tool::<web::FetchUrl>(),
    listed::tool::<web::WebSearch>(),
    listed::tool::<calendar::ChangeEvent>(),
    listed::tool::<mail::ReadMail>(),
    listed::tool::<mail::ReadAttachment>(),
    listed::tool::<mail::ChangeMail>(),
    listed::tool::<browser::Open>(),
    listed::tool::<browser::Read>(),
    listed::tool::<browser::Click>(),
    listed::tool::<browser::Type>(),
    listed::tool::<sync::SyncNotes>(),
    listed::tool::<remote::GitPull>(),
    listed::tool::<remote::GitPush>(),
    listed::tool::<remote::PullRequest>(),
    listed::tool::<job::StartJob>(),
    listed::tool::<code::ReadCode>(),
    listed::tool::<issues::ReadIssues>(),
    listed::tool::<issues::WriteIssue>(),
    listed::tool::<manual::ReadManual>(),
    listed::tool::<status::ReadStatus>(),
    listed::tool::<crate::features::automations::setups::add::SetUp>(),
    listed::tool::<setups::RemoveSetup>(),
    listed::tool::<publish::Publish>(),
    listed::tool::<shared_state::SharedState>(),
];
