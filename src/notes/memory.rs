//! The instruction files at the top of a workspace. Only the daemon loads them.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::{Notes, Workspace};
use crate::{
    config::Agent,
    guard::Paths,
    message::{Action, Button},
    safe_fs,
    store::{Db, Fact},
};

const FILES: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"];

/// By file name. A file that is missing is empty.
type Texts = BTreeMap<String, String>;

fn real_paths(agent: &Agent) -> impl Iterator<Item = (&'static str, PathBuf)> {
    FILES.into_iter().filter_map(|name| Some((name, safe_fs::real_path(&agent.workspace.join(name)).ok()?)))
}

pub fn is_memory(agent: &Agent, real: &Path) -> bool {
    real_paths(agent).any(|(_, path)| path == real)
}

fn key(agent: &Agent) -> &str {
    agent.name.as_deref().unwrap_or_default()
}

/// A link is followed only to where the agent could read by itself.
fn read(notes: &Notes, agent: &Agent) -> Texts {
    let mut texts: Texts = FILES.iter().map(|name| (name.to_string(), String::new())).collect();
    let mut present = real_paths(agent).filter(|(_, real)| real.exists()).peekable();
    if present.peek().is_none() {
        return texts;
    }
    let paths = Paths::of(notes.config, agent);
    let cap = notes.config.notes.max_memory_bytes;
    let load = |name: &str, real: &Path| -> Result<String> {
        anyhow::ensure!(
            paths.may_read(real),
            "it links to {}, outside the sandbox; add that to sandbox.read",
            real.display()
        );
        let file = safe_fs::open(real, OFlags::RDONLY)?;
        let mut bytes = Vec::new();
        let is_cut = file.metadata()?.len() > cap as u64;
        file.take(cap as u64).read_to_end(&mut bytes)?;
        let mut text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if is_cut {
            tracing::warn!(
                "{name} is over notes.max_memory_kb, so only its first {} KB are loaded; shorten it",
                cap / 1000
            );
            text.push_str(
                "\n[The rest is cut off. Tell the user that this file is too long, and offer to shorten it.]",
            );
        }
        Ok(text)
    };
    let loaded = |(name, real): (&str, PathBuf)| {
        let text = load(name, &real).inspect_err(|error| tracing::warn!("{name} is not loaded: {error:#}"));
        Some((name.to_owned(), text.ok()?))
    };
    texts.extend(present.filter_map(loaded));
    texts
}

/// Changes to an agent's instruction files that wait for approval.
pub struct Pending {
    agent: String,
    /// The files that differ, as they are now.
    changed: Texts,
}

impl Pending {
    pub fn warning(&self) -> String {
        let files = self.changed.keys().map(String::as_str).collect::<Vec<_>>().join(" and ");
        format!("⚠️ {files} changed after outside content came in. I keep to the old text until you approve.")
    }

    /// So that a press approves only what its message was about.
    fn digest(&self) -> String {
        hex::encode(Sha256::digest(serde_json::json!(self.changed).to_string()))
    }

    pub fn button(&self) -> Button {
        let action = Action::ApproveMemory { agent: self.agent.clone(), digest: self.digest() };
        Button::new("Approve instructions", action)
    }
}

/// Of the first agent in this workspace that has any.
pub(super) fn pending_in(notes: &Notes, workspace: &str) -> Result<Option<Pending>> {
    let is_here = |agent: &&Agent| Workspace::of(notes.config, agent).is_ok_and(|its| its.key == workspace);
    notes.config.all_agents().filter(is_here).find_map(|agent| notes.pending(agent).transpose()).transpose()
}

impl Notes<'_> {
    /// The approved text of each file that is held.
    fn held(&self, agent: &Agent) -> Result<Texts> {
        Ok(self.store.run_blocking(|db| db.fact(Fact::ApprovedMemory(key(agent))))?.unwrap_or_default())
    }

    fn change_held(&self, agent: &Agent, change: impl FnOnce(&Db, &mut Texts) -> Result<()>) -> Result<()> {
        self.store.run_blocking(|db| {
            let mut held = db.fact(Fact::ApprovedMemory(key(agent)))?.unwrap_or_default();
            change(db, &mut held)?;
            db.set_fact(Fact::ApprovedMemory(key(agent)), &held)
        })
    }

    fn pending(&self, agent: &Agent) -> Result<Option<Pending>> {
        let held = self.held(agent)?;
        let mut changed = if held.is_empty() { Texts::new() } else { read(self, agent) };
        changed.retain(|name, text| held.get(name).is_some_and(|approved| approved != text));
        Ok((!changed.is_empty()).then(|| Pending { agent: key(agent).into(), changed }))
    }

    /// What joins the system prompt.
    pub fn memory(&self, agent: &Agent) -> Result<String> {
        self.release_memory()?;
        let mut texts = read(self, agent);
        texts.extend(self.held(agent)?);
        let present =
            FILES.iter().filter_map(|name| texts.get_key_value(*name)).filter(|(_, text)| !text.trim().is_empty());
        Ok(present.map(|(name, text)| format!("\n\n<file name=\"{name}\">\n{}\n</file>", text.trim())).collect())
    }

    /// Before a marked conversation runs something that the kernel cannot keep from these files.
    /// Until [`Self::release_memory`] finds a file unchanged or the user approves, this text of it is loaded.
    pub fn hold_memory(&self) -> Result<()> {
        for agent in self.config.all_agents() {
            let now = read(self, agent);
            self.change_held(agent, |_, held| {
                now.into_iter().for_each(|(name, text)| _ = held.entry(name).or_insert(text));
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn release_memory(&self) -> Result<()> {
        for agent in self.config.all_agents() {
            if self.held(agent)?.is_empty() {
                continue;
            }
            self.change_held(agent, |db, held| {
                // A call that is still open may yet change them. None can open during this transaction.
                if db.open_calls()?.is_empty() {
                    let now = read(self, agent);
                    held.retain(|name, approved| now.get(name) != Some(approved));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Approves the files of the agent named `name`, and of every agent that shares them. If they
    /// have changed since `digest`, it approves nothing, and returns what waits now.
    pub fn approve_memory(&self, name: &str, digest: &str) -> Result<Option<Pending>> {
        let agent = self.config.agent(Some(name).filter(|name| !name.is_empty()))?;
        let approved = match self.pending(agent)? {
            Some(pending) if pending.digest() == digest => pending.changed,
            other => return Ok(other),
        };
        for sharer in self.config.all_agents().filter(|other| other.workspace == agent.workspace) {
            self.change_held(sharer, |_, held| {
                held.extend(approved.clone());
                Ok(())
            })?;
        }
        self.release_memory().map(|()| None)
    }
}
