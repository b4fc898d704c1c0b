//! Follows the notes: indexes what changes.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    indexing::{index_documents, refresh_index},
    watched::Unchanged,
};
use crate::{
    engine::{
        files::{
            handle::{Notes, NotesHandle, Workspaces},
            workspace::Workspace,
        },
        people::{registry::Registry, viewer::Viewer},
        store::{Queue, Store},
    },
    sys::{blocking, memory, safe_fs, timing::Time},
};

/// An editor saves in several steps, and a sync writes many files.
const SETTLE: Duration = Duration::from_millis(500);
/// A network share does not report what other machines change, and a timer stands still while the machine sleeps.
const RESCAN: Duration = Duration::from_secs(600);
/// While the notes cannot be watched or indexed.
const RETRY: Duration = Duration::from_secs(5);

/// Follows each member's notes. It begins again when the members or the config have changed.
pub async fn follow_members(registry: Registry, store: Store, workspaces: Workspaces) -> Result<()> {
    let mut changed = store.watch(Queue::ALL);
    let mut followed: Vec<Viewer> = Vec::new();
    let mut followers = JoinSet::new();
    loop {
        let owners = registry.owner();
        let mut wanted = store.run_retrying(move |db| Viewer::household(db, &owners)).await?;
        wanted.retain(Viewer::is_member);
        if wanted.len() != followed.len() || wanted.iter().zip(&followed).any(|(new, old)| !new.is_same_as(old)) {
            followers.shutdown().await;
            wanted.iter().for_each(|member| _ = followers.spawn(follow(store.clone(), workspaces.of(member))));
            followed = wanted;
        }
        // The shared folder can come and go.
        let is_needed = !followed.is_empty();
        tokio::select! {
            woken = changed.changed() => woken?,
            () = tokio::time::sleep(RESCAN), if is_needed => {}
            Some(ended) = followers.join_next() => return ended?,
        }
    }
}

pub async fn follow(store: Store, notes: NotesHandle) -> Result<()> {
    let indexed = Notify::new();
    // Beside the rest, so that a slow document makes no checkbox late.
    let read_documents = async {
        loop {
            indexed.notified().await;
            if let Err(error) = index_documents(&notes, &CancellationToken::new()).await {
                tracing::warn!("cannot index the documents: {error:#}");
            }
            memory::release_freed();
        }
    };
    tokio::select! {
        never = read_documents => never,
        ended = keep_indexed(&store, &notes, &indexed) => ended,
    }
}

async fn keep_indexed(store: &Store, notes: &NotesHandle, indexed: &Notify) -> Result<()> {
    let changed = Arc::new(Notify::new());
    let unchanged = Arc::new(Unchanged::default());
    let mut circumstances = store.watch(Queue::ALL);
    let mut watch = None;
    let mut last_problem = None;
    tokio::time::sleep(SETTLE).await;
    loop {
        let is_present = notes.run(|notes| notes.check_all_present()).await.is_ok();
        let report = {
            let (changed, unchanged) = (changed.clone(), unchanged.clone());
            move || {
                unchanged.withdraw();
                changed.notify_one();
            }
        };
        let (viewer, old) = (notes.viewer(), watch.take());
        let watched = blocking::run(move || Watch::renew(old, &viewer, report)).await?;
        let roots = watched.as_ref().ok().map(Watch::paths);
        let unchanged = unchanged.clone();
        let pass = move |notes: Notes| {
            // The owner's are saved by whoever tells them that their notes are back.
            let saved = if is_present && notes.viewer.is_member() {
                notes.link_shared_folder().and(notes.save_kept())
            } else {
                Ok(())
            };
            unchanged.begin();
            let refreshed = refresh_index(notes, None)?;
            // Without it, a search is only slower.
            let _ = roots.map(|roots| unchanged.declare(notes.viewer, &roots, &refreshed));
            saved.and(tell_features(notes))
        };
        let next = notes.run(pass).await;
        indexed.notify_one();

        // That the notes are gone is reported elsewhere.
        let problem = match (&next, &watched) {
            (Err(error), _) => Some(format!("{error:#}")),
            (_, Err(error)) if is_present => Some(format!("{error:#}")),
            _ => None,
        };
        if problem != last_problem
            && let Some(problem) = &problem
        {
            tracing::warn!("cannot follow the notes, so I look at them every few seconds: {problem}");
        }
        let pause = if problem.is_some() || !is_present { RETRY } else { RESCAN };
        last_problem = problem;
        watch = watched.ok();
        tokio::select! {
            () = changed.notified() => tokio::time::sleep(SETTLE).await,
            woken = circumstances.changed() => woken?,
            () = store.clock().sleep_until(next.unwrap_or_default()) => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

struct Watch {
    /// With their inodes, since a folder that is replaced must be watched anew.
    roots: Vec<(PathBuf, u64)>,
    _watcher: RecommendedWatcher,
}

impl Watch {
    fn paths(&self) -> Vec<PathBuf> {
        self.roots.iter().map(|(root, _)| root.clone()).collect()
    }

    fn renew(old: Option<Self>, viewer: &Viewer, report: impl Fn() + Send + 'static) -> Result<Self> {
        let with_inode = |workspace: Workspace| Ok((workspace.root.clone(), workspace.root.metadata()?.ino()));
        let roots = Workspace::all(viewer)?.into_iter().map(with_inode).collect::<Result<Vec<_>>>()?;
        if let Some(old) = old.filter(|old| old.roots == roots) {
            return Ok(old);
        }
        let state = safe_fs::real_path(&viewer.config.state_dir)?;
        let tops: Vec<_> = roots.iter().map(|(root, _)| root.clone()).collect();
        let matters = move |path: &PathBuf| {
            let is_visible = |inside: &Path| !inside.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
            let holds_it = |top: &PathBuf| {
                path.strip_prefix(top).is_ok_and(is_visible) && (top.starts_with(&state) || !path.starts_with(&state))
            };
            tops.iter().any(holds_it)
        };
        let on_event = move |event: notify::Result<notify::Event>| {
            if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(&matters)) {
                report();
            }
        };
        // Reading a file must not count as a change.
        let settings = notify::Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(on_event, settings)?;
        roots.iter().try_for_each(|(root, _)| watcher.watch(root, RecursiveMode::Recursive))?;
        Ok(Self { roots, _watcher: watcher })
    }
}

/// Returns when the first of them wants to look again.
fn tell_features(notes: Notes) -> Result<Option<Time>> {
    let mut times = Vec::new();
    for hooks in notes.viewer.hooks() {
        times.extend(hooks.after_indexing(notes)?);
    }
    Ok(times.into_iter().min())
}
