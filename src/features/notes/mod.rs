//! The notes as a vault: search, links, checkboxes, daily notes and attachments.
//!
//! An index follows the files. It is only a cache, and whoever uses it first brings it up to date.

pub mod attachments;
pub mod broken_links;
pub mod browsing;
pub mod checkboxes;
pub mod commands;
pub mod daily;
pub mod hooks;
pub mod index;
pub mod indexing;
pub mod links;
pub mod mending;
pub mod moving;
pub mod new_names;
pub mod query;
pub mod resolver;
pub mod search;
pub mod shared_moves;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod vault_settings;
pub mod watched;
pub mod worker;

use futures_util::FutureExt;

use crate::engine::{
    commands::table::{Command, Section, Users},
    feature::{Feature, Runs, Worker},
    tools::tool_type::ToolType,
};

pub const FEATURE: Feature = Feature {
    tools: &[
        ToolType::of::<tools::search_notes::SearchNotes>(),
        ToolType::of::<tools::add_to_note::AddToNote>(),
        ToolType::of::<tools::move_note::MoveNote>(),
        ToolType::of::<tools::delete_note::DeleteNote>(),
        ToolType::of::<tools::copy_file::CopyFile>(),
        ToolType::of::<tools::send_file::SendFile>(),
    ],
    commands: &[
        Command::new(Section::Notes, "note", "Add TEXT to the inbox note, with no model", |call| {
            commands::note(call).boxed()
        })
        .used_by(Users::All)
        .with_prose(),
        Command::new(Section::Notes, "find", "Search the notes for TEXT, with no model", |call| {
            commands::find(call).boxed()
        })
        .used_by(Users::All),
    ],
    workers: &[
        Worker {
            runs: Runs::InBackground,
            finishes: false,
            run: |engine| worker::follow(engine.store, engine.workspaces.owners()).boxed(),
        },
        Worker {
            runs: Runs::InBackground,
            finishes: false,
            run: |engine| worker::follow_members(engine.registry, engine.store, engine.workspaces).boxed(),
        },
    ],
    hooks: Some(&hooks::NotesHooks),
    ..Feature::EMPTY
};
