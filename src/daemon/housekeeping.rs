//! Prunes what is old.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use crate::{
    backends::acp,
    engine::{
        files::handle::{Notes, NotesHandle},
        layout,
        policy::home,
    },
    sys::disk::{self, changed_before, entries},
};

const HOUR: Duration = Duration::from_secs(3600);
/// Long enough to stay out of the way of a start.
const SETTLE: Duration = Duration::from_secs(2);

pub async fn run(notes: NotesHandle) -> Result<()> {
    tokio::time::sleep(SETTLE).await;
    loop {
        if let Err(error) = notes.run(prune).await {
            tracing::warn!("pruning failed, and is tried again later: {error:#}");
        }
        let owner = notes.viewer();
        let retentions = [
            owner.config.task_retention,
            owner.config.event_retention,
            owner.notes.history_retention,
            owner.notes.search_retention,
        ];
        tokio::time::sleep(retentions.into_iter().fold(6 * HOUR, Duration::min)).await;
    }
}

fn prune(notes: Notes) -> Result<()> {
    let viewer = notes.viewer;
    let state = &notes.viewer.config.state_dir;
    notes.record_authors()?;
    let (sessions, unsent, settled) = notes.store.run_blocking(|db| {
        db.prune_inbox()?;
        db.prune_addresses()?;
        db.prune_known_lines(viewer.notes.history_retention)?;
        db.prune_received(viewer.config.task_retention)?;
        db.prune_windows()?;
        db.prune_turns(viewer.config.task_retention)?;
        db.prune_messages(viewer.config.task_retention, viewer.notes.history_retention)?;
        db.prune_transcript(viewer.notes.search_retention)?;
        Ok((db.sessions()?, db.unsent_files()?, db.settled))
    })?;
    let older = |dir: &Path, age: Duration| changed_before(dir, (settled - age).into());
    let is_ended = |path: &PathBuf| {
        let is_session = path.extension().is_some_and(|end| end == "jsonl" || end == acp::SESSION_ENDING);
        is_session && !sessions.iter().any(|name| path.with_extension("jsonl").ends_with(name))
    };
    let ended = older(&state.join(layout::SESSIONS), viewer.notes.search_retention).filter(is_ended);
    let sent = older(&state.join(layout::OUTBOX), HOUR).filter(|path| !unsent.iter().any(|copy| path.ends_with(copy)));
    let cached = older(&state.join(layout::CACHE), 7 * 24 * HOUR).filter(|path| path.is_file());
    disk::remove_files(ended.chain(sent).chain(cached));
    for home in entries(&state.join(layout::HOMES)) {
        older(&home, 24 * HOUR).filter(|path| path.ends_with("tmp")).for_each(|tmp| home::remove(&tmp));
    }
    let of_features = Vec::from_iter(viewer.hooks().map(|hooks| hooks.prune(notes)));
    let old = notes.store.run_blocking(|db| db.prune_receipts(viewer.notes.history_retention))?;
    notes.prune_history(&old)?;
    of_features.into_iter().collect()
}
