//! One Markdown file a day that says, in plain words, what Evie did.

use std::path::PathBuf;

use anyhow::Result;
use chrono::Utc;

use super::Notes;
use crate::{config::Config, redact, safe_fs, text, timing};

const MAX_BYTES: u64 = 50_000_000;

fn today(config: &Config) -> Result<PathBuf> {
    let dir = safe_fs::anchored_path(&config.notes.log_dir, config.writable_paths())?;
    Ok(dir.join(format!("{}.md", timing::day(Utc::now(), config.zone))))
}

pub fn write(notes: &Notes, entry: &str) -> Result<()> {
    let time = Utc::now().with_timezone(&notes.config.zone).format("%H:%M:%S");
    let file = today(notes.config)?;
    let line = format!("- {time} {}\n", text::one_line(&redact::text(entry), 2000));
    notes.change_unseen(&file, || Ok(safe_fs::append(&file, &line)?))
}

pub fn read_today(config: &Config) -> Result<String> {
    match safe_fs::read(&today(config)?, MAX_BYTES) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).into()),
    }
}
