//! The permission for one call. It is also a tool's only way to a file.
//!
//! The policy has judged a real path. That very path is opened here without following a link, so nothing can
//! change in between.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;

use super::tool::ToolContext;
use crate::{
    engine::{
        files::{
            edit::{
                Editor,
                present::{Present, Wanted},
            },
            handle::Notes,
            memory,
        },
        policy::Effect,
        trust::Trust,
    },
    sys::{blocking, safe_fs, timing::Time},
};

const MAX_READ_BYTES: u64 = 20_000_000;
pub const EXISTS: &str = "That file exists, and is not overwritten. Choose another name.";

#[derive(Clone)]
pub struct Permit {
    /// The task's trust, with this call counted in.
    pub trust: Trust,
    /// The conversation was marked before this call.
    pub(super) was_marked: bool,
    /// The user has approved this very call.
    pub is_approved: bool,
    /// When the model made the call. An approval may have taken minutes since.
    pub called_at: Time,
    pub in_plan_mode: bool,
    pub shell: ShellRights,
    /// It opens an address that the model has composed, and that nobody has read.
    pub has_unread_address: bool,
    /// What the call does to the instruction files is judged line by line.
    pub(super) guards_memory: bool,
    /// What it makes a script print for the system prompt must wait for approval.
    pub guards_prompt: bool,
    pub(super) effect: Effect,
    pub(super) file: Option<PathBuf>,
    /// The same for each try of this call, also after a restart.
    pub(super) call: Option<String>,
}

/// How a command is confined.
#[derive(Clone, Copy)]
pub struct ShellRights {
    pub sandboxed: bool,
    pub read_only: bool,
    pub network: bool,
    /// It runs unasked because its host has a grant.
    pub is_host_granted: bool,
}

impl Permit {
    /// The real path of the intent's file.
    pub fn path(&self) -> Result<&Path> {
        self.file.as_deref().context("Blocked. The call did not ask for a file.")
    }

    /// It blocks.
    pub fn open_file(&self) -> Result<File> {
        let real = self.path()?;
        safe_fs::open(real, OFlags::RDONLY).with_context(|| format!("Cannot read {}", real.display()))
    }

    pub async fn read_file(&self) -> Result<Vec<u8>> {
        let real = self.path()?.to_owned();
        let read =
            move || safe_fs::read(&real, MAX_READ_BYTES).with_context(|| format!("Cannot read {}", real.display()));
        blocking::run(read).await?
    }

    /// Hands `edit` the intent's real path. What it changes is on the turn's receipt, and can be undone. It runs off
    /// the async thread, while no other writer of Evie's does.
    pub async fn edit<T: Send + 'static>(
        &self,
        context: &ToolContext,
        edit: impl FnOnce(&Editor, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let real = self.path()?.to_owned();
        self.edit_any(context, move |editor| edit(editor, &real).map_err(|error| name_the_file(error, &real))).await
    }

    /// Hands the tool the editor, for any file. The intent names none, so the tool itself keeps to what the agent may write.
    pub async fn edit_any<T: Send + 'static>(
        &self,
        context: &ToolContext,
        edit: impl FnOnce(&Editor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        ensure!(self.may_write(), "Blocked. The path was not permitted.");
        let (turn, file, call) = (context.task.root(), self.file.clone(), self.call.clone());
        // The user has read what an approved call writes to its one file.
        let is_unread = self.guards_memory && !(self.is_approved && file.is_some());
        let write = move |notes: Notes| {
            let editor = notes.editor(Some(turn))?.for_call(call);
            let is_held = is_unread && file.is_none_or(|real| memory::is_memory(notes.viewer, &real));
            if is_held {
                notes.watch_memory(turn)?;
            }
            let edited = edit(&editor);
            drop(editor);
            if is_held { notes.end_memory_watch(turn).and(edited) } else { edited }
        };
        context.notes.run(write).await
    }

    /// Makes the intent's file, which must be new.
    pub async fn create(&self, context: &ToolContext, content: Wanted) -> Result<()> {
        let mut content = Some(content);
        let create = move |present: &Present| {
            ensure!(present.found.is_none(), EXISTS);
            content.take().context(EXISTS)
        };
        self.edit(context, |editor, real| editor.write(real, create)).await.map(drop)
    }

    pub fn may_write(&self) -> bool {
        matches!(self.effect, Effect::Write { .. })
    }
}

/// The system's own errors do not say which file they are about.
fn name_the_file(error: anyhow::Error, real: &Path) -> anyhow::Error {
    if error.is::<std::io::Error>() { error.context(format!("Cannot write {}", real.display())) } else { error }
}

/// For what comes from outside. It must replace nothing, and must not become an instruction file.
pub async fn check_new_file(context: &ToolContext, permit: &Permit) -> Result<()> {
    let real = permit.path()?.to_owned();
    let check = move |notes: Notes| {
        ensure!(real.symlink_metadata().is_err(), EXISTS);
        ensure!(!memory::is_memory(notes.viewer, &real), "That is an instruction file. Choose another name.");
        Ok(())
    };
    context.notes.run(check).await
}
