//! The permission for one call. It is also a tool's only way to a file.
//!
//! The policy has judged a real path. That very path is opened here without following a link, so nothing can
//! change in between.

use std::{
    fs::File,
    io::{Cursor, ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;

use super::tool::ToolContext;
use crate::{
    domain::{timing::Time, trust::Trust},
    guard::policy::Effect,
    notes::{Notes, memory},
    sys::{blocking, safe_fs},
};

const MAX_READ_BYTES: u64 = 20_000_000;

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
    /// What the call adds to the system prompt must wait for approval.
    pub(super) guards_prompt: bool,
    pub(super) effect: Effect,
    pub(super) file: Option<PathBuf>,
    pub(super) writes_many: bool,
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

    /// Replaces the file, or creates it. The change is on the turn's receipt, and can be undone.
    pub async fn write_file(&self, context: &ToolContext, content: Vec<u8>) -> Result<()> {
        self.write_from(context, Cursor::new(content)).await
    }

    /// Like [`Self::write_file`], for content that need not fit in memory.
    pub async fn write_from(&self, context: &ToolContext, content: impl Read + Send + 'static) -> Result<()> {
        ensure!(self.may_write(), "Blocked. The path was not permitted.");
        let real = self.path()?.to_owned();
        let turn = context.task.root();
        // The user has read what an approved call writes.
        let is_unread = self.guards_prompt && !self.is_approved;
        let write = move |notes: Notes| {
            let is_held = is_unread && memory::is_memory(notes.config, &real);
            let written = notes.change_file(turn, &real, || {
                if is_held {
                    notes.hold_memory()?;
                }
                replace(&real, content)
            });
            if is_held { written.and(notes.release_memory()) } else { written }
        };
        context.notes.run(write).await
    }

    pub(super) fn may_write(&self) -> bool {
        matches!(self.effect, Effect::Write { .. })
    }
}

fn replace(real: &Path, content: impl Read) -> Result<()> {
    // Replacing a file needs no right to the file itself, but a read-only note should stay as it is.
    let written = match safe_fs::open(real, OFlags::WRONLY) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => safe_fs::write_from(real, content, None),
    };
    written.with_context(|| format!("Cannot write {}", real.display()))
}
