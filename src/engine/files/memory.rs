//! The instruction files at the top of a workspace. Only the daemon loads them.

use std::{
    collections::{BTreeMap, HashSet},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{config::agent::Agent, people::viewer::Viewer, policy::paths, trust::said::line_key},
    sys::{safe_fs, text},
};

pub const FILES: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"];
/// Those that are about a person, and not about how Evie works.
pub const PERSONAL: [&str; 2] = ["USER.md", "MEMORY.md"];

/// More is read than is loaded, so that no line waits unjudged until the file is shortened.
const READ_BEYOND_THE_CAP: u64 = 1_000_000;

/// An instruction file at one moment. One that is missing is empty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct InstructionFile {
    /// Its real path, relative to the workspace if it is inside.
    pub path: Option<String>,
    /// How many names it has.
    pub links: Option<u64>,
    pub text: String,
    /// Why it cannot be read.
    #[serde(skip)]
    pub problem: Option<String>,
}

/// By name.
pub type InstructionFiles = BTreeMap<String, InstructionFile>;

pub fn real_paths(agent: &Agent) -> impl Iterator<Item = (&'static str, PathBuf)> {
    FILES.into_iter().filter_map(|name| Some((name, safe_fs::real_path(&agent.workspace.join(name)).ok()?)))
}

/// Whether a write to `real` would change an instruction file of any agent, under whichever name.
pub fn is_memory(viewer: &Viewer, real: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let own = identity(real);
    // Some file systems ignore letter case.
    let is_same = |path: &Path| path.as_os_str().eq_ignore_ascii_case(real) || (own.is_some() && identity(path) == own);
    viewer.all_agents().flat_map(real_paths).any(|(_, path)| is_same(&path))
}

/// A link is followed only to where the agent could read by itself.
pub fn read(viewer: &Viewer, agent: &Agent) -> InstructionFiles {
    let workspace = safe_fs::real_path(&agent.workspace).unwrap_or_default();
    let load = |name: &str, real: &Path| -> Result<String> {
        let may_read = real == workspace.join(name) || paths::of(viewer, agent).may_read(real);
        ensure!(may_read, "it links to {}, outside the sandbox; add that to sandbox.read", real.display());
        let mut bytes = Vec::new();
        let most = viewer.notes.max_memory_bytes as u64 + READ_BEYOND_THE_CAP;
        safe_fs::open(real, OFlags::RDONLY)?.take(most).read_to_end(&mut bytes)?;
        Ok(text::decode_file(&bytes))
    };
    let file = |name: &str| {
        // Links that lead in a circle lead nowhere.
        let real = safe_fs::real_path(&workspace.join(name)).unwrap_or_default();
        let loaded = if real.exists() { load(name, &real) } else { Ok(String::new()) };
        InstructionFile {
            path: Some(real.strip_prefix(&workspace).unwrap_or(&real).to_string_lossy().into()),
            links: Some(real.metadata().map_or(1, |found| found.nlink())),
            problem: loaded.as_ref().err().map(|error| format!("{error:#}")),
            text: loaded.unwrap_or_default(),
        }
    };
    FILES.into_iter().map(|name| (name.into(), file(name))).collect()
}

/// No more than is loaded.
pub fn cut(viewer: &Viewer, name: &str, text: &str) -> String {
    let cap = viewer.notes.max_memory_bytes;
    if text.len() <= cap {
        return text.into();
    }
    let text = &without_padding(text);
    if text.len() <= cap {
        return text.into();
    }
    tracing::warn!("{name} is over notes.max_memory_kb, so only its first {} KB are loaded; shorten it", cap / 1000);
    let (start, _) = text.split_at(text.floor_char_boundary(cap));
    format!("{start}\n[The rest is cut off. Tell the user that this file is too long, and offer to shorten it.]")
}

/// Repeats and blanks are not held, so they must not push the person's lines past the limit.
fn without_padding(text: &str) -> String {
    const MAX_INDENT: usize = 16;
    let mut seen = HashSet::from([""]);
    let lines = text.lines().map(|line| (line, line_key(line))).filter(|(_, key)| seen.insert(key));
    Vec::from_iter(lines.map(|(line, key)| if line.len() > key.len() + MAX_INDENT { key } else { line })).join("\n")
}

/// Makes it a file of its own again, so that a write to a new hard link does not reach it.
pub fn unshare(viewer: &Viewer, agent: &Agent, file: &InstructionFile) -> Result<()> {
    let real = safe_fs::real_path(&agent.workspace)?.join(file.path.as_deref().unwrap_or_default());
    if real.is_file() {
        safe_fs::write(&real, &safe_fs::read(&real, viewer.notes.max_file_bytes)?, None)?;
    }
    Ok(())
}
