//! Where a viewer's folders are, and what their scripts and programs run with.

use std::path::{Path, PathBuf};

use super::{
    profile::{MEMBER_AGENT, SHARED_AGENT},
    viewer::Viewer,
};
use crate::{
    engine::log::conversation::Conversation,
    prompt_script::{self, PromptContext, Trigger},
    sys::{process, safe_fs},
};

impl Viewer {
    /// Where the shared folder belongs, whether or not it is there.
    pub fn shared_path(&self) -> Option<PathBuf> {
        Some(safe_fs::real_path(&self.owners().notes_dir).ok()?.join(&self.owners().notes.shared))
    }

    /// A link in its place could lead members anywhere in the owner's notes.
    pub fn shared_dir(&self) -> Option<PathBuf> {
        let path = self.shared_path()?;
        (path.is_dir() && safe_fs::real_path(&path).ok()? == path).then_some(path)
    }

    /// The name of the link to the shared folder, at the top of a member's notes.
    pub fn shared_link(&self) -> &Path {
        self.notes.shared.file_name().unwrap_or_default().as_ref()
    }

    /// A file of the shared folder as a member's own chat knows it.
    pub fn through_shared_link(&self, real: &Path) -> Option<PathBuf> {
        let shared = self.membership.as_ref().filter(|membership| !membership.is_in_group)?.shared.as_ref()?;
        Some(self.shared_link().join(real.strip_prefix(shared).ok()?))
    }

    /// The real path of anybody's workspace. It is for keeping the journal straight, and gives no right to look there.
    pub fn workspace_root(&self, key: &str) -> Option<PathBuf> {
        let folder = match (self.agent(key).or(self.owners().agent(key)), key.strip_prefix(MEMBER_AGENT)) {
            (Ok(agent), _) => agent.workspace.clone(),
            _ if key == SHARED_AGENT => self.shared_dir()?,
            (_, folder) => self.config.members_dir.join(folder?),
        };
        safe_fs::real_path(&folder).ok()
    }

    /// Whether the changes in this workspace may be shown and undone.
    pub fn sees_workspace(&self, key: &str) -> bool {
        match self.membership {
            Some(_) => self.agent(key).is_ok(),
            None => !key.starts_with(MEMBER_AGENT),
        }
    }

    /// What a script runs with. `TZ` is set so that its clock agrees with the schedules', and `EVIE_BIN` and
    /// `EVIE_CONFIG` so that it can run `evie agenda` and the like.
    pub fn prompt_context(&self, trigger: Trigger, target: Option<&Conversation>) -> PromptContext {
        let program = process::own_program();
        let own = [
            ("TZ", self.zone.name().into()),
            ("EVIE_BIN", program.to_string_lossy()),
            ("EVIE_CONFIG", self.config.file.to_string_lossy()),
        ];
        PromptContext {
            trigger,
            chat_id: prompt_script::chat_id(target),
            notes_dir: self.notes_dir.clone(),
            timeout: self.config.prompt_script_timeout,
            env: self.config.env.file_values().chain(own.map(|(name, value)| (name.into(), value.into()))).collect(),
        }
    }

    /// The environment of pi and of an unconfined shell: all but Evie's own secrets.
    pub fn agent_env(&self) -> impl Iterator<Item = (String, String)> {
        let is_secret = |value: &str| {
            self.config.secrets.iter().any(|secret| value == secret || (secret.len() >= 8 && value.contains(secret)))
        };
        let shared =
            self.config.env.all().filter(move |(name, value)| name != "TELEGRAM_BOT_TOKEN" && !is_secret(value));
        shared.chain([("TZ".into(), self.zone.name().into())])
    }
}
