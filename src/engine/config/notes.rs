//! The engine's keys in `[notes]`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;
use wildmatch::WildMatch;

use super::check::Check;
use crate::sys::template;

const INBOX: &str = "inbox.md";
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Where Evie herself writes, and what she keeps.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotesSection {
    /// Where /note writes, in the notes.
    inbox: Option<String>,

    /// The folder of the notes that invited members also reach.
    shared: Option<String>,
    /// The folder of the daily log.
    log_dir: Option<String>,
    /// How long a turn can be undone.
    history_retention: Option<String>,
    /// How long search_history finds a message.
    search_retention: Option<String>,
    /// Larger files are not in the history.
    max_file_mb: Option<u32>,
    /// Files and folders that stay out of the history and the index, such as "Photos/**".
    exclude: Option<Vec<String>>,
    /// How much of each instruction file is loaded.
    max_memory_kb: Option<u32>,
}

/// `[notes]`, checked. A path is relative to a workspace, unless its field says otherwise.
#[derive(Clone)]
pub struct NotesConfig {
    pub inbox: PathBuf,

    /// Relative to the owner's notes.
    pub shared: PathBuf,
    pub log_dir: PathBuf,
    pub history_retention: Duration,
    pub search_retention: Duration,
    pub max_file_bytes: u64,
    pub max_memory_bytes: usize,
    /// Patterns for paths in a workspace.
    exclude: Vec<WildMatch>,
}

impl NotesSection {
    pub fn validate(self, check: &Check, state_dir: &Path) -> NotesConfig {
        NotesConfig {
            inbox: check.parse("inbox", &self.inbox, template::inside).unwrap_or(INBOX.into()),

            shared: check.parse("shared", &self.shared, template::inside).unwrap_or("Shared".into()),
            log_dir: check.path("log_dir", &self.log_dir).unwrap_or(state_dir.join("log")),
            history_retention: check.duration("history_retention", &self.history_retention).unwrap_or(90 * DAY),
            search_retention: check.duration("search_retention", &self.search_retention).unwrap_or(365 * DAY),
            max_file_bytes: u64::from(self.max_file_mb.unwrap_or(10)) * 1_000_000,
            max_memory_bytes: self.max_memory_kb.unwrap_or(32) as usize * 1000,
            exclude: check.list("exclude", &self.exclude, exclusion).unwrap_or_default(),
        }
    }
}

impl NotesConfig {
    /// With the owner's limits, and without the layout of the owner's notes.
    pub fn for_member(&self, log_dir: PathBuf) -> Self {
        Self { inbox: INBOX.into(), log_dir, exclude: Vec::new(), ..self.clone() }
    }

    pub fn excludes_nothing(&self) -> bool {
        self.exclude.is_empty()
    }

    /// Whether `notes.exclude` covers this path in a workspace.
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(&format!("/{}/", path.to_string_lossy().nfc())))
    }
}

/// A pattern covers what it names, and all below that. It is matched against a path with a slash at each end.
fn exclusion(pattern: &str) -> Result<WildMatch> {
    let path: String = template::inside(pattern.trim_start_matches('/'))?.to_string_lossy().nfc().collect();
    let pattern = format!("/{}/*", path.trim_end_matches("/**"));
    // A leading `**/` may also stand for no folder at all.
    let pattern = match pattern.strip_prefix("/**/") {
        Some(rest) => format!("*/{rest}"),
        None => pattern.replace("/**/*", "/*"),
    };
    Ok(WildMatch::new(&pattern))
}
