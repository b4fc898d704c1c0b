//! Keeps what a marked conversation does to the instruction files out of the system prompt, until it is approved.
//!
//! That is their text, and also where they lead: a link that is planted today may be filled tomorrow.

use std::{
    collections::{BTreeMap, HashSet},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Notes, Workspace,
    memory::{FILES, Texts, read, real_paths},
};
use crate::{
    domain::{
        message::{Action, Button},
        receipt::Approval,
        setup::agent::Agent,
    },
    store::{Db, Fact},
    sys::{hash::sha256, safe_fs, text},
};

/// Where an instruction file was found.
#[derive(Clone, Serialize, Deserialize)]
struct Place {
    /// Its real path, relative to the workspace if it is inside.
    path: String,
    /// How many names the file had.
    links: u64,
    text: String,
}

/// By file name: what was there before. A file is listed only while it may differ.
#[derive(Default)]
struct Held {
    texts: Texts,
    places: BTreeMap<String, Place>,
}

impl Held {
    fn of(db: &Db, agent: &Agent) -> Result<Self> {
        let texts = db.fact(Fact::ApprovedMemory(agent.root_name()))?.unwrap_or_default();
        Ok(Self { texts, places: db.fact(Fact::ApprovedMemoryPlaces(agent.root_name()))?.unwrap_or_default() })
    }

    fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.places.is_empty()
    }

    /// What is loaded in place of the files.
    fn approved(self) -> Texts {
        self.places.into_iter().map(|(name, place)| (name, place.text)).chain(self.texts).collect()
    }
}

fn places(notes: &Notes, agent: &Agent) -> BTreeMap<String, Place> {
    let workspace = safe_fs::real_path(&agent.workspace).unwrap_or_default();
    let real: BTreeMap<_, PathBuf> = real_paths(agent).collect();
    let place = |(name, text): (String, String)| {
        let real = real.get(name.as_str()).cloned().unwrap_or_default();
        let links = real.metadata().map_or(1, |file| file.nlink());
        let path = real.strip_prefix(&workspace).unwrap_or(&real).to_string_lossy().into();
        (name, Place { path, links, text })
    };
    read(notes, agent).into_iter().map(place).collect()
}

/// Changes to an agent's instruction files that wait for approval.
pub struct Pending {
    agent: String,
    /// The files that differ, as they are now.
    changed: BTreeMap<String, Place>,
    /// What is loaded in their place.
    approved: Texts,
}

impl Pending {
    /// With every line that a press would let in or take out.
    fn warning(&self) -> String {
        let files = self.changed.keys().map(String::as_str).collect::<Vec<_>>().join(" and ");
        let mut warning =
            format!("⚠️ {files} changed after outside content came in. I use the old text until you press Keep.");
        for (name, place) in &self.changed {
            if place.path != *name {
                warning += &format!("\n{name} is a link to {}.", text::one_line(&text::visible(&place.path), 200));
            }
            let old = self.approved.get(name).map_or("", String::as_str);
            for (sign, lines, others) in [("−", old, &*place.text), ("+", &*place.text, old)] {
                let others: HashSet<_> = others.lines().collect();
                let differs = |line: &&str| !line.trim().is_empty() && !others.contains(line);
                warning.extend(lines.lines().filter(differs).map(|line| format!("\n{sign} {}", text::visible(line))));
            }
        }
        warning
    }

    /// So that a press approves only what its message was about.
    fn digest(&self) -> String {
        let shown = |(name, place): (&String, &Place)| {
            let link = if place.path == *name { String::new() } else { format!(" -> {}", place.path) };
            (format!("{name}{link}"), place.text.clone())
        };
        sha256(serde_json::json!(self.changed.iter().map(shown).collect::<Texts>()).to_string())
    }

    pub fn approval(&self) -> Approval {
        let action = Action::ApproveMemory { agent: self.agent.clone(), digest: self.digest() };
        Approval { warning: self.warning(), button: Button::new("Keep", action) }
    }
}

