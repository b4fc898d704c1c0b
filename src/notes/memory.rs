//! The instruction files at the top of a workspace. Only the daemon loads them.

use std::{
    collections::BTreeMap,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rustix::fs::OFlags;

use super::Notes;
use crate::{
    config::Config,
    domain::setup::agent::Agent,
    guard::Paths,
    sys::{safe_fs, text},
};

pub(super) const FILES: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"];

/// By file name. A file that is missing is empty.
pub(super) type Texts = BTreeMap<String, String>;

pub(super) fn real_paths(agent: &Agent) -> impl Iterator<Item = (&'static str, PathBuf)> {
    FILES.into_iter().filter_map(|name| Some((name, safe_fs::real_path(&agent.workspace.join(name)).ok()?)))
}

/// Whether a write to `real` would change an instruction file of any agent, under whichever name.
pub fn is_memory(config: &Config, real: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let own = identity(real);
    // Some file systems ignore letter case.
    let is_same = |path: &Path| path.as_os_str().eq_ignore_ascii_case(real) || (own.is_some() && identity(path) == own);
    config.all_agents().flat_map(real_paths).any(|(_, path)| is_same(&path))
}

/// A link is followed only to where the agent could read by itself.
pub(super) fn read(notes: &Notes, agent: &Agent) -> Texts {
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
        let mut text = text::decode_file(&bytes);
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
