//! Brings the index up to date. Whoever uses the index does this first.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use chrono::DateTime;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use super::{
    index::{Index, IndexEntry},
    resolver::Resolver,
    watched,
};
use crate::{
    engine::{
        failure::Advice,
        files::{
            handle::{Notes, NotesHandle},
            history::scan::{self, DirEntry},
            workspace::Workspace,
        },
        people::viewer::Viewer,
    },
    features::documents,
    sys::{
        disk,
        format::Format,
        markdown::{
            checkbox,
            note::{self, Note},
            passage::{self, Passage},
        },
        safe_fs, text, timing,
    },
};

/// Of a longer text, only so much is indexed.
pub const MAX_TEXT_BYTES: u64 = 10_000_000;
/// In the state.
pub const FOLDER: &str = "index";
const PLAIN_TEXT: [&str; 7] = ["txt", "text", "org", "rst", "adoc", "csv", "tsv"];
/// One transaction holds up to so many files, or bytes.
const BATCH_FILES: usize = 250;
const BATCH_BYTES: u64 = 2_000_000;

/// The files as they were just found.
pub struct Refreshed {
    files: Vec<Found>,
    /// False if the time ran out first.
    pub is_complete: bool,
    /// What [`Index::total_stamp`] is for these files.
    pub total_stamp: i64,
}

struct Found {
    /// The real path.
    path: String,
    entry: DirEntry,
    is_excluded: bool,
}

impl Found {
    fn new(viewer: &Viewer, root: &Path, entry: DirEntry) -> Option<Self> {
        let path = root.join(&entry.path).into_os_string().into_string().ok()?;
        Some(Self { path, is_excluded: viewer.notes.excludes(&entry.path), entry })
    }

    /// A file that could change again unnoticed gets a stamp that never matches, so it is read once more.
    fn stamp_to_store(&self) -> i64 {
        self.entry.seen.stamp.wrapping_add(self.entry.is_fresh.into())
    }

    /// With its name alone.
    fn without_text(&self, viewer: &Viewer) -> IndexEntry {
        let DirEntry { path, modified, .. } = &self.entry;
        let relative = path.to_string_lossy().into_owned();
        let changed_on = timing::day(DateTime::from_timestamp(*modified, 0).unwrap_or_default(), viewer.zone);
        IndexEntry {
            path: self.path.clone(),
            stamp: self.stamp_to_store(),
            modified: *modified,
            day: checkbox::find_date(&relative).unwrap_or(changed_on),
            note: Note::default(),
            passages: Vec::new(),
            is_pending: Format::by_name(path).is_some_and(|format| format != Format::Heic),
            relative,
        }
    }

    /// A document is left for [`index_documents`].
    fn read(&self, viewer: &Viewer) -> IndexEntry {
        let mut entry = self.without_text(viewer);
        let ending = self.entry.path.extension().unwrap_or_default();
        if note::is_markdown(&self.path) {
            let text = read_text(self.path.as_ref());
            entry.note = Note::parse(&text);
            entry.passages = entry.note.passages(&text);
            entry.day = checkbox::find_date(&entry.relative).or(entry.note.date).unwrap_or(entry.day);
        } else if PLAIN_TEXT.iter().any(|plain| ending.eq_ignore_ascii_case(plain)) {
            entry.passages = passage::split(&read_text(self.path.as_ref()), |_| None);
        }
        entry
    }
}

/// Empty if the file cannot be read.
pub fn read_text(real: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = safe_fs::open(real, OFlags::RDONLY).and_then(|file| file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes));
    text::decode_file(&bytes)
}

impl Refreshed {
    /// Their real paths.
    pub fn all(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| Path::new(&file.path))
    }

    /// The paths from `root` of all files under it, also of those that are excluded from the index.
    pub fn under(&self, root: &Path) -> impl Iterator<Item = &str> {
        let top = format!("{}/", root.display());
        self.files.iter().filter_map(move |file| file.path.strip_prefix(&top))
    }

    pub fn resolver(&self, root: &Path) -> Resolver {
        Resolver::new(self.under(root).map(String::from))
    }
}

