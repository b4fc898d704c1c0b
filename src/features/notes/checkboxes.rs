//! The checkboxes that count, and changing one in its file.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use chrono::{NaiveDate, NaiveDateTime};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    index::FoundCheckbox,
    indexing::{complete_index, with_index},
    vault_settings::VaultSettings,
};
use crate::{
    engine::{
        failure::Advice,
        files::{
            edit::{Editor, present::Wanted},
            handle::Notes,
            workspace::Workspace,
        },
        journal::act::Act,
    },
    sys::{
        markdown::{checkbox::Checkbox, note::Note},
        pattern::regex,
        safe_fs, text, timing,
        words::fold,
    },
};

/// What Syncthing, Dropbox, Nextcloud, Obsidian Sync and others put in the name of the losing version.
const CONFLICT_SIGNS: [&str; 6] =
    [".sync-conflict-", "conflicted copy", "(conflict", "_conflict-", ".conflict", "sfconflict"];

#[derive(Clone, Copy)]
pub enum CheckboxEdit {
    Tick,
    RingAt(NaiveDateTime),
}

fn is_conflict_copy(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    CONFLICT_SIGNS.iter().any(|sign| name.contains(sign))
}

/// iCloud, Google Drive and OneDrive add only a number or the machine's name. Returns the note that this may be a
/// copy of.
fn original(path: &Path) -> Option<PathBuf> {
    static SUFFIX: LazyLock<Regex> = LazyLock::new(|| regex(r"(?: [0-9]| \([0-9]\)|-[A-Z][A-Z0-9-]{3,})(\.md)$"));
    let name = path.file_name()?.to_str()?;
    SUFFIX.is_match(name).then(|| path.with_file_name(&*SUFFIX.replace(name, "$1")))
}

impl CheckboxEdit {
    /// Returns a remark for whoever asked.
    pub fn make(self, editor: &Editor, found: &FoundCheckbox) -> Result<String> {
        let today = timing::day(editor.notes.store.now(), editor.notes.viewer.zone);
        let mut remark = String::new();
        editor.edit(&found.path, |bytes| {
            let bytes =
                bytes.context(Advice("That note has just been moved or deleted, so I changed nothing.".into()))?;
            let new;
            (new, remark) = self.apply(bytes, found, today)?;
            Ok(Wanted::bytes(new))
        })?;
        Ok(remark)
    }

    /// The file with the checkbox changed, and no other byte; and a remark for whoever asked.
    fn apply(self, bytes: &[u8], found: &FoundCheckbox, today: NaiveDate) -> Result<(Vec<u8>, String)> {
        let text = text::decode_in_place(bytes);
        let is_same = |it: &Checkbox| it.line.trim_start_matches('\u{feff}') == found.checkbox.line;
        // It may be this one, ticked since. Then an open one that reads the same is another task.
        let is_done_twin = |it: &Checkbox| {
            let Checkbox { text, due, scheduled, alarm, .. } = &found.checkbox;
            !it.is_open && (&it.text, &it.due, &it.scheduled, &it.alarm) == (text, due, scheduled, alarm)
        };
        let alike = Note::parse(&text).checkboxes.into_iter().filter(|(_, it)| is_same(it) || is_done_twin(it));
        // Lines may have been added above it since it was indexed.
        let nearest = alike.min_by_key(|(number, it)| (number.abs_diff(found.line), !it.is_open));
        let changed =
            Advice("That line has changed meanwhile, or is not UTF-8, so I left it. Change it in the note.".into());
        let (number, checkbox) = nearest.filter(|(_, it)| is_same(it)).context(changed)?;
        let (lines, remark) = match self {
            Self::RingAt(time) => (checkbox.snooze(time, today), String::new()),
            Self::Tick => {
                let ticked = checkbox.tick(today);
                (ticked.lines, ticked.remark)
            }
        };
        let start = text.split_inclusive('\n').take(number).map(str::len).sum::<usize>();
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut new = bytes.to_vec();
        new.splice(start..start + checkbox.line.len(), lines.join(newline).into_bytes());
        Ok((new, remark))
    }
}

/// The open checkboxes that have a date or a time, as they are indexed.
pub fn dated_checkboxes(notes: Notes) -> Result<Vec<FoundCheckbox>> {
    those_that_count(notes, with_index(notes, |index| index.open_dated_checkboxes())?)
}

