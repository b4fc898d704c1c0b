//! The config file and the stored settings, read once into validated types.

pub mod account;
pub mod add_on;
pub mod addition;
pub mod agent;
pub mod author;
pub mod check;
pub mod env;
pub mod feature_settings;
pub mod file;
pub mod file_author;
pub mod http;
pub mod json_schema;
pub mod load;
pub mod models;
pub mod notes;
pub mod pi;
pub mod prompt;
pub mod reader;
pub mod security;
pub mod stored;
pub mod tables;
pub mod telegram;
pub mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use self::{
    check::Finding,
    env::Env,
    http::Http,
    models::NamedModel,
    pi::SessionManagerConfig,
    security::{Budget, Security},
    stored::StoredSettings,
    telegram::Telegram,
};
use crate::{
    engine::{events::event::Pattern, feature::Features, ids::AdditionId, layout, people::profile::Profile},
    sys::proxy::Proxy,
};

/// What `evie init` writes.
pub const DEFAULT_FILE: &str = include_str!("default.toml");

/// The config file over the stored settings, checked. What differs from person to person is in `owner`, and is read through a `Viewer`.
pub struct Config {
    pub file: PathBuf,
    pub env: Env,
    pub proxy: Proxy,
    pub state_dir: PathBuf,
    pub members_dir: PathBuf,
    pub prompt_script_timeout: Duration,
    pub task_retention: Duration,
    pub event_retention: Duration,
    pub telegram: Option<Telegram>,
    pub http: Option<Http>,
    pub pi: SessionManagerConfig,
    pub named_models: BTreeMap<String, NamedModel>,
    pub security: Security,
    pub budget: Budget,
    pub owner: Profile,
    /// Those that it was read for.
    pub features: Features,
    /// Values that pi has no use for, and so never gets.
    pub secrets: Vec<String>,
    /// Every script that it names.
    pub scripts: Vec<PathBuf>,
    /// The files with keys that it names.
    pub key_files: Vec<PathBuf>,
    /// Folders whose content leaves the machine, and in which the owner wants no text from the chat.
    pub published_folders: Vec<PathBuf>,
    /// The topics on which an event sets something off.
    pub heard_topics: Vec<Pattern>,
    pub stored: StoredSettings,
    /// The keys that the Settings pages cannot set, because the file does.
    pub locked: BTreeSet<&'static str>,
    /// What is wrong with stored settings, which are left out for that.
    pub set_aside: Vec<Finding>,
    pub warnings: Vec<String>,
    problems: Vec<String>,
}

impl Config {
    pub fn has_bot(&self) -> bool {
        self.telegram.as_ref().is_some_and(|telegram| telegram.token.is_some())
    }

    /// `[telegram]`, unless it has neither a token nor users, and people can write in the web app instead.
    pub fn needed_bot(&self) -> Option<&Telegram> {
        let has_app = self.http.as_ref().is_some_and(|http| http.is_implied || http.has_fixed_url);
        self.telegram
            .as_ref()
            .filter(|telegram| telegram.token.is_some() || !telegram.allowed_users.is_empty() || !has_app)
    }

    /// Whether the config file has the bot's token, so that the owner comes by Telegram and not by the first link.
    pub fn has_bot_in_file(&self) -> bool {
        self.locked.contains(stored::BOT_TOKEN)
    }

    /// The address at which people open the web app, if it is known.
    pub fn public_url(&self) -> Option<&reqwest::Url> {
        self.http.as_ref()?.public_url.as_ref()
    }

    /// The folder for the files of an addition, or else for those of the config file's skills and uploads.
    pub fn files_of(&self, addition: Option<AdditionId>) -> PathBuf {
        self.state_dir.join(layout::ADDITIONS).join(addition.map_or("config".into(), |id| id.to_string()))
    }

    /// The keys that differ from `old` and are only read at start.
    pub fn needs_restart_from(&self, old: &Self) -> Vec<&'static str> {
        let listen = |config: &Self| config.http.as_ref().map(|http| http.listen);
        let keys = [
            ("notes_dir", self.owner.notes_dir != old.owner.notes_dir),
            ("state_dir", self.state_dir != old.state_dir),
            ("members_dir", self.members_dir != old.members_dir),
            ("http.listen", listen(self) != listen(old)),
            ("pi.max_processes", self.pi.max_processes != old.pi.max_processes),
        ];
        keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }

    /// Files and directories that hold secrets or other people's notes, or decide what Evie does.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let token_file = self.telegram.as_ref().and_then(|telegram| telegram.token_file.clone());
        let members = Some(self.members_dir.clone()).filter(|dir| !dir.starts_with(&self.state_dir));
        [self.file.clone(), self.file.with_file_name(".env"), self.state_dir.clone()]
            .into_iter()
            .chain(members)
            .chain(token_file)
            .chain(self.key_files.clone())
            .chain(self.scripts.clone())
            .collect()
    }
}
