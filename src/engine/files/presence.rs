//! Whether the notes are there. An unmounted disk leaves an empty folder behind, and nothing must be written in that.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{edit::Editor, handle::Notes, workspace::Workspace};
use crate::{
    engine::{
        config::agent::Agent,
        failure::Advice,
        journal::act::Act,
        log::{conversation::Conversation, message::Message},
        people::viewer::Viewer,
        store::{Store, facts::Fact},
    },
    sys::{hash::sha256, safe_fs},
};

/// The folder in which there last were notes.
#[derive(PartialEq, Serialize, Deserialize)]
struct Folder {
    /// A hash of its path in the config. One that the user has changed is a new start.
    place: String,
    inode: u64,
    born: Option<SystemTime>,
}

fn place(dir: &Path) -> String {
    sha256(dir.as_os_str().as_encoded_bytes())
}

fn known(store: &Store, agent: &Agent) -> Result<Option<Folder>> {
    let folder = store.run_blocking(|db| db.fact::<Folder>(&folder_of(&agent.name)))?;
    Ok(folder.filter(|folder| folder.place == place(&agent.workspace)))
}

/// Returns the folder if it holds notes, and is not the known one.
fn check(store: &Store, agent: &Agent) -> Result<Option<Folder>> {
    let dir = &agent.workspace;
    let gone = |what: &str| {
        Advice(format!(
            "The notes are gone: {} {what}. I write nothing there until you mount them or move them back. \
             To start with new notes, make that folder and put a file in it.",
            dir.display()
        ))
    };
    let found = dir.metadata().map_err(|error| gone(&format!("cannot be opened ({})", error.kind())))?;
    let now = Folder { place: place(dir), inode: found.ino(), born: found.created().ok() };
    let before = known(store, agent)?;
    let is_note = |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    match before {
        Some(before) if before == now => Ok(None),
        _ if dir.read_dir().into_iter().flatten().flatten().any(is_note) => Ok(Some(now)),
        Some(_) => Err(gone("is now another, empty folder").into()),
        None => Ok(None),
    }
}

/// Fails if they are gone. It records nothing.
pub fn check_workspace(store: &Store, agent: &Agent) -> Result<()> {
    check(store, agent).map(drop)
}

/// Creates the missing ones, except where notes were that are gone now.
pub fn create_workspaces(viewer: &Viewer, store: &Store) -> Result<()> {
    for dir in viewer.all_agents().map(|agent| &agent.workspace) {
        let mut is_gone = false;
        for holder in viewer.all_agents().filter(|agent| dir.starts_with(&agent.workspace)) {
            is_gone |= known(store, holder)?.is_some() && check(store, holder).is_err();
        }
        if !is_gone {
            fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        }
        if let Some(problem) = safe_fs::why_not_writable(dir) {
            tracing::error!("{problem}");
        }
    }
    Ok(())
}

impl Notes<'_> {
    /// Puts the link to the shared folder in a member's notes. No editor may be open.
    pub fn link_shared_folder(&self) -> Result<()> {
        let Some(view) = &self.viewer.membership else { return Ok(()) };
        let Some(shared) = &view.shared else {
            let folder = self.viewer.notes.shared.display();
            let advice = format!(
                "In a group I work only in the folder {folder}, which the owner's notes lack. Ask me in private."
            );
            return if view.is_in_group { Err(Advice(advice).into()) } else { Ok(()) };
        };
        let link = safe_fs::real_path(&self.viewer.notes_dir)?.join(self.viewer.shared_link());
        if view.is_in_group || link.read_link().is_ok_and(|target| target == *shared) {
            return Ok(());
        }
        if link.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            self.set_aside(&link, &view.member.chat.clone().into())?;
        }
        self.unrecorded(&link, || {
            if link.read_link().is_ok_and(|target| target == *shared) {
                return Ok(());
            }
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            std::os::unix::fs::symlink(shared, &link).context("cannot link to the shared folder")
        })
    }

    /// What a member has saved under the shared folder's name has been private so far, and stays so.
    fn set_aside(&self, real: &Path, home: &Conversation) -> Result<()> {
        let name = real.file_name().unwrap_or_default().display();
        let numbers = [String::new()].into_iter().chain((2..).map(|number| format!(" {number}")));
        let mut places = numbers.map(|number| real.with_file_name(format!("{name} (private{number})")));
        let place = places.find(|place| place.symlink_metadata().is_err()).context("no name is free")?;
        let rename = |editor: Editor| match real.is_symlink() || !real.exists() {
            true => Ok(false),
            false => editor.rename(real, &place, None, None).map(|()| true),
        };
        if self.act(&Act::unasked(home, "Made room for the shared folder"), rename)? {
            let new = place.file_name().unwrap_or_default().display();
            let news = format!(
                "Your notes had a \"{name}\" of their own, which nobody else could see. It is now \"{new}\", and \"{name}\" is \
                 the household's folder. Ask me to copy there what you meant to share."
            );
            self.store.run_blocking(|db| db.send(home, Message::plain(news)))?;
        }
        Ok(())
    }

    pub fn check_all_present(&self) -> Result<()> {
        Workspace::all(self.viewer)?.iter().try_for_each(|workspace| self.check_folder(workspace))
    }

    pub fn check_present(&self, workspace: &Workspace) -> Result<()> {
        self.check_folder(workspace).inspect_err(|_| self.history.missed.notify_one())
    }

    pub fn check_folder(&self, workspace: &Workspace) -> Result<()> {
        let agent = self.viewer.agent(&workspace.key)?;
        // A clone is made again.
        if agent.repo.is_some() {
            return Ok(fs::create_dir_all(&agent.workspace)?);
        }
        if let Some(folder) = check(self.store, agent)? {
            // On a full disk, a later check records it.
            let _ = self.store.run_blocking(|db| db.set_fact(&folder_of(&agent.name), &folder));
        }
        Ok(())
    }
}

/// Which folder an agent's workspace was.
fn folder_of(agent: &str) -> Fact<Folder> {
    Fact::new(format!("folder/{agent}"))
}
