//! `[notes]`, `[budget]` and `[http]`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;

use super::reader::Section;
use crate::template;

pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct NoteKeeping {
    /// Relative to the notes, as `attachments` is.
    pub inbox: PathBuf,
    pub attachments: PathBuf,
    pub log_dir: PathBuf,
    pub history_retention: Duration,
    pub search_retention: Duration,
    pub max_file_bytes: u64,
    pub max_memory_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub daily_cost: Option<f64>,
    pub daily_tokens: Option<u32>,
}

pub struct Http {
    pub listen: SocketAddr,
    /// Without one, the API's token is the one in the state directory.
    pub token: Option<String>,
}

impl NoteKeeping {
    pub(super) fn read(mut section: Section, state_dir: &Path) -> Self {
        Self {
            inbox: section.parsed("inbox", template::inside).unwrap_or("inbox.md".into()),
            attachments: section.parsed("attachments", template::inside).unwrap_or("attachments".into()),
            log_dir: section.path("log_dir").unwrap_or(state_dir.join("log")),
            history_retention: section.duration("history_retention").unwrap_or(90 * DAY),
            search_retention: section.duration("search_retention").unwrap_or(365 * DAY),
            max_file_bytes: u64::from(section.positive("max_file_mb").unwrap_or(10)) * 1_000_000,
            max_memory_bytes: section.positive("max_memory_kb").unwrap_or(32) as usize * 1000,
        }
    }
}

impl Budget {
    pub(super) fn read(mut section: Section) -> Self {
        let dollars = |text: &str| {
            let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| *amount > 0.0);
            amount.with_context(|| format!("{text:?} must be an amount of US dollars, such as 0.50"))
        };
        Self { daily_cost: section.parsed("daily_cost", dollars), daily_tokens: section.positive("daily_tokens") }
    }
}

impl Http {
    pub(super) fn read(mut section: Section) -> Option<Self> {
        section.require("listen", "write listen = \"127.0.0.1:7463\"");
        let token = section.secret("token");
        let address = |text: &str| {
            let address = text.replace("localhost:", "127.0.0.1:").parse().ok();
            address.with_context(|| format!("{text:?} must be an IP address and a port, such as \"127.0.0.1:7463\""))
        };
        Some(Self { listen: section.parsed("listen", address)?, token })
    }
}
