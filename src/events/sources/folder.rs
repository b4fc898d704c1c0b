//! Watches a folder. What is in it the first time ever is only remembered.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use notify::{EventKindMask, RecursiveMode, Watcher};
use rustix::fs::OFlags;
use serde_json::json;
use tokio::{sync::Notify, task::spawn_blocking};

use super::Publisher;
use crate::{
    event::NewEvent,
    safe_fs,
    store::{Db, Fact},
    template::MAX_INSERT_CHARS,
    text,
};

const MAX_FILES: usize = 100_000;
const UNFINISHED: [&str; 5] = [".part", ".partial", ".tmp", ".crdownload", "~"];

/// Size and time of change, by path within the folder.
type Files = BTreeMap<String, (u64, i64, i64)>;

pub async fn watch(out: &Publisher, folder: &Path, settle: Duration) -> Result<Infallible> {
    let (changed, config) = (Arc::new(Notify::new()), out.app.config());
    let (wake, path, notes) = (changed.clone(), folder.to_owned(), config.notes_dir.clone());
    let start = move || {
        let root = path.canonicalize().with_context(|| format!("cannot watch {}", path.display()))?;
        // Inside the notes, the agent could have put a link in the folder's place.
        ensure!(
            !path.starts_with(&notes) || root.starts_with(notes.canonicalize()?),
            "{} leads out of the notes",
            path.display()
        );
        // Reading a file must not count as a change.
        let settings = notify::Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = notify::RecommendedWatcher::new(move |_| wake.notify_one(), settings)?;
        watcher.watch(&root, RecursiveMode::Recursive)?;
        Ok((watcher, root.metadata()?.ino(), root))
    };
    let (_watcher, inode, root) = spawn_blocking(start).await??;
    let scan = || {
        let root = root.clone();
        spawn_blocking(move || list(&root, inode))
    };
    let (name, mut before) = (format!("folder/{}/{}", out.name, root.display()), scan().await??);
    let (key, first) = (name.clone(), before.clone());
    let recall = move |db: &Db| match db.fact(Fact::SeenBySource(&key))? {
        Some(known) => Ok(known),
        None => db.set_fact(Fact::SeenBySource(&key), &first).map(|()| first.clone()),
    };
    let mut known: Files = out.app.store.insist(recall).await;
    out.is_working();
    loop {
        if before == known {
            changed.notified().await;
            before = scan().await??;
            continue;
        }
        tokio::time::sleep(settle).await;
        let now = scan().await??;
        let paths: BTreeSet<_> = known.keys().chain(now.keys()).cloned().collect();
        let settled =
            paths.into_iter().filter(|path| now.get(path) == before.get(path) && now.get(path) != known.get(path));
        // A few at a time, so that a large drop is never all in memory.
        for paths in settled.collect::<Vec<_>>().chunks(200) {
            let kind = |path: &String| match now.get(path) {
                Some(file) => {
                    (path.clone(), if known.insert(path.clone(), *file).is_some() { "changed" } else { "added" })
                }
                None => (known.remove_entry(path).map(|(path, _)| path).unwrap_or_default(), "removed"),
            };
            let (kinds, topic, root): (Vec<_>, _, _) =
                (paths.iter().map(kind).collect(), out.topic.clone(), root.clone());
            let events: Vec<_> =
                spawn_blocking(move || kinds.iter().map(|(path, kind)| event(&topic, kind, root.join(path))).collect())
                    .await?;
            let (key, known) = (name.clone(), known.clone());
            let store = move |db: &Db| {
                events.iter().try_for_each(|event| db.publish(event).map(drop))?;
                db.set_fact(Fact::SeenBySource(&key), &known)
            };
            out.app.store.insist(store).await;
        }
        before = now;
    }
}

/// Regular files only: no link is followed, and hidden and unfinished files are left out.
fn list(root: &Path, inode: u64) -> Result<Files> {
    ensure!(root.metadata().is_ok_and(|now| now.ino() == inode), "{} is gone, or has been replaced", root.display());
    let (mut files, mut folders) = (Files::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_skipped = name.starts_with('.') || UNFINISHED.iter().any(|ending| name.ends_with(ending));
            match entry.metadata().ok().filter(|_| !is_skipped) {
                Some(found) if found.is_dir() => folders.push(entry.path()),
                Some(found) if found.is_file() => {
                    files.insert(
                        entry.path().strip_prefix(root)?.to_string_lossy().into(),
                        (found.len(), found.mtime(), found.mtime_nsec()),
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
    let mut payload = json!({ "event": kind, "path": path.to_string_lossy(), "name": part(path.file_name()), "stem": part(path.file_stem()) });
    if let Ok(file) = safe_fs::open(&path, OFlags::RDONLY) {
        payload["size"] = file.metadata().map(|file| file.len()).unwrap_or(0).into();
        let mut head = Vec::new();
        if file.take(4 * MAX_INSERT_CHARS as u64).read_to_end(&mut head).is_ok()
            && !head.contains(&0)
            && !head.starts_with(b"%PDF")
        {
            payload["text"] =
                text::clip(String::from_utf8_lossy(&head).trim_start_matches('\u{feff}'), MAX_INSERT_CHARS).into();
        }
    }
    NewEvent::new(format!("{topic}/{kind}"), payload)
}
