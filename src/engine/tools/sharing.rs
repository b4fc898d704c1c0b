//! The border of the shared folder: whose words a call would put there, and which paths a member can name.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::tool::{Intent, ToolContext};
use crate::{
    engine::{
        people::names,
        policy::{Effect, paths},
        trust::provenance::Provenance,
    },
    sys::{safe_fs, words::fold},
};

/// The shared folder's real path, if anybody else reads it and this turn knows more than they do.
pub async fn border(context: &ToolContext) -> Result<Option<PathBuf>> {
    let viewer = context.viewer.clone();
    context.store.run(move |db| names::border(db, &viewer)).await
}

/// Whether a command says that it is about the shared folder.
pub async fn is_named_in(context: &ToolContext, command: &str) -> Result<bool> {
    let is_named = fold(command).contains(&fold(&context.viewer.shared_link().to_string_lossy()));
    Ok(is_named && border(context).await?.is_some())
}

/// Even an error would tell a member whether a file exists, so a path that leads out is refused by its spelling.
pub fn check_reach(context: &ToolContext, path: impl AsRef<Path>) -> Result<()> {
    let (path, viewer) = (path.as_ref(), context.viewer.clone());
    if !viewer.is_member() {
        return Ok(());
    }
    let is_below =
        |root: &PathBuf| path.starts_with(root) || safe_fs::real_path(root).is_ok_and(|it| path.starts_with(it));
    let is_theirs = || {
        let skills = paths::skills_and_uploads(&context.viewer, &context.agent);
        context.agent.writable_paths().chain(&skills).any(is_below)
    };
    let is_temporary = path.iter().any(|part| part == "$TMPDIR");
    let leads_out = is_temporary
        || path.components().any(|part| part == Component::ParentDir)
        || (path.is_absolute() && path != Path::new("/") && !is_theirs());
    ensure!(
        !leads_out,
        "Blocked. A member reaches only their own notes and the shared folder; in a group, only that folder."
    );
    Ok(())
}

impl Intent {
    /// For a write that turns `old` into `new`. Without this, all that goes to the shared folder counts as composed.
    pub async fn changing(self, context: &ToolContext, old: String, new: String) -> Result<Self> {
        let Effect::Write { shared: Some(_), .. } = self.effect else { return Ok(self) };
        let new_name = self.file.as_deref().zip(border(context).await?).map(|(real, shared)| new_part(real, &shared));
        let turn = context.task.root();
        let said = context.store.run(move |db| db.just_said(turn)).await?;
        let is_own = said.provenance_of_change(&old, &new) == Provenance::Own
            && said.provenance(&new_name.unwrap_or_default()) == Provenance::Own;
        Ok(self.sharing(Some(if is_own { Provenance::Own } else { Provenance::Composed })))
    }

    pub fn sharing(mut self, provenance: Option<Provenance>) -> Self {
        if let Effect::Write { shared, .. } = &mut self.effect {
            *shared = provenance;
        }
        self
    }
}

/// The words of a path in the shared folder that are not there yet.
pub fn new_part(real: &Path, shared: &Path) -> String {
    let there = real.ancestors().find(|above| above.exists() || *above == shared).unwrap_or(shared);
    let new = real.strip_prefix(there).unwrap_or(real).to_string_lossy();
    new.strip_suffix(".md").unwrap_or(&new).into()
}