pub fn with_index<T>(notes: Notes, work: impl Fn(&Index) -> Result<T>) -> Result<T> {
    Index::with(&index_dir(notes.viewer), work)
}

/// For work that would go wrong if a note were missing from the index.
pub fn complete_index(notes: Notes) -> Result<Refreshed> {
    let refreshed = refresh_index(notes, Some(Duration::from_secs(30)))?;
    ensure!(refreshed.is_complete, Advice("The notes are still being indexed. Try again in a minute.".into()));
    Ok(refreshed)
}

/// Whether a daemon that watches the notes knows that the index is up to date.
pub fn is_index_current(notes: Notes) -> Result<bool> {
    watched::known_total(notes.viewer)
        .map_or(Ok(false), |total| with_index(notes, |index| Ok(index.total_stamp()? == total)))
}

/// Brings the index up to date, and returns the real paths of all files. It is quick while nothing has changed.
pub fn all_files(notes: Notes, patience: Duration) -> Result<Vec<String>> {
    // The index does not know the files that are excluded from it.
    if notes.viewer.notes.excludes_nothing() && is_index_current(notes)? {
        return with_index(notes, Index::paths);
    }
    Ok(refresh_index(notes, Some(patience))?.files.into_iter().map(|file| file.path).collect())
}

/// With `patience`, it stops after about that long, also if somebody else is indexing.
pub fn refresh_index(notes: Notes, patience: Option<Duration>) -> Result<Refreshed> {
    let deadline = patience.map(|patience| Instant::now() + patience);
    let before = with_index(notes, Index::total_stamp)?;
    let (mut files, mut absent) = scan_for_index(notes)?;
    let total_of = |files: &[Found]| {
        files
            .iter()
            .filter(|file| !file.is_excluded)
            .fold(0, |total: i64, file| total.wrapping_add(file.entry.seen.stamp))
    };
    let mut is_complete = total_of(&files) == before;
    if !is_complete && let Some(_lock) = lock_index(notes, deadline)? {
        // What somebody else has indexed meanwhile is newer than this scan, and must not be taken back.
        if with_index(notes, Index::total_stamp)? != before {
            (files, absent) = scan_for_index(notes)?;
        }
        let wanted: Vec<_> = files.iter().filter(|file| !file.is_excluded).collect();
        is_complete = with_index(notes, |index| update(notes, index, &wanted, &absent, deadline))?;
    }
    Ok(Refreshed { total_stamp: total_of(&files), files, is_complete })
}

