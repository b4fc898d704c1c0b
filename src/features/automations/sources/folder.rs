//! Watches a folder. What is in it the first time ever is only remembered.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use rustix::fs::OFlags;
use serde_json::json;
use tokio::sync::Notify;

use super::{
    Publisher,
    folder_store::{Stamp, Stamps, folder_files, set_folder_file},
    seen_by_source,
};
use crate::{
    engine::{events::event::NewEvent, files::workspace::Workspace, store::Db},
    sys::{blocking, media, safe_fs, template::MAX_INSERT_CHARS, text},
};

const MAX_FILES: usize = 100_000;
const UNFINISHED: [&str; 5] = [".part", ".partial", ".tmp", ".crdownload", "~"];
/// Files are read and stored this many at a time, so that a large drop is never all in memory.
const BATCH: usize = 200;
/// Beyond the time to settle, a change is reported within this.
const JUST_NOW: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Folder {
    root: PathBuf,
    inode: u64,
    /// Its name in the database. A source that is given another path starts afresh.
    key: String,
}

struct FolderChange {
    path: String,
    kind: &'static str,
    stamp: Option<Stamp>,
}

pub async fn watch(out: &Publisher, path: &Path, settle: Duration) -> Result<Infallible> {
    let changed = Arc::new(Notify::new());
    let (_watcher, folder) = open(out, path.into(), changed.clone()).await?;
    let mut before = folder.scan().await?;
    let mut known = folder.recall(out, before.clone()).await?;
    out.report_working();
    loop {
        if before == known {
            changed.notified().await;
            before = folder.scan().await?;
            continue;
        }
        tokio::time::sleep(settle).await;
        let now = folder.scan().await?;
        let mut changes = take_settled(&mut known, &before, &now).into_iter().peekable();
        while changes.peek().is_some() {
            folder.report(out, changes.by_ref().take(BATCH).collect(), settle).await?;
        }
        before = now;
    }
}

async fn open(out: &Publisher, path: PathBuf, changed: Arc<Notify>) -> Result<(RecommendedWatcher, Folder)> {
    let viewer = out.viewer();
    let name = out.key.clone();
    let open = move || {
        let root = safe_fs::anchored_path(&path, viewer.writable_paths())?;
        let inode = root.metadata().with_context(|| format!("cannot watch {}", path.display()))?.ino();
        // Reading a file must not count as a change.
        let settings = notify::Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(move |_| changed.notify_one(), settings)?;
        watcher.watch(&root, RecursiveMode::Recursive)?;
        Ok((watcher, Folder { key: format!("folder/{name}/{}", root.display()), root, inode }))
    };
    blocking::run(open).await?
}

/// What differs from `known` and is the same in two scans. `known` is brought up to date with it.
fn take_settled(known: &mut Stamps, before: &Stamps, now: &Stamps) -> Vec<FolderChange> {
    let is_settled = |path: &&String| now.get(*path) == before.get(*path) && now.get(*path) != known.get(*path);
    let paths: BTreeSet<_> = known.keys().chain(now.keys()).filter(is_settled).cloned().collect();
    let change = |path: String| {
        let stamp = now.get(&path).copied();
        let was_known = known.remove(&path).is_some();
        known.extend(stamp.map(|stamp| (path.clone(), stamp)));
        let kind = match stamp {
            None => "removed",
            Some(_) if was_known => "changed",
            Some(_) => "added",
        };
        FolderChange { path, kind, stamp }
    };
    paths.into_iter().map(change).collect()
}

impl Folder {
    async fn scan(&self) -> Result<Stamps> {
        let Self { root, inode, .. } = self.clone();
        blocking::run(move || list(&root, inode)).await?
    }