/// The open checkboxes whose text holds every word of `words`, as they are indexed.
pub fn open_checkboxes_with(notes: Notes, words: &str) -> Result<Vec<FoundCheckbox>> {
    let words = fold(words);
    let mut found = with_index(notes, |index| index.checkboxes_with(&words.split_whitespace().collect::<Vec<_>>()))?;
    found.retain(|it| it.checkbox.is_open);
    those_that_count(notes, found)
}

/// Not those of templates, nor of a `[[repo]]`. One in a conflict copy counts only if no other note has it, open or ticked.
fn those_that_count(notes: Notes, mut all: Vec<FoundCheckbox>) -> Result<Vec<FoundCheckbox>> {
    for agent in notes.viewer.all_agents().filter(|agent| agent.repo.is_some()) {
        let clone = safe_fs::real_path(&agent.workspace)?;
        all.retain(|found| !found.path.starts_with(&clone));
    }
    let roots =
        notes.viewer.all_agents().map(|agent| safe_fs::real_path(&agent.workspace)).collect::<Result<Vec<_>, _>>()?;
    let vaults: HashMap<_, _> = roots.iter().map(|root| (root, VaultSettings::read(notes.viewer, root))).collect();
    let is_template =
        |real: &Path| vaults.iter().any(|(root, it)| real.strip_prefix(root).is_ok_and(|path| it.is_template(path)));
    let mut originals = Vec::new();
    if all.iter().any(|found| is_conflict_copy(&found.path) || original(&found.path).is_some()) {
        originals = with_index(notes, |index| index.checkboxes_with(&[]))?;
        originals.retain(|found| !is_conflict_copy(&found.path));
    }
    let in_folder: HashSet<_> = originals.iter().map(|it| (it.path.parent(), &it.checkbox.text)).collect();
    let in_note: HashSet<_> =
        originals.iter().map(|it| (&it.path, &it.checkbox.text, it.checkbox.due, it.checkbox.alarm)).collect();
    let is_copy = |FoundCheckbox { path, checkbox, .. }: &FoundCheckbox| match original(path) {
        _ if is_conflict_copy(path) => in_folder.contains(&(path.parent(), &checkbox.text)),
        Some(original) => in_note.contains(&(&original, &checkbox.text, checkbox.due, checkbox.alarm)),
        None => false,
    };
    Ok(all.into_iter().filter(|found| !is_template(&found.path) && !is_copy(found)).collect())
}

/// Whether a task of this text has been ticked in this note on `day`.
pub fn was_ticked_on(notes: Notes, found: &FoundCheckbox, day: NaiveDate) -> Result<bool> {
    let same = with_index(notes, |index| index.checkboxes_with(&[&fold(&found.checkbox.text)]))?;
    Ok(same
        .iter()
        .any(|it| it.path == found.path && it.checkbox.text == found.checkbox.text && it.checkbox.was_done_on(day)))
}

/// For a button under a checkbox that has rung. The note may have moved since. Returns the remark, or `None` if
/// the checkbox is no longer open at that time.
pub fn edit_rung_checkbox(notes: Notes, act: &Act, rung: &RungCheckbox, edit: CheckboxEdit) -> Result<Option<String>> {
    let workspace = Workspace::by_key(notes.viewer, &rung.workspace)?;
    notes.check_present(&workspace)?;
    // No other writer should wait for a first indexing.
    complete_index(notes)?;
    notes.act(act, |editor| {
        let mut remark = None;
        // From the bottom, since a task that repeats adds a line.
        for found in find_rung(notes, &workspace, rung)?.iter().rev() {
            remark = Some(edit.make(&editor, found)?);
        }
        Ok(remark)
    })
}

fn find_rung(notes: Notes, workspace: &Workspace, rung: &RungCheckbox) -> Result<Vec<FoundCheckbox>> {
    complete_index(notes)?;
    let mut same = dated_checkboxes(notes)?;
    same.retain(|it| {
        it.path.starts_with(&workspace.root) && it.checkbox.alarm == Some(rung.alarm) && it.checkbox.text == rung.text
    });
    // Another note can have a task of its own that reads the same. It is meant only if this note has moved.
    let note = workspace.root.join(&rung.note);
    let has_moved = !note.exists() && same.iter().all(|it| Some(&it.path) == same.first().map(|first| &first.path));
    same.retain(|it| it.path == note || has_moved);
    Ok(same)
}

/// It is known by its text and its time, so it is still found after its note has moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RungCheckbox {
    pub workspace: String,
    /// In that workspace.
    pub note: PathBuf,
    pub text: String,
    pub alarm: NaiveDateTime,
}