/// `None` if somebody else holds it until the deadline.
fn lock_index(notes: Notes, deadline: Option<Instant>) -> Result<Option<File>> {
    let lock = File::open(index_dir(notes.viewer))?;
    while lock.try_lock().is_err() {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(Some(lock))
}

/// The files, and the workspaces that are gone.
fn scan_for_index(notes: Notes) -> Result<(Vec<Found>, Vec<PathBuf>)> {
    let private = notes
        .viewer
        .config
        .private_paths()
        .iter()
        .map(|path| safe_fs::real_path(path))
        .collect::<Result<Vec<_>, _>>()?;
    let mut files = Vec::new();
    let mut absent: Vec<PathBuf> = Vec::new();
    for workspace in Workspace::all(notes.viewer)? {
        if notes.check_folder(&workspace).is_err() {
            absent.push(workspace.root);
            continue;
        }
        // A workspace can hold one that comes before it.
        let skip: Vec<_> =
            Workspace::all(notes.viewer)?.into_iter().map(|other| other.root).chain(private.clone()).collect();
        let entries = scan::visible_files(&workspace.root, &skip)?;
        files.extend(entries.into_iter().filter_map(|entry| Found::new(notes.viewer, &workspace.root, entry)));
    }
    Ok((files, absent))
}

/// What is indexed of the `absent` workspaces stays, so that their checkboxes still ring.
fn update(
    notes: Notes,
    index: &Index,
    files: &[&Found],
    absent: &[PathBuf],
    deadline: Option<Instant>,
) -> Result<bool> {
    let is_late = || deadline.is_some_and(|deadline| Instant::now() > deadline);

    let mut known: HashMap<_, _> = index.stamps()?;
    let mut changed: Vec<_> =
        files.iter().filter(|file| known.remove(&file.path) != Some(file.entry.seen.stamp)).collect();
    let gone: Vec<_> =
        known.into_keys().filter(|path| !absent.iter().any(|root| Path::new(path).starts_with(root))).collect();
    index.update(&gone, &[])?;
    // The latest are the likeliest to be looked for.
    changed.sort_by_key(|file| file.entry.modified);
    let is_bulk = changed.len() > 4 * BATCH_FILES;
    while !changed.is_empty() && !is_late() {
        let mut bytes = 0;
        let mut batch = Vec::new();
        while let Some(file) = changed.pop_if(|_| bytes < BATCH_BYTES && batch.len() < BATCH_FILES) {
            let entry = file.read(notes.viewer);
            bytes += entry.passages.iter().map(|passage| passage.text.len() as u64).sum::<u64>();
            batch.push(entry);
        }
        ensure!(
            disk::has_room(&notes.viewer.config.state_dir, 8 * bytes),
            "the disk with Evie's state has no room for the index"
        );
        index.update(&[], &batch)?;
    }
    if is_bulk && !is_late() {
        index.optimise()?;
    }
    Ok(changed.is_empty())
}

/// `None` if it is gone.
fn find(notes: Notes, real: &Path) -> Result<Option<Found>> {
    let Some((workspace, path)) = Workspace::holding(notes.viewer, real)? else { return Ok(None) };
    Ok(scan::one(&workspace.root, path).and_then(|entry| Found::new(notes.viewer, &workspace.root, entry)))
}

/// Reads the text of the documents that the index only knows by name, until `stop`. Returns how many are left.
pub async fn index_documents(notes: &NotesHandle, stop: &CancellationToken) -> Result<usize> {
    let pending = notes.run(|notes| with_index(notes, Index::pending)).await?;
    let mut left = pending.len();
    // Such as PDF, where its program is not installed.
    let mut given_up = Vec::new();
    for path in pending.into_iter().take_while(|_| !stop.is_cancelled()) {
        let real = PathBuf::from(path);
        let Some(format) = Format::by_name(&real).filter(|format| !given_up.contains(format)) else { continue };
        let own_path = real.clone();
        let Some(found) = notes.run(move |notes| find(notes, &own_path)).await? else { continue };
        let pages = match documents::pages(notes.viewer(), real, format, stop).await {
            Ok(pages) => pages,
            Err(error) if error.is::<documents::NotTried>() => {
                given_up.push(format);
                continue;
            }
            // It is found by its name, and reading it says what is wrong.
            Err(_) => Vec::new(),
        };
        let store = move |notes: Notes| {
            let on_page = |(text, page): (&String, usize)| {
                passage::split(text, |_| None).into_iter().map(move |passage| Passage { position: page, ..passage })
            };
            let passages = pages.iter().zip(1..).flat_map(on_page).collect();
            let entry = [IndexEntry { passages, is_pending: false, ..found.without_text(notes.viewer) }];
            with_index(notes, |index| index.update(&[], &entry))
        };
        notes.run(store).await?;
        left -= 1;
    }
    Ok(left)
}

/// Each member has an index of their own, so that not even a ranking depends on another's notes.
pub fn index_dir(viewer: &Viewer) -> PathBuf {
    let owners = viewer.config.state_dir.join(FOLDER);
    if viewer.is_member() { owners.join(&viewer.default_agent.name) } else { owners }
}