    /// What has been reported. The first time ever, that is taken to be `present`.
    async fn recall(&self, out: &Publisher, present: Stamps) -> Result<Stamps> {
        let key = self.key.clone();
        let recall = move |db: &Db| {
            if db.fact::<bool>(&seen_by_source(&key))?.is_none() {
                db.set_fact(&seen_by_source(&key), &true)?;
                present.iter().try_for_each(|(path, stamp)| set_folder_file(db, &key, path, Some(*stamp)))?;
            }
            folder_files(db, &key)
        };
        out.store.run_retrying(recall).await
    }

    /// Publishes the changes, and records in the same transaction that it has.
    async fn report(&self, out: &Publisher, changes: Vec<FolderChange>, settle: Duration) -> Result<()> {
        let Self { root, key, .. } = self.clone();
        let topic = out.topic.clone();
        let with_event = move |change: FolderChange| (event(&topic, change.kind, root.join(&change.path)), change);
        let (mut events, changes): (Vec<_>, Vec<_>) =
            blocking::run(move || changes.into_iter().map(with_event).unzip()).await?;
        let paths = changes.iter().map(|change| self.root.join(&change.path)).collect();
        for (event, hops) in events.iter_mut().zip(hops_behind(out, paths, settle).await?) {
            event.hops = hops;
        }
        let record = move |db: &Db| changes.iter().try_for_each(|it| set_folder_file(db, &key, &it.path, it.stamp));
        out.publish_and(events, record).await
    }
}

/// For each file, how many events led to Evie's changing it just now. So a route that feeds itself comes to an end.
async fn hops_behind(out: &Publisher, paths: Vec<PathBuf>, settle: Duration) -> Result<Vec<u32>> {
    let (viewer, store) = (out.viewer(), out.store.clone());
    let look = move || {
        let places = paths.iter().map(|real| {
            Ok(Workspace::holding(&viewer, real)?.map(|(workspace, path)| (workspace.key, path.to_owned())))
        });
        let places = places.collect::<Result<Vec<_>>>()?;
        store.run_blocking(|db| {
            let since = db.now - 2 * settle - JUST_NOW;
            let hops = |place: &Option<(String, PathBuf)>| {
                place.as_ref().map_or(Ok(0), |(key, path)| db.hops_of_edit(key, path, since))
            };
            places.iter().map(hops).collect()
        })
    };
    blocking::run(look).await?
}

/// Regular files only: no link is followed, and hidden and unfinished files are left out.
fn list(root: &Path, inode: u64) -> Result<Stamps> {
    ensure!(root.metadata().is_ok_and(|now| now.ino() == inode), "{} is gone, or has been replaced", root.display());
    let mut files = Stamps::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_skipped = name.starts_with('.') || UNFINISHED.iter().any(|ending| name.ends_with(ending));
            let metadata = if is_skipped { None } else { entry.metadata().ok() };
            match metadata {
                Some(found) if found.is_dir() => folders.push(entry.path()),
                Some(found) if found.is_file() => {
                    files.insert(
                        entry.path().strip_prefix(root)?.to_string_lossy().into(),
                        Stamp { size: found.len(), modified: (found.mtime(), found.mtime_nsec()) },
                    );
                }
                _ => {}
            }
            ensure!(files.len() <= MAX_FILES, "{} holds more than the limit of {MAX_FILES} files", root.display());
        }
    }
    Ok(files)
}

fn event(topic: &str, kind: &str, path: PathBuf) -> NewEvent {
    let part = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let mut payload = json!({
        "event": kind,
        "path": path.to_string_lossy(),
        "name": part(path.file_name()),
        "stem": part(path.file_stem()),
    });
    if let Ok(file) = safe_fs::open(&path, OFlags::RDONLY) {
        payload["size"] = file.metadata().map(|file| file.len()).unwrap_or(0).into();
        let mut head = Vec::new();
        if file.take(4 * MAX_INSERT_CHARS as u64).read_to_end(&mut head).is_ok() && media::is_text(&head) {
            let whole = media::decode(&head, None).text;
            payload["text"] = text::clip(&text::decode_file(whole.as_bytes()), MAX_INSERT_CHARS).into();
        }
    }
    NewEvent::new(format!("{topic}/{kind}"), payload)
}
