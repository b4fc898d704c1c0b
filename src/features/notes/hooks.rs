//! What the index and the links add to reading, moving and undoing.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{broken_links, links, mending, new_names, shared_moves, summary};
use crate::{
    engine::{
        config::agent::Agent,
        files::{
            edit::moves::Mend,
            handle::Notes,
            history::{changes::FileChange, repository::Repository},
            scope::Scope,
        },
        hooks::Hooks,
        ids::TurnId,
        people::viewer::Viewer,
    },
    sys::text,
};

pub struct NotesHooks;

impl Hooks for NotesHooks {
    fn about_the_notes(&self, viewer: &Viewer, agent: &Agent) -> Result<Vec<String>> {
        summary::about_the_notes(viewer, agent)
    }

    fn after_command(&self, notes: Notes, turn: TurnId, since: i64) -> Result<Option<String>> {
        let renamed = new_names::fit_new_names(notes, turn, since).context("cannot make new names fit")?;
        let renamed = text::clip(&renamed.join("; "), 2000);
        Ok((!renamed.is_empty())
            .then(|| format!("[Not every device could hold these names, so I have changed them: {renamed}]")))
    }

    fn about_a_file(&self, notes: Notes, agent: &Agent, real: &Path) -> Result<Option<String>> {
        links::backlinks(notes, agent, real)
    }

    fn file_named(&self, notes: Notes, scope: &Scope, name: &str) -> Result<Option<String>> {
        links::file_named(notes, scope, name)
    }

    fn files_by_name(&self, notes: Notes, root: &Path) -> HashMap<OsString, Vec<PathBuf>> {
        links::files_by_name(notes, root)
    }

    fn mend_links(
        &self,
        notes: Notes,
        scope: &Scope,
        from: &Path,
        to: &Path,
        earlier: &HashMap<PathBuf, [Vec<u8>; 2]>,
    ) -> Result<Vec<Mend>> {
        Ok(mending::mend_links(notes, scope, from, to, earlier)?.mends)
    }

    fn warnings(&self, notes: Notes, turn: TurnId, files: &[FileChange], repository: &Repository) -> Vec<String> {
        broken_links::broken_links(notes, turn, files, repository).unwrap_or_else(|error| {
            tracing::warn!("turn {turn}: cannot look for broken links: {error:#}");
            vec!["I could not check whether this broke any link.".into()]
        })
    }

    fn turn_closed(&self, notes: Notes, turn: TurnId) -> Result<()> {
        shared_moves::mend_links_to_shared(notes, turn)
    }
}
