//! Follows the journal, and records whose words each change has brought.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{MAX_TEXT_BYTES, line_hash, text_of};
use crate::{
    engine::{
        files::{
            edit::store::{FileEdit, How},
            handle::Notes,
            history::{repository::Repository, store::Version},
            workspace::Workspace,
        },
        hooks::PendingWrite,
        ids::TurnId,
        journal::entries::Entry,
        log::conversation::Conversation,
        people::person::Person,
        store::{Db, facts::Fact},
        trust::{
            provenance::{Provenance, Writer},
            said::{self, Said},
        },
    },
    sys::{address, safe_fs, text},
};

/// A file with more lines from outside counts as outside content as a whole.
const MAX_HASHES: usize = 500;

/// A workspace's key, and a path in it.
type Place = (String, PathBuf);

/// Who is behind one turn.
struct Author {
    writer: Writer,
    person: Option<Person>,
    conversation: Option<Conversation>,
    said: Said,
}

/// What some entries of the journal show.
struct Findings<'a> {
    notes: Notes<'a>,
    repository: Repository,
    /// `None` while the household has had no member.
    shared: Option<PathBuf>,
    outside: HashMap<Place, Vec<i64>>,
    changed: HashSet<Place>,
    addresses: Vec<(Option<Conversation>, HashSet<String>)>,
    of_features: Vec<PendingWrite>,
}

impl Notes<'_> {
    /// Catches up with the journal. Whoever asks about authors does this first, and so does pruning.
    pub fn record_authors(&self) -> Result<()> {
        let through = |db: &Db| anyhow::Ok(db.fact::<i64>(&recorded_through())?.unwrap_or(0));
        loop {
            let (known, entries) =
                self.store.run_blocking(|db| Ok((through(db)?, db.file_edits_after(through(db)?)?)))?;
            let Some(last) = entries.last().map(|entry| entry.id) else { return Ok(()) };
            let findings = Findings::of(self.owners(), &entries)?;
            // Somebody else may have got there first.
            let store = |db: &Db| {
                let is_first = through(db)? == known;
                if is_first {
                    findings.store(db)?;
                    db.set_fact(&recorded_through(), &last)?;
                }
                Ok(is_first)
            };
            if self.store.unsynced().run_blocking(store)? {
                return Ok(());
            }
        }
    }
}

impl Author {
    fn of(db: &Db, turn: TurnId) -> Result<Self> {
        let receipt = db.changing_turn(turn)?;
        Ok(Self {
            writer: db.writer_of(turn)?,
            person: receipt.as_ref().and_then(|receipt| receipt.author.clone()),
            conversation: receipt.map(|receipt| receipt.conversation),
            said: db.just_said(turn)?,
        })
    }
}

impl<'a> Findings<'a> {
    fn of(notes: Notes<'a>, entries: &[Entry<FileEdit>]) -> Result<Self> {
        let (outside, members) = notes.store.run_blocking(|db| Ok((db.outside_files()?, db.members()?)))?;
        let mut findings = Self {
            notes,
            repository: notes.repository()?,
            shared: if members.is_empty() { None } else { notes.viewer.shared_path() },
            outside: outside.into_iter().map(|file| ((file.workspace, file.path), file.hashes)).collect(),
            changed: HashSet::new(),
            addresses: Vec::new(),
            of_features: Vec::new(),
        };
        for of_turn in entries.chunk_by(|one, next| one.turn == next.turn) {
            let Some(turn) = of_turn.first().map(|entry| entry.turn) else { continue };
            let author = notes.store.run_blocking(|db| Author::of(db, turn))?;
            findings.add_turn(&author, Vec::from_iter(of_turn.iter().map(|entry| &entry.change)));
        }
        Ok(findings)
    }

    fn add_turn(&mut self, author: &Author, edits: Vec<&FileEdit>) {
        let viewer = self.notes.viewer;
        let keys = HashSet::<_>::from_iter(edits.iter().map(|edit| edit.workspace.as_str()));
        let is_notes = |key: &&str| !Workspace::by_key(viewer, key).is_ok_and(|workspace| workspace.is_clone(viewer));
        let roots: HashMap<_, _> =
            keys.into_iter().filter(is_notes).filter_map(|key| Some((key, viewer.workspace_root(key)?))).collect();

        // A command moves a file by removing it in one place and making it in another.
        let deleted = edits.iter().filter(|edit| edit.new.is_none());
        let deleted: HashMap<_, _> = deleted.filter_map(|edit| Some((edit.old?.blob?, *edit))).collect();
        let (mut came, mut went, mut touched) = (HashSet::new(), HashSet::new(), HashSet::new());
        for edit in &edits {
            let Some(root) = roots.get(edit.workspace.as_str()) else { continue };
            let same = edit.new.and_then(|new| deleted.get(&new.blob?)).filter(|it| it.workspace == edit.workspace);
            if let Some(from) = edit.moved_from.as_ref().or(same.map(|deleted| &deleted.path)) {
                self.follow_move(root, edit, from);
            }
            let real = root.join(&edit.path);
            let source = edit.moved_from.as_ref().map_or(real.clone(), |from| root.join(from));
            let is_first_change = !source.ancestors().any(|place| touched.contains(place));
            touched.insert(real.clone());
            let is_mended = edit.how == How::LinksMended;
            let is_shared = self.is_shared(&real) && !is_mended;
            if author.writer == Writer::Person && !(is_shared && author.person.is_some()) {
                continue;
            }
            let (old, new) = self.texts(edit, &real);
            if let Some((person, new)) = author.person.as_ref().zip(new.as_ref())
                && is_shared
                && same.is_none()
            {
                self.of_features.extend(viewer.hooks().filter_map(|hooks| hooks.shared_note_edited(person, &old, new)));
            }
            if author.writer != Writer::Person {
                let new = new.as_deref().unwrap_or_default();
                came.extend(addresses_only_in(new, &old));
                if edit.old.is_none() || edit.moved_from.is_some() {
                    let names = format!("{} {}", edit.path.display(), edit.path.with_extension("").display());
                    came.extend(address::keys_in(&names));
                }
                // Otherwise the old text may be this turn's own.
                if is_first_change {
                    went.extend(addresses_only_in(&old, new));
                }
            }
            if author.writer == Writer::Outside
                && !is_mended
                && same.is_none()
                && edit.new.is_some_and(|new| new.is_file())
            {
                self.add_outside(edit, &author.said, &old, new.as_deref());
            }
        }
        // What has only changed places is still from whoever wrote it first.
        self.addresses.push((author.conversation.clone(), &came - &went));
    }

