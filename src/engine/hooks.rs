//! The points in the engine's work at which a feature can take part. Each does nothing unless a feature says so.
//!
//! The features are asked in the order of their list. A hook that is handed `Notes` runs off the async thread and may
//! block, and one that is handed a `Db` is part of that transaction.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::Result;
use async_trait::async_trait;
use chrono::TimeDelta;

use crate::{
    engine::{
        backend::skills::ShippedSkill,
        config::agent::Agent,
        failure::Advice,
        files::{
            edit::moves::Mend,
            handle::{Notes, NotesHandle},
            history::{changes::FileChange, repository::Repository},
            scope::Scope,
        },
        ids::TurnId,
        log::conversation::{Chat, Conversation},
        people::{person::Person, viewer::Viewer},
        queue::task::Task,
        store::{Db, Store},
        tools::{
            files::View,
            tool::{Output, ToolContext},
        },
        turn::context::TurnContext,
    },
    sys::{format::Format, timing::Time},
};

#[async_trait]
#[allow(unused_variables, reason = "the names say what the arguments are")]
pub trait Hooks: Sync {
    // The config

    /// The owner, with what has been added from chats. It is asked before each turn and command, so it returns `owner`
    /// itself unless that is out of date. It may block.
    fn with_additions(&self, store: &Store, owner: Viewer) -> Result<Viewer> {
        Ok(owner)
    }

    /// What in the feature's settings weakens the defences, for `evie check`.
    fn weaknesses(&self, owner: &Viewer) -> Vec<String> {
        Vec::new()
    }

    // The start of an agent

    /// Makes the agent's workspace ready.
    async fn before_start(&self, context: &TurnContext, notes: &NotesHandle) -> Result<()> {
        Ok(())
    }

    /// Lines for the system prompt, with one fact on each. It may block.
    fn about_the_notes(&self, viewer: &Viewer, agent: &Agent) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// A few words for the system prompt on the tools that the model gets only once it has searched for them.
    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        None
    }

    fn skills(&self, viewer: &Viewer, agent: &Agent) -> &'static [ShippedSkill] {
        &[]
    }

    /// The answer to `/name`, if that is a skill of the feature's which this agent lacks.
    fn about_missing_skill(&self, name: &str) -> Option<String> {
        None
    }

    /// What the feature adds to the prompt of a brief that goes to `conversation`.
    async fn briefing(&self, notes: &NotesHandle, conversation: &Conversation) -> Result<Option<Output>> {
        Ok(None)
    }

    // Tool calls

    /// What to do in place of `git pull`, `push` or `fetch` in this agent's shell, if those must not run.
    fn instead_of_git(&self, viewer: &Viewer, agent: &Agent) -> Option<&'static str> {
        None
    }

    /// After a command that may have changed any file. Its changes follow the journal's entry `since`. Returns a
    /// remark for the model.
    fn after_command(&self, notes: Notes, turn: TurnId, since: i64) -> Result<Option<String>> {
        Ok(None)
    }

    /// Before a prompt that nobody has approved is stored, to be run later.
    async fn before_prompt_is_stored(&self, context: &ToolContext, prompt: &str) -> Result<()> {
        Ok(())
    }

    // Files

    /// Folders outside the notes that hold other people's files. With an `agent`, only those that it may read.
    fn outside_folders(&self, viewer: &Viewer, agent: Option<&Agent>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What `read` shows of a file that is no plain text, from `page` on.
    async fn view_document(
        &self,
        context: &ToolContext,
        real: &Path,
        format: Format,
        page: usize,
    ) -> Result<Option<View>> {
        Ok(None)
    }

    /// A remark for the model on a file that it reads.
    fn about_a_file(&self, notes: Notes, agent: &Agent, real: &Path) -> Result<Option<String>> {
        Ok(None)
    }

    /// The path of the file that a name without a folder means.
    fn file_named(&self, notes: Notes, scope: &Scope, name: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The real paths below `root`, to find a file that has been moved by hand.
    fn files_by_name(&self, notes: Notes, root: &Path) -> HashMap<OsString, Vec<PathBuf>> {
        HashMap::new()
    }

    /// The notes that must change when an undo moves `from` to `to`. `earlier` has, by real path, what the notes held
    /// before and after the move that is being undone.
    fn mend_links(
        &self,
        notes: Notes,
        scope: &Scope,
        from: &Path,
        to: &Path,
        earlier: &HashMap<PathBuf, [Vec<u8>; 2]>,
    ) -> Result<Vec<Mend>> {
        Ok(Vec::new())
    }

    /// `person` has had a note in the shared folder changed from `old` to `new`. Returns what to store about that.
    fn shared_note_edited(&self, person: &Person, old: &str, new: &str) -> Option<PendingWrite> {
        None
    }

    /// The index of the notes is up to date. Returns when to be called again at the latest.
    fn after_indexing(&self, notes: Notes) -> Result<Option<Time>> {
        Ok(None)
    }

    // The end of a turn

    /// Lines for the receipt of a turn that has just changed these files.
    fn warnings(&self, notes: Notes, turn: TurnId, files: &[FileChange], repository: &Repository) -> Vec<String> {
        Vec::new()
    }

    /// All of a turn's changes to files are recorded.
    fn turn_closed(&self, notes: Notes, turn: TurnId) -> Result<()> {
        Ok(())
    }

    /// What is wrong with a job that the model says it has done. `is_silent` holds if it had nothing to tell.
    fn judge_job(&self, db: &Db, task: &Task, is_silent: bool) -> Result<Option<Shortfall>> {
        Ok(None)
    }

    /// `result` says in a word or two how it went.
    fn job_succeeded(&self, db: &Db, task: &Task, result: &str) -> Result<()> {
        Ok(())
    }

    /// Returns whether the chat is to be told.
    fn job_failed(&self, db: &Db, task: &Task, explanation: &str) -> Result<bool> {
        Ok(true)
    }

    // Upkeep

    /// After a start, finishes or takes back what a kill has cut off. The notes are the owner's.
    fn recover(&self, notes: Notes) -> Result<()> {
        Ok(())
    }

    /// Removes what is old, every few hours. The notes are the owner's.
    fn prune(&self, notes: Notes) -> Result<()> {
        Ok(())
    }

    /// A chat without topics has got a new address.
    fn chat_moved(&self, db: &Db, from: &Chat, to: &Chat) -> Result<()> {
        Ok(())
    }

    /// `jump` is negative. A stored time at which a wait ends should move by as much.
    fn clock_went_back(&self, db: &Db, jump: TimeDelta) -> Result<()> {
        Ok(())
    }
}

/// What a job has left undone.
pub enum Shortfall {
    /// The chat is told, beside the answer.
    Notice(String),
    /// The job has failed.
    Failure(Advice),
}

/// Stores something, as part of the engine's transaction.
pub type PendingWrite = Box<dyn Fn(&Db) -> Result<()> + Send + Sync>;