impl Notes<'_> {
    /// Of the first agent in this workspace that has any.
    pub(super) fn pending_in(&self, workspace: &str) -> Result<Option<Pending>> {
        let is_here = |agent: &&Agent| Workspace::of(self.config, agent).is_ok_and(|its| its.key == workspace);
        self.config.all_agents().filter(is_here).find_map(|agent| self.pending(agent).transpose()).transpose()
    }

    fn held(&self, agent: &Agent) -> Result<Held> {
        self.store.run_blocking(|db| Held::of(db, agent))
    }

    fn change_held(&self, agent: &Agent, change: impl FnOnce(&Db, &mut Held) -> Result<()>) -> Result<()> {
        self.store.run_blocking(|db| {
            let mut held = Held::of(db, agent)?;
            change(db, &mut held)?;
            db.set_fact(Fact::ApprovedMemory(agent.root_name()), &held.texts)?;
            db.set_fact(Fact::ApprovedMemoryPlaces(agent.root_name()), &held.places)
        })
    }

    fn pending(&self, agent: &Agent) -> Result<Option<Pending>> {
        let held = self.held(agent)?;
        let mut changed = if held.is_empty() { BTreeMap::new() } else { places(self, agent) };
        changed.retain(|name, now| {
            held.texts.get(name).is_some_and(|approved| *approved != now.text)
                || held.places.get(name).is_some_and(|approved| approved.path != now.path)
        });
        Ok((!changed.is_empty()).then(|| Pending { agent: agent.name.clone(), changed, approved: held.approved() }))
    }

    /// What joins the system prompt.
    pub fn memory(&self, agent: &Agent) -> Result<String> {
        self.release_memory()?;
        let mut texts = read(self, agent);
        texts.extend(self.held(agent)?.approved());
        let present =
            FILES.iter().filter_map(|name| texts.get_key_value(*name)).filter(|(_, text)| !text.trim().is_empty());
        Ok(present.map(|(name, text)| format!("\n\n<file name=\"{name}\">\n{}\n</file>", text.trim())).collect())
    }

    /// Before a marked conversation runs something that the kernel cannot keep from these files.
    /// Until [`Self::release_memory`] finds a file unchanged or the user approves, this text of it is loaded.
    pub fn hold_memory(&self) -> Result<()> {
        for agent in self.config.all_agents() {
            let now = places(self, agent);
            self.change_held(agent, |_, held| {
                for (name, now) in now {
                    let place = held.places.get(&name);
                    let approved = held.texts.entry(name.clone()).or_insert_with(|| place.unwrap_or(&now).text.clone());
                    held.places.entry(name).or_insert(Place { text: approved.clone(), ..now });
                }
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
            // An editor that has held them may yet change them, and so may a call that is still open.
            let _lock = self.lock();
            self.change_held(agent, |db, held| {
                if !db.open_calls()?.is_empty() {
                    return Ok(());
                }
                for (name, now) in places(self, agent) {
                    let is_as_before = |before: &Place| {
                        let max_bytes = self.config.notes.max_file_bytes;
                        before.path == now.path
                            && (now.links <= before.links || unshare(agent, &now, max_bytes).is_ok())
                    };
                    if held.places.get(&name).is_some_and(is_as_before) {
                        held.places.remove(&name);
                    }
                    if held.texts.get(&name) == Some(&now.text) {
                        held.texts.remove(&name);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Approves the files of the agent named `name`, and of every agent that shares them. If they
    /// have changed since `digest`, it approves nothing, and returns what waits now.
    pub fn approve_memory(&self, name: &str, digest: &str) -> Result<Option<Pending>> {
        let agent = self.config.agent(name)?;
        let approved = match self.pending(agent)? {
            Some(pending) if pending.digest() == digest => pending.changed,
            other => return Ok(other),
        };
        for sharer in self.config.all_agents().filter(|other| other.workspace == agent.workspace) {
            self.change_held(sharer, |_, held| {
                held.texts.extend(approved.iter().map(|(name, place)| (name.clone(), place.text.clone())));
                held.places.extend(approved.clone());
                Ok(())
            })?;
        }
        self.release_memory().map(|()| None)
    }
}

/// Makes it a file of its own again, so that a write to a new hard link does not reach it.
fn unshare(agent: &Agent, place: &Place, max_bytes: u64) -> Result<()> {
    let real = safe_fs::real_path(&agent.workspace)?.join(&place.path);
    if real.is_file() {
        safe_fs::write(&real, &safe_fs::read(&real, max_bytes)?, None)?;
    }
    Ok(())
}
