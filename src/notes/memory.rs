//! The instruction files at the top of a workspace. Only the daemon loads them.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rustix::fs::OFlags;

use super::{Notes, Workspace};
use crate::{config::Agent, guard::Paths, safe_fs, store::Fact};

const FILES: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"];

/// By file name.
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
    let mut present = real_paths(agent).filter(|(_, real)| real.exists()).peekable();
    if present.peek().is_none() {
        return Texts::new();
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
    present.filter_map(loaded).collect()
}

/// The agent in this workspace whose instruction files differ from the approved ones.
pub(super) fn held_agent(notes: &Notes, workspace: &str) -> Result<Option<String>> {
    for agent in notes
        .config
        .all_agents()
        .filter(|agent| Workspace::of(notes.config, agent).is_ok_and(|its| its.key == workspace))
    {
        if notes.approved(agent)?.is_some_and(|approved| approved != read(notes, agent)) {
            return Ok(Some(key(agent).into()));
        }
    }
    Ok(None)
}

impl Notes<'_> {
    fn approved(&self, agent: &Agent) -> Result<Option<Texts>> {
        self.store.run_blocking(|db| db.fact(Fact::ApprovedMemory(key(agent))))
    }

    /// What joins the system prompt.
    pub fn memory(&self, agent: &Agent) -> Result<String> {
        self.release_memory()?;
        let texts = self.approved(agent)?.unwrap_or_else(|| read(self, agent));
        let present =
            FILES.iter().filter_map(|name| texts.get_key_value(*name)).filter(|(_, text)| !text.trim().is_empty());
        Ok(present.map(|(name, text)| format!("\n\n<file name=\"{name}\">\n{}\n</file>", text.trim())).collect())
    }

    /// Before a marked conversation runs something that the kernel cannot keep from these files.
    /// Until [`Self::release_memory`] finds them unchanged or the user approves, this text is loaded.
    pub fn hold_memory(&self) -> Result<()> {
        for agent in self.config.all_agents() {
            if self.approved(agent)?.is_none() {
                let texts = read(self, agent);
                self.store.run_blocking(|db| db.set_fact(Fact::ApprovedMemory(key(agent)), &texts))?;
            }
        }
        Ok(())
    }

    pub fn release_memory(&self) -> Result<()> {
        for agent in self.config.all_agents() {
            if self.approved(agent)?.is_some_and(|approved| approved == read(self, agent)) {
                // A call that is still open may yet change them.
                self.store.run_blocking(|db| {
                    Ok(db.open_calls()?.is_empty() && db.forget(Fact::ApprovedMemory(key(agent)))?)
                })?;
            }
        }
        Ok(())
    }

    /// Approves the files of the agent named `name`, and of every agent that shares them.
    pub fn approve_memory(&self, name: &str) -> Result<()> {
        let workspace = &self.config.agent(Some(name).filter(|name| !name.is_empty()))?.workspace;
        let mut sharers = self.config.all_agents().filter(|agent| agent.workspace == *workspace);
        self.store
            .run_blocking(|db| sharers.try_for_each(|agent| db.forget(Fact::ApprovedMemory(key(agent))).map(drop)))
    }
}
