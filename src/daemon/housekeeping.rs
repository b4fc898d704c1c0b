//! Prunes what is old, and hands memory back when Evie falls idle.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use tokio::sync::watch;

use crate::{
    backends::acp,
    engine::{
        files::handle::{Notes, NotesHandle},
        layout,
        live::Turns,
        people::registry::Registry,
        policy::home,
        store::{Queue, Store},
    },
    features::automations::{settings::Automations, sources::source::SourceKind},
    sys::memory,
};

const HOUR: Duration = Duration::from_secs(3600);
/// Long enough to stay out of the way of a start, and of the next message in an exchange.
const SETTLE: Duration = Duration::from_secs(2);

pub async fn run(registry: Registry, store: Store, notes: NotesHandle, turns: Turns) -> Result<()> {
    let mut turns = turns.watch();
    // A command such as /find and a page of the web app are no turns, and free memory too.
    let mut others = [Queue::Messages, Queue::Visits].map(|queue| store.watch(queue));
    let mut next_prune = tokio::time::Instant::now();
    loop {
        while tokio::time::timeout(SETTLE, any_change(&mut turns, &mut others)).await.is_ok()
            && next_prune.elapsed() < HOUR
        {}
        if next_prune <= tokio::time::Instant::now() {
            if let Err(error) = notes.run(prune).await {
                tracing::warn!("pruning failed, and is tried again later: {error:#}");
            }
            let viewer = registry.owner();
            let shortest = viewer
                .config
                .task_retention
                .min(viewer.config.event_retention)
                .min(viewer.notes.history_retention)
                .min(viewer.notes.search_retention);
            next_prune = tokio::time::Instant::now() + shortest.min(6 * HOUR);
        }
        if turns.borrow().is_empty() {
            let _ = store.run(|db| db.release_memory()).await;
            memory::release_freed();
        }
        let _ = tokio::time::timeout_at(next_prune, any_change(&mut turns, &mut others)).await;
    }
}

async fn any_change<T>(turns: &mut watch::Receiver<T>, [messages, visits]: &mut [watch::Receiver<()>; 2]) {
    tokio::select! {
        _ = turns.changed() => {}
        _ = messages.changed() => {}
        _ = visits.changed() => {}
    }
}

fn prune(notes: Notes) -> Result<()> {
    let viewer = notes.viewer;
    let state = &notes.viewer.config.state_dir;
    notes.record_authors()?;
    let (sessions, unsent, settled) = notes.store.run_blocking(|db| {
        db.prune_inbox()?;
        db.prune_grants()?;
        db.prune_logins()?;
        db.prune_addresses()?;
        db.prune_known_lines(viewer.notes.history_retention)?;
        db.prune_received(viewer.config.task_retention)?;
        db.prune_events(viewer.config.event_retention)?;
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
    ended
        .chain(sent)
        .chain(older(&state.join(layout::CACHE), 7 * 24 * HOUR).filter(|path| path.is_file()))
        .try_for_each(fs::remove_file)?;
    for home in entries(&state.join(layout::HOMES)) {
        older(&home, 24 * HOUR).filter(|path| path.ends_with("tmp")).for_each(|tmp| home::remove(&tmp));
    }
    // An event's picture goes with its event. An FTP upload is a file of its own, and often the only copy.
    for source in &viewer.settings::<Automations>().sources {
        let age = match &source.kind {
            SourceKind::Ftp(ftp) => ftp.keep,
            _ => Some(viewer.config.event_retention),
        };
        age.into_iter().flat_map(|age| older(&source.uploads(&viewer.config), age)).try_for_each(fs::remove_file)?;
    }
    notes.prune_jobs()?;
    let old = notes.store.run_blocking(|db| db.prune_receipts(viewer.notes.history_retention))?;
    notes.prune_history(&old)
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn changed_before(dir: &Path, time: SystemTime) -> impl Iterator<Item = PathBuf> + use<> {
    entries(dir).filter(move |path| {
        path.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|changed| changed <= time)
    })
}
