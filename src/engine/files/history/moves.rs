//! Moves: telling one from a deletion and a new file, and following a file through them.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{
    changes::{FileChange, is_kept},
    repository::Repository,
    store::Version,
};
use crate::{
    engine::{
        files::{by_name::FilesByName, edit::store::FileEdit, handle::Notes, workspace::Workspace},
        ids::TurnId,
        journal::entries::Entry,
        people::viewer::Viewer,
        store::Db,
    },
    sys::{
        markdown::note::{self, Note},
        merge::has_most_of,
        text,
    },
};

/// Each new file is compared with at most this many that have gone.
const MAX_COMPARED: usize = 5;

/// A file or a folder has changed places.
pub struct Move {
    pub workspace: String,
    pub from: PathBuf,
    pub to: PathBuf,
    /// The entry that says where it went.
    pub arrival: i64,
    /// The entries that say nothing else.
    pub ids: Vec<i64>,
    pub is_undone: bool,
}

impl Move {
    pub fn of(Entry { id, change, is_undone, .. }: &Entry<FileEdit>) -> Option<Self> {
        if !change.is_rename() {
            return None;
        }
        let from = change.moved_from.clone()?;
        let (workspace, to) = (change.workspace.clone(), change.path.clone());
        Some(Self { workspace, from, to, arrival: *id, ids: vec![*id], is_undone: *is_undone })
    }
}

/// What a file has in common with itself after a move, which may have mended its links.
fn likeness(path: &Path, version: Version, repository: &Repository) -> Option<Vec<u8>> {
    if !note::is_markdown(&path.to_string_lossy()) {
        return None;
    }
    let mut content = repository.content(Some(version)).ok()?;
    for link in Note::parse(&text::decode_in_place(&content)).links {
        content.get_mut(link.range)?.fill(0);
    }
    content.retain(|byte| *byte != 0);
    Some(Sha256::digest(content).to_vec())
}

/// Takes the moves that a command has made out of `files`. What one replaced is left in as deleted, what took its
/// place as new, and a change to its content as one at its new place.
pub fn take_moves(files: &mut Vec<FileChange>, repository: &Repository) -> Vec<Move> {
    type Key<'a> = &'a dyn Fn(&FileChange, Version) -> Option<Vec<u8>>;
    let content = |file: &FileChange, version: Version| {
        if file.old.is_none() || file.new.is_none() { version.blob } else { None }
    };
    let keys: [Key; 4] = [
        &|file, version| (!is_kept(&file.path, version)).then(|| version.identity.to_le_bytes().into()),
        &|file, version| Some([&content(file, version)?, file.path.file_name()?.as_encoded_bytes()].concat()),
        &|file, version| content(file, version).map(Into::into),
        &|file, version| likeness(&file.path, content(file, version).map(|_| version)?, repository),
    ];
    let mut moves = Vec::from_iter(keys.into_iter().flat_map(|key| take_pairs(files, key, |_, _| true)));
    // A note that has also been edited, as in a pull. Else its undo could bring the old one back beside it.
    let is_alike = |old, new| {
        let contents = repository.content(old).ok().zip(repository.content(new).ok());
        contents.is_some_and(|(old, new)| has_most_of(&new, &old))
    };
    let is_note = |file: &FileChange, version| {
        content(file, version).is_some() && note::is_markdown(&file.path.to_string_lossy())
    };
    let loose_keys: [Key; 2] = [
        &|file, version| {
            if is_note(file, version) { Some(file.path.file_name()?.as_encoded_bytes().into()) } else { None }
        },
        &|file, version| is_note(file, version).then(Vec::new),
    ];
    moves.extend(loose_keys.into_iter().flat_map(|key| take_pairs(files, key, is_alike)));
    moves
}

fn take_pairs(
    files: &mut Vec<FileChange>,
    key: impl Fn(&FileChange, Version) -> Option<Vec<u8>>,
    is_pair: impl Fn(Option<Version>, Option<Version>) -> bool,
) -> Vec<Move> {
    let key = |file: &FileChange, version: Option<Version>| {
        if file.steps.len() != 1 || file.old == file.new {
            return None;
        }
        Some((file.workspace.clone(), key(file, version?)?))
    };
    let mut left = HashMap::<_, Vec<_>>::new();
    for (index, file) in files.iter().enumerate().rev() {
        key(file, file.old).into_iter().for_each(|key| left.entry(key).or_default().push(index));
    }
    if left.is_empty() {
        return Vec::new();
    }
    let pair = |(arrival, file): (usize, &FileChange)| {
        let sources = left.get_mut(&key(file, file.new)?)?;
        let fits = |source: usize| source != arrival && files.get(source).is_some_and(|it| is_pair(it.old, file.new));
        let (place, _) = sources.iter().enumerate().rev().take(MAX_COMPARED).find(|(_, source)| fits(**source))?;
        Some((sources.remove(place), arrival))
    };
    let pairs = Vec::from_iter(files.iter().enumerate().filter_map(pair));
    let mut moves = Vec::new();
    for (source, arrival) in pairs {
        let Ok([source, arrival]) = files.get_disjoint_mut([source, arrival]) else { continue };
        let is_undone = source.is_undone && arrival.is_undone;
        let (old, last) = (source.old, arrival.ids.last().copied().unwrap_or(0));
        source.set(None, source.new);
        if old == arrival.new || old.is_some_and(|old| old.blob.is_none()) {
            arrival.set(arrival.old, None);
        } else {
            arrival.set(old, arrival.new);
        }
        let ends = [&*source, &*arrival].into_iter().filter(|file| file.old.or(file.new).is_none());
        let ids = ends.flat_map(|file| file.ids.clone()).collect();
        let (workspace, from, to) = (source.workspace.clone(), source.path.clone(), arrival.path.clone());
        moves.push(Move { workspace, from, to, arrival: last, ids, is_undone });
    }
    let ends: HashSet<_> = moves.iter().flat_map(|moved| [&moved.from, &moved.to]).collect();
    files.retain(|file| file.old.or(file.new).is_some() || !ends.contains(&file.path));
    moves
}

