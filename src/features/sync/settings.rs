//! `[sync]`.

use std::time::Duration;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::config::{Config, check::Check, feature_settings::FeatureSettings, stored::PageKey},
    features::git::{ADDRESSES, Remote, USUAL_INTERVAL, as_url, branch, locate, token},
};

#[derive(Clone, Default)]
pub struct SyncSettings {
    pub sync: Option<NotesSync>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    sync: Option<SyncSection>,
}

impl FeatureSettings for SyncSettings {
    type Written = Written;

    const PAGE_KEYS: &[PageKey] = &[
        PageKey { allows: is_no_path, ..PageKey::new("sync.remote", &["sync.token", "sync.ssh_key_file"]) },
        PageKey::new("sync.token", &["sync.remote"]),
        PageKey::new("sync.branch", &[]),
    ];

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let sync = written.sync.and_then(|section| section.validate(&check.inner("sync")));
        if let Some(sync) = &sync {
            sync.remote.protect_key(config);
            if !sync.chat_text {
                config.published_folders.push(config.owner.notes_dir.clone());
            }
        }
        Self { sync }
    }

    fn verify(&self, check: &Check, config: &Config) {
        if let Some(sync) = &self.sync {
            sync.remote.verify(check, config);
        }
    }
}

/// A repository on this machine could have hooks.
fn is_no_path(remote: &str) -> Result<()> {
    let url = as_url(remote.trim().trim_start_matches("file://")).ok().flatten();
    url.map(drop)
        .context("write it as git@HOST:ME/NAME.git or https://HOST/ME/NAME.git; only the config file can name a path")
}

/// Keeps the notes in step with a git remote.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SyncSection {
    /// An ssh or https address, or a path.
    remote: Option<String>,
    /// Without it, the remote's default branch.
    branch: Option<String>,
    /// A private key with no passphrase. Without it, Evie makes her own.
    ssh_key_file: Option<String>,
    /// An access token, for https.
    token: Option<String>,
    /// How often to pull.
    every: Option<String>,
    /// Commit messages quote what the owner asked for, and a daily log and failed messages are pushed too.
    chat_text: Option<bool>,
    /// The paths of files that are pushed although they hold a key or a password, such as ".env".
    secret_files: Option<Vec<String>>,
}

#[derive(Clone)]
pub struct NotesSync {
    pub remote: Remote,
    pub every: Duration,
    pub chat_text: bool,
    pub secret_files: Vec<String>,
}

impl SyncSection {
    pub fn validate(self, check: &Check) -> Option<NotesSync> {
        check.require("remote", &self.remote, ADDRESSES);
        let (token, key_file) = (token(check, &self.token), check.path("ssh_key_file", &self.ssh_key_file));
        let branch = branch(check, &self.branch);
        let every = check.duration("every", &self.every).unwrap_or(USUAL_INTERVAL);
        let (url, transport) =
            check.parse("remote", &self.remote, |it| locate(check, it, token.as_deref(), key_file))?;
        Some(NotesSync {
            remote: Remote { url, transport, branch },
            every,
            chat_text: self.chat_text == Some(true),
            secret_files: self.secret_files.unwrap_or_default(),
        })
    }
}
