//! The notes as a vault: search, links, checkboxes, daily notes and attachments.
//!
//! An index follows the files. It is only a cache, and whoever uses it first brings it up to date.

mod attachments;
mod broken_links;
mod browsing;
mod checkboxes;
mod commands;
mod daily;
mod hooks;
mod index;
mod indexing;
mod links;
mod mending;
mod moving;
mod new_names;
mod query;
mod resolver;
mod search;
mod settings;
mod shared_moves;
mod summary;
#[cfg(test)]
mod tests;
mod tools;
mod vault_settings;
mod watched;
mod worker;

use futures_util::FutureExt;

use crate::engine::{
    commands::table::{Command, Section, Users},
    config::feature_settings::SettingsType,
    feature::{Feature, Runs, Worker},
    tools::tool_type::ToolType,
};

pub use self::{
    attachments::save_attachment,
    browsing::{MAX_NOTE_BYTES, Saved, Vault, note_version, vault},
    checkboxes::{
        CheckboxEdit, RungCheckbox, dated_checkboxes, edit_rung_checkbox, open_checkboxes_with, was_ticked_on,
    },
    index::{FoundCheckbox, search::rank},
    indexing::{all_files, complete_index, is_index_current, refresh_index},
    moving::{move_note, plan_move},
    query::Query,
    resolver::Resolver,
    search::{FoundNotes, SearchLimits, excerpt, search},
    tools::send_file::{MAX_CAPTION_CHARS, keep_copy},
};

#[cfg(test)]
pub use self::{daily::fill_template, daily::format_date, daily::insertion};

pub const FEATURE: Feature = Feature {
    settings: Some(SettingsType::of::<settings::NotesSettings>()),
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
    caches: &[indexing::FOLDER],
    hooks: Some(&hooks::NotesHooks),
    ..Feature::EMPTY
};
