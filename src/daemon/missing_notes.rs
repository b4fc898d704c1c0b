//! While the notes are gone: tells the owner, looks for them, and then saves what was noted meanwhile.

use std::time::Duration;

use anyhow::Result;

use crate::{config::ConfigHandle, guard::people, notes::NotesHandle, store::Store};

const PAUSE: Duration = Duration::from_secs(2);
const BACK: &str = "The notes are back. Anything that you noted meanwhile is in them now.";

pub async fn watch(config: ConfigHandle, store: Store, notes: NotesHandle) -> Result<()> {
    let mut told = None;
    loop {
        let checked = notes.run(|notes| notes.check_all_present().and_then(|()| notes.save_kept())).await;
        let problem = checked.err().map(|error| format!("{error:#}"));
        if problem != told {
            let text = problem.clone().unwrap_or(BACK.into());
            tracing::warn!("{text}");
            let config = config.get();
            store.run_retrying(move |db| people::tell_owner(db, &config, &text)).await?;
            told = problem;
        }
        if told.is_some() { tokio::time::sleep(PAUSE).await } else { notes.found_missing().await }
    }
}
