//! The notes as a person reads and edits them in the web app. A path is written as their agent would write it.

use std::{
    collections::HashSet,
    fs::DirEntry,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};

use super::{
    indexing::{all_files, is_index_current, read_text, refresh_index, with_index},
    resolver::{Resolver, name_key},
};
use crate::{
    engine::{
        failure::Advice,
        files::{edit::present::Wanted, handle::Notes, scope::Scope, workspace::Workspace},
        journal::act::Act,
        layout,
    },
    sys::{hash::sha256, markdown::note::Note, merge, safe_fs, sandbox::paths::Place, text},
};

/// A longer note is only offered as a file.
pub const MAX_NOTE_BYTES: u64 = 1_000_000;
const MAX_BACKLINKS: usize = 50;
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Vault<'a> {
    notes: Notes<'a>,
    scope: Scope<'a>,
}

/// What came of saving a note.
pub enum Saved {
    Written,
    /// Somebody else has changed other lines, and those stay too.
    Merged,
    /// Somebody else has changed the same lines, so it is left as it is. These are its bytes, and the typed text
    /// with those of their changes that do not clash.
    Changed(Option<Vec<u8>>, String),
}

/// Tells one content of a file from every other. `None` is a file that does not exist.
pub fn note_version(bytes: Option<&[u8]>) -> String {
    bytes.map_or("none".into(), sha256)
}

pub fn vault(notes: Notes) -> Result<Vault> {
    let scope = Scope::of(notes.viewer, &notes.viewer.default_agent)?;
    notes.check_present(&scope.workspace)?;
    notes.link_shared_folder()?;
    Ok(Vault { notes, scope })
}

