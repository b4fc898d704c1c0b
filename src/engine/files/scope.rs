//! What one agent may see of the index.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::workspace::Workspace;
use crate::{
    engine::{
        config::agent::Agent,
        people::viewer::Viewer,
        policy::{Effect, ToolCall, paths},
    },
    sys::{safe_fs::real_path, sandbox::paths::Paths},
};

pub struct Scope<'a> {
    pub viewer: &'a Viewer,
    pub paths: Paths,
    /// The agent's working directory.
    pub base: PathBuf,
    /// The workspace that holds it. Links are resolved from there.
    pub workspace: Workspace,
}

/// The config's patterns for `read` hold for everything that shows a file's text.
fn read_matches(real: &Path, patterns: &[String]) -> bool {
    ToolCall { tool: "read", subject: &real.to_string_lossy(), effect: Effect::None, host: None }.matches(patterns)
}

impl<'a> Scope<'a> {
    /// Looks at the file system, so call it off the async threads.
    pub fn of(viewer: &'a Viewer, agent: &Agent) -> Result<Self> {
        let workspace = Workspace::of(viewer, agent)?;
        Ok(Self { viewer, paths: paths::of(viewer, agent), base: real_path(&agent.workspace)?, workspace })
    }

    /// The folders that it may read and that can hold indexed files.
    pub fn roots(&self) -> Result<Vec<&Path>> {
        let all = Workspace::all(self.viewer)?;
        let overlaps = |root: &&Path| all.iter().any(|it| root.starts_with(&it.root) || it.root.starts_with(root));
        Ok(self.paths.readable_roots().filter(overlaps).collect())
    }

    /// Whether the agent could read this file without asking.
    pub fn includes(&self, real: &Path) -> bool {
        self.paths.may_read(real) && !read_matches(real, &self.viewer.config.security.approve)
    }

    /// The path as the agent would write it.
    pub fn shown(&self, real: &Path) -> String {
        let path =
            real.strip_prefix(&self.base).ok().map(PathBuf::from).or_else(|| self.viewer.through_shared_link(real));
        path.as_deref().unwrap_or(real).to_string_lossy().into()
    }

    /// The path from the top of the vault.
    pub fn in_vault<'p>(&self, real: &'p Path) -> Option<&'p str> {
        real.strip_prefix(&self.workspace.root).ok()?.to_str()
    }
}
