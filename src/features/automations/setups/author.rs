//! What a set-up from a chat may name: the folders that its agent can read, and its own agents.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    engine::{
        config::{
            agent::Agent,
            author::{Author, Proposal},
            check::Check,
            prompt::PromptSource,
            values::WrittenPrompt,
        },
        people::viewer::Viewer,
    },
    sys::safe_fs::{anchored_path, real_path},
};

pub struct FromChat<'a> {
    pub viewer: &'a Viewer,
    /// The agent that wrote it.
    pub agent: &'a Agent,
    pub own_agents: Vec<String>,
}

impl FromChat<'_> {
    /// `text` starts at the agent's workspace.
    pub fn folder_among<'r>(&self, text: &str, roots: impl IntoIterator<Item = &'r PathBuf>) -> Result<PathBuf> {
        let path = self.agent.workspace.join(&*shellexpand::tilde(text));
        let real = real_path(&path)?;
        let mut roots = roots.into_iter().filter_map(|root| anchored_path(root, self.viewer.writable_paths()).ok());
        let inside = roots.find_map(|root| real.strip_prefix(root).ok().map(PathBuf::from));
        ensure!(
            inside.is_some(),
            "{text:?} is outside the sandbox, which only the config file can widen; choose a folder in the notes"
        );
        let is_hidden = inside.iter().flatten().any(|part| part.to_string_lossy().starts_with('.'));
        // A workspace may itself lie in a private folder, as a member's does.
        let mut private = self.viewer.config.private_paths().into_iter().filter_map(|path| real_path(&path).ok());
        let workspace = real_path(&self.agent.workspace)?;
        let is_private =
            private.any(|it| it.starts_with(&real) || (real.starts_with(&it) && !workspace.starts_with(&it)));
        ensure!(
            !is_hidden && !is_private,
            "{text:?} is hidden, or holds files that are private to Evie; choose another folder"
        );
        Ok(real)
    }
}

impl Author for FromChat<'_> {
    fn path(&self, text: &str) -> Result<PathBuf> {
        self.folder_among(text, self.agent.writable_paths().chain(&self.agent.sandbox.read))
    }

    fn check_agent(&self, name: &str) -> Result<()> {
        ensure!(
            self.own_agents.iter().any(|own| own == name),
            "only the config file can choose an agent that this set-up does not add"
        );
        Ok(())
    }

    fn expand(&self, text: &str) -> Result<String> {
        Proposal.expand(text)
    }

    fn prompt(&self, written: &WrittenPrompt, check: &Check, key: &str) -> Result<PromptSource> {
        Proposal.prompt(written, check, key)
    }

    fn script(&self, path: &str, check: &Check, key: &str) -> Result<PathBuf> {
        Proposal.script(path, check, key)
    }

    /// Its secrets are masked when they are filled in.
    fn keep_secret(&self, _: &str) {}

    fn may_raise_trust(&self) -> bool {
        false
    }
}