impl Vault<'_> {
    /// The real path, whether or not the file exists. `None` if it is hidden, or in no workspace of this person's agents.
    pub fn real(&self, path: &str) -> Option<PathBuf> {
        let real = safe_fs::real_path(&safe_fs::as_stored(&self.scope.base.join(path))).ok()?;
        let (_, inside) = Workspace::holding(self.notes.viewer, &real).ok()??;
        let is_hidden = inside.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        (!is_hidden && !path.contains('\0') && self.scope.paths.place(&real) != Place::Private).then_some(real)
    }

    /// The path under which the app has this file, if it has it.
    pub fn path_of(&self, real: &Path) -> Option<String> {
        Some(self.scope.shown(real)).filter(|path| self.real(path).is_some())
    }

    /// The new path of a note that is no longer there, if that is known.
    pub fn moved_to(&self, path: &str) -> Result<Option<String>> {
        let Some(real) = self.real(path).filter(|real| !real.exists()) else { return Ok(None) };
        Ok(self.notes.moved_away(&real, None)?.and_then(|moved| self.path_of(&moved)))
    }

    /// `None` if there is no such file.
    pub fn read(&self, real: &Path) -> Result<Option<Vec<u8>>> {
        match safe_fs::read(real, MAX_NOTE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(bytes?)),
        }
    }

    /// The files that were changed last, the latest first.
    pub fn latest(&self, limit: usize) -> Result<Vec<String>> {
        if !is_index_current(self.notes)? {
            refresh_index(self.notes, Some(PATIENCE))?;
        }
        Ok(with_index(self.notes, |index| index.latest(limit))?
            .iter()
            .filter_map(|real| self.path_of(real.as_ref()))
            .collect())
    }

    /// The paths of what is in a folder, by name. Folders come first, and end in a slash. `None` if it is no folder.
    pub fn folder(&self, path: &str) -> Option<Vec<String>> {
        let named = |entry: DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            let kind = entry.file_type().ok()?;
            let inside = Path::new(path).join(name).into_os_string().into_string().ok()?;
            // A link counts only if it stays in the notes, as the one to the shared folder does.
            let is_folder = if kind.is_symlink() { self.real(&inside)?.is_dir() } else { kind.is_dir() };
            Some(if is_folder { inside + "/" } else { inside })
        };
        let mut entries: Vec<_> = self.real(path)?.read_dir().ok()?.flatten().filter_map(named).collect();
        entries.sort_by_cached_key(|entry| (!entry.ends_with('/'), entry.to_lowercase()));
        Some(entries)
    }

    /// Resolves the links to these `names`, and no others.
    pub fn resolver<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Resolver> {
        let names: HashSet<_> = names.into_iter().map(name_key).collect();
        let mut files = all_files(self.notes, PATIENCE)?;
        files.retain(|real| names.contains(&name_key(real)) && self.scope.paths.may_read(real.as_ref()));
        Ok(Resolver::new(files.iter().map(|real| self.scope.shown(real.as_ref()))))
    }

    /// The first notes that link to `path`, which `resolver` must know.
    pub fn backlinks(&self, path: &str, resolver: &Resolver) -> Result<Vec<String>> {
        let sources = with_index(self.notes, |index| index.notes_naming([path]))?;
        let linking = |real: &PathBuf| {
            let source =
                Some(self.scope.shown(real)).filter(|source| source != path && self.scope.paths.may_read(real))?;
            let links = Note::parse(&read_text(real)).links;
            links.iter().any(|link| resolver.resolve(link, &source) == Some(path)).then_some(source)
        };
        Ok(sources.iter().filter_map(linking).take(MAX_BACKLINKS).collect())
    }

    /// Where a note's text waits while somebody edits it, so that their changes can be told from others'.
    fn base_file(&self, version: &str) -> Result<PathBuf> {
        let name = format!("edited-{}", sha256(format!("{} {version}", self.scope.workspace.key)));
        Ok(safe_fs::real_path(&self.notes.viewer.config.state_dir.join(layout::CACHE).join(name))?)
    }

    /// Without it, as on a full disk, any change by somebody else is a conflict.
    pub fn keep_base(&self, bytes: &[u8]) {
        let _ = self.base_file(&note_version(Some(bytes))).map(|file| safe_fs::write(&file, bytes, Some(0o600)));
    }

    /// Makes the changes from the version that was `edited` to `text`. A byte order mark and the line ends stay.
    pub fn save(&self, act: &Act, real: &Path, edited: &str, text: &str) -> Result<Saved> {
        let read_only = Advice("I may not write that note. Change it with another editor.".into());
        ensure!(self.scope.paths.place(real) == Place::Writable, read_only);
        let base = if edited == note_version(None) {
            Some(Vec::new())
        } else {
            safe_fs::read(&self.base_file(edited)?, MAX_NOTE_BYTES).ok()
        };
        let mut saved = Saved::Written;
        let save = |current: Option<&[u8]>| {
            let typed = text::in_style_of(current.unwrap_or_default(), text);
            // The same form may be sent twice.
            let is_as_edited = note_version(current) == edited || current == Some(typed.as_bytes());
            let plain = |bytes: &[u8]| str::from_utf8(bytes).is_ok().then(|| text::decode_file(bytes));
            let texts =
                || Some([plain(base.as_ref()?)?, plain(current?)?, plain(text.as_bytes())?].map(String::into_bytes));
            let merged = || texts().and_then(|[base, theirs, mine]| merge::both(&base, &theirs, &mine));
            let new;
            (saved, new) = match is_as_edited {
                true => (Saved::Written, typed),
                false if let Some(merged) = merged() => {
                    (Saved::Merged, text::in_style_of(current.unwrap_or_default(), &text::decode(&merged)))
                }
                false => {
                    let mine = texts().and_then(|[base, theirs, mine]| merge::favouring(&base, &mine, &theirs));
                    saved =
                        Saved::Changed(current.map(Into::into), mine.map_or(text.into(), |mine| text::decode(&mine)));
                    return Ok(Wanted::AsItIs);
                }
            };
            ensure!(new.len() as u64 <= MAX_NOTE_BYTES, Advice("A note can have 1 MB here. Split it in two.".into()));
            Ok(Wanted::bytes(new))
        };
        self.notes.act(act, |editor| editor.edit(real, save))?;
        Ok(saved)
    }
}