    fn is_shared(&self, real: &Path) -> bool {
        self.shared.as_ref().is_some_and(|shared| real.starts_with(shared))
    }

    /// Before and after. What is unknown counts as empty before, so that all of it is new. `None` is no text.
    fn texts(&self, edit: &FileEdit, real: &Path) -> (String, Option<String>) {
        let is_kept =
            |version: &Version| version.has_content() && (version.size <= MAX_TEXT_BYTES || edit.how == How::Appended);
        let kept = |version: Option<Version>| self.repository.content(Some(version.filter(is_kept)?)).ok();
        let is_unkept = edit.new.is_some_and(|new| new.is_file() && new.blob.is_none());
        let new = if is_unkept { safe_fs::read(real, MAX_TEXT_BYTES).ok() } else { kept(edit.new) };
        let old = kept(edit.old).and_then(|bytes| text_of(&bytes)).unwrap_or_default();
        (
            old,
            new.and_then(
                |bytes| if edit.how == How::Appended { Some(text::decode_file(&bytes)) } else { text_of(&bytes) },
            ),
        )
    }

    fn set_outside(&mut self, place: Place, hashes: Vec<i64>) {
        self.changed.insert(place.clone());
        self.outside.insert(place, hashes);
    }

    /// The record of the old place stays, since the move may fail or be undone.
    fn follow_move(&mut self, root: &Path, edit: &FileEdit, from: &Path) {
        let below = self.outside.iter().filter(|((workspace, _), _)| *workspace == edit.workspace);
        let moved = below.filter_map(|((_, path), hashes)| {
            Some((PathBuf::from_iter(edit.path.iter().chain(path.strip_prefix(from).ok()?)), hashes.clone()))
        });
        let mut moved = BTreeMap::from_iter(moved);
        let to = root.join(&edit.path);
        if self.is_shared(&root.join(from)) && !self.is_shared(&to) {
            moved.insert(edit.path.clone(), Vec::new());
        }
        moved.into_iter().for_each(|(path, hashes)| self.set_outside((edit.workspace.clone(), path), hashes));
    }

    fn add_outside(&mut self, edit: &FileEdit, said: &Said, old: &str, new: Option<&str>) {
        let place = (edit.workspace.clone(), edit.path.clone());
        let Some(new) = new else { return self.set_outside(place, Vec::new()) };
        let composed =
            said::additions(old, new).into_iter().filter(|added| said.provenance(&added.text) != Provenance::Own);
        let mut hashes = Vec::from_iter(composed.filter_map(|added| line_hash(added.line)).take(MAX_HASHES + 1));
        let earlier = if edit.old.is_some() { self.outside.get(&place) } else { None };
        if hashes.is_empty() || earlier.is_some_and(Vec::is_empty) {
            return;
        }
        hashes.extend(earlier.into_iter().flatten());
        hashes.sort();
        hashes.dedup();
        self.set_outside(place, if hashes.len() > MAX_HASHES { Vec::new() } else { hashes });
    }

    fn store(&self, db: &Db) -> Result<()> {
        for (place @ (workspace, path), hashes) in &self.outside {
            if self.changed.contains(place) {
                db.put_outside_file(workspace, path, hashes)?;
            }
        }
        for (conversation, keys) in &self.addresses {
            keys.iter().try_for_each(|key| match conversation {
                Some(conversation) => db.add_address_written_in(conversation, key),
                None => db.add_written_address(key),
            })?;
        }
        self.of_features.iter().try_for_each(|record| record(db))
    }
}

/// The keys of the addresses on the lines of `text` that `other` lacks.
fn addresses_only_in(text: &str, other: &str) -> Vec<String> {
    let others = HashSet::<_>::from_iter(other.lines());
    text.lines().filter(|line| !others.contains(line)).flat_map(address::keys_in).collect()
}

/// The last entry of the journal whose authors are recorded.
fn recorded_through() -> Fact<i64> {
    Fact::new("authors")
}
