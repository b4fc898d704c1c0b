//! Which directories have a history.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    engine::{
        config::{
            Config,
            agent::{Agent, Mode},
        },
        people::viewer::Viewer,
    },
    sys::safe_fs::real_path,
};

/// A directory with a history: the notes, or an agent's workspace outside them.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The name of the first agent that works in it, so that moving the folder keeps its history.
    pub key: String,
    pub root: PathBuf,
}

impl Workspace {
    pub fn of(viewer: &Viewer, agent: &Agent) -> Result<Self> {
        let sharer = viewer.all_agents().find(|other| agent.workspace.starts_with(&other.workspace)).unwrap_or(agent);
        Ok(Self { key: sharer.name.clone(), root: real_path(&sharer.workspace)? })
    }

    pub fn all(viewer: &Viewer) -> Result<Vec<Self>> {
        let mut all = viewer.all_agents().map(|agent| Self::of(viewer, agent)).collect::<Result<Vec<_>>>()?;
        let mut seen = BTreeSet::new();
        all.retain(|workspace| seen.insert(workspace.key.clone()));
        Ok(all)
    }

    /// The agent's own, and every other that its sandbox lets it write in.
    pub fn writable_by(viewer: &Viewer, agent: &Agent) -> Result<Vec<Self>> {
        let roots = agent.writable_paths().map(|path| real_path(path)).collect::<Result<Vec<_>, _>>()?;
        let own = Self::of(viewer, agent)?.root;
        let mut all = Self::all(viewer)?;
        all.retain(|it| {
            it.root == own
                || agent.mode == Mode::Bypass
                || roots.iter().any(|root| root.starts_with(&it.root) || it.root.starts_with(root))
        });
        Ok(all)
    }

    /// The workspace that `real` is in, and its path there. The state has no history, wherever it is.
    pub fn holding<'a>(viewer: &Viewer, real: &'a Path) -> Result<Option<(Self, &'a Path)>> {
        Ok(Self::all(viewer)?
            .into_iter()
            .find_map(|workspace| workspace.path_of(&viewer.config, real).map(|path| (workspace, path))))
    }

    /// `None` if `real` is not in it.
    pub fn path_of<'a>(&self, config: &Config, real: &'a Path) -> Option<&'a Path> {
        let path = real.strip_prefix(&self.root).ok()?;
        let state = real_path(&config.state_dir).ok()?;
        (!real.starts_with(&state) || self.root.starts_with(&state)).then_some(path)
    }

    /// Whether it is the clone of a `[[repo]]`, and not somebody's notes.
    pub fn is_clone(&self, viewer: &Viewer) -> bool {
        viewer.agent(&self.key).is_ok_and(|agent| agent.repo.is_some())
    }

    pub fn by_key(viewer: &Viewer, key: &str) -> Result<Self> {
        Self::of(viewer, viewer.agent(key)?)
    }
}