/// The moves since some entry, by the real path that each has left.
#[derive(Default)]
pub struct Trail {
    moves: HashMap<PathBuf, Vec<(i64, PathBuf)>>,
}

impl Trail {
    /// Without the moves that were worked out from the changes of `turn`, since those changes say it themselves.
    pub fn after(db: &Db, viewer: &Viewer, entry: i64, turn: Option<TurnId>) -> Result<Self> {
        let mut trail = Self::default();
        let mut roots = HashMap::new();
        for Entry { id, change, .. } in
            db.moves_after(entry)?.into_iter().filter(|it| Some(it.turn) != turn || it.change.is_rename())
        {
            let root =
                roots.entry(change.workspace.clone()).or_insert_with(|| viewer.workspace_root(&change.workspace));
            if let Some((root, from)) = root.as_ref().zip(change.moved_from) {
                trail.moves.entry(root.join(from)).or_default().push((id, root.join(change.path)));
            }
        }
        Ok(trail)
    }

    pub fn add(&mut self, entry: i64, from: PathBuf, to: PathBuf) {
        self.moves.entry(from).or_default().push((entry, to));
    }

    /// The names that a file may have had since that entry, if it has also been moved to other folders by hand.
    pub fn later_names(&self, real: &Path, entry: i64) -> HashSet<OsString> {
        let mut moves =
            Vec::from_iter(self.moves.iter().flat_map(|(from, all)| all.iter().map(move |(id, to)| (*id, from, to))));
        moves.sort();
        let mut names = HashSet::from_iter(real.file_name().map(Into::into));
        for (_, from, to) in moves.into_iter().filter(|(id, ..)| *id > entry) {
            if from.file_name().is_some_and(|name| names.contains(name)) {
                names.extend(to.file_name().map(Into::into));
            }
        }
        names
    }

    /// Each move of the file that was at `real` after that entry: the move's entry, and where it led.
    pub fn moves_of(&self, real: PathBuf, entry: i64) -> impl Iterator<Item = (i64, PathBuf)> {
        let next = |(entry, real): &(i64, PathBuf)| {
            let next_from = |from: &Path| {
                let (id, to) = self.moves.get(from)?.iter().find(|(id, _)| id > entry)?;
                Some((*id, PathBuf::from_iter(to.iter().chain(real.strip_prefix(from).ok()?))))
            };
            real.ancestors().filter_map(next_from).min()
        };
        std::iter::successors(Some((entry, real)), next).skip(1)
    }

    /// Where the file is now that was at `real` after that entry.
    pub fn follow(&self, real: PathBuf, entry: i64) -> PathBuf {
        self.moves_of(real.clone(), entry).last().map_or(real, |(_, to)| to)
    }
}

impl Notes<'_> {
    /// Where the file is that was last at `real`, if somebody else than `turn` is known to have moved it.
    pub fn moved_away(&self, real: &Path, turn: Option<TurnId>) -> Result<Option<PathBuf>> {
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else { return Ok(None) };
        let last_known = self.store.run_blocking(|db| {
            let has_left = |moved: &&Entry<FileEdit>| {
                let from = self.viewer.workspace_root(&moved.change.workspace).zip(moved.change.moved_from.as_ref());
                from.is_some_and(|(root, from)| real.starts_with(root.join(from)))
            };
            let (moves, edits) = (db.moves_after(0)?, db.edits_of(&workspace.key, path)?);
            let last_edit = edits.first();
            Ok(
                match moves
                    .iter()
                    .rfind(has_left)
                    .filter(|moved| last_edit.is_none_or(|edit| edit.turn == moved.turn || edit.id < moved.id))
                {
                    Some(moved) if Some(moved.turn) == turn => None,
                    Some(moved) => {
                        Some(Trail::after(db, self.viewer, moved.id - 1, turn)?.follow(real.into(), moved.id - 1))
                    }
                    None => last_edit
                        .filter(|edit| edit.change.new.is_some() || edit.change.is_rename())
                        .map(|_| real.into()),
                },
            )
        })?;
        Ok(last_known
            .map(|it: PathBuf| FilesByName::new(*self).moved_by_hand(&workspace.root, &it).unwrap_or(it))
            .filter(|it| it.is_file() && it != real))
    }

    /// The turns that have changed or moved this file, each with the path that it had then.
    pub fn past_of(&self, real: &Path) -> Result<HashMap<TurnId, PathBuf>> {
        let Some((workspace, path)) = Workspace::holding(self.viewer, real)? else { return Ok(HashMap::new()) };
        self.store.run_blocking(|db| {
            let mut moves = db.moves_after(0)?;
            moves.retain(|moved| moved.change.workspace == workspace.key);
            let mut past = HashMap::new();
            let (mut path, mut until) = (path.to_owned(), i64::MAX);
            loop {
                let arrival = moves.iter().rfind(|moved| moved.id < until && path.starts_with(&moved.change.path));
                let since = arrival.map_or(0, |moved| moved.id);
                let edits = db.edits_of(&workspace.key, &path)?;
                for edit in edits.iter().filter(|edit| (since..until).contains(&edit.id)).chain(arrival) {
                    past.entry(edit.turn).or_insert(path.clone());
                }
                let Some(FileEdit { path: to, moved_from: Some(from), .. }) = arrival.map(|moved| &moved.change) else {
                    return Ok(past);
                };
                path = from.iter().chain(path.strip_prefix(to)?).collect();
                until = since;
            }
        })
    }
}
