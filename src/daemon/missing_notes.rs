//! While the notes are gone or cannot be written: tells the owner, looks for them, and then saves what was noted meanwhile.

use std::time::Duration;

use anyhow::Result;

use crate::{
    engine::{
        files::handle::{Notes, NotesHandle},
        people::{self, registry::Registry},
        store::Store,
    },
    sys::text,
};

const PAUSE: Duration = Duration::from_secs(2);
const BACK: &str = "I can write the notes again. Anything that you noted meanwhile is in them now.";

fn find_problem(notes: Notes) -> Option<String> {
    if let Err(gone) = notes.check_all_present() {
        return Some(format!("{gone:#}"));
    }
    let cause = text::one_line(&format!("{:#}", notes.save_kept().err()?), 300);
    Some(format!(
        "I keep what you have noted until I can save it: {}. I try again by myself. If the disk is full, make room.",
        cause.trim_end_matches('.')
    ))
}

pub async fn watch(registry: Registry, store: Store, notes: NotesHandle) -> Result<()> {
    let mut told = None;
    loop {
        let problem = notes.run(|notes| Ok(find_problem(notes))).await?;
        if problem != told {
            let text = problem.clone().unwrap_or(BACK.into());
            tracing::warn!("{text}");
            let viewer = registry.owner();
            store.run_retrying(move |db| people::tell_owner(db, &viewer.config, &text)).await?;
            told = problem;
        }
        if told.is_some() { tokio::time::sleep(PAUSE).await } else { notes.found_missing().await }
    }
}
