//! Renames what a command has made under a name that not every device can hold.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    indexing::{complete_index, with_index},
    mending::mend_links,
};
use crate::{
    engine::{
        files::{
            edit::{moves::Mend, store::FileEdit},
            handle::Notes,
            scope::Scope,
            workspace::Workspace,
        },
        ids::TurnId,
    },
    sys::{portable, text},
};

/// By their key, how many names a folder has.
type Names = HashMap<String, usize>;

fn names_in(folder: &Path) -> Names {
    let mut names = Names::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        *names.entry(portable::key(&entry.file_name())).or_default() += 1;
    }
    names
}

/// `None` if the name fits. `names` are those of its folder, and are brought up to date.
fn better_name(name: &OsStr, names: &mut Names) -> Option<PathBuf> {
    let fitted = PathBuf::from(portable::name(&name.to_string_lossy()));
    let count = names.get_mut(&portable::key(name))?;
    if fitted == name && *count == 1 {
        return None;
    }
    *count -= 1;
    let ending = fitted.extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
    let numbered =
        (2..).map(|number| format!("{} {number}{ending}", fitted.file_stem().unwrap_or_default().display()).into());
    let is_free = |name: &PathBuf| names.get(&portable::key(name.as_os_str())).is_none_or(|count| *count == 0);
    let free = [fitted.clone()].into_iter().chain(numbered).find(is_free)?;
    names.insert(portable::key(free.as_os_str()), 1);
    Some(free)
}

/// `None` if no note names it, which is quickly told. That is so for most of what a command has just made.
fn mends_for(notes: Notes, workspace: &str, [from, to]: [&Path; 2]) -> Result<Option<Vec<Mend>>> {
    let scope = Scope::of(notes.viewer, notes.viewer.agent(workspace)?)?;
    let Some(path) = scope.in_vault(from) else { return Ok(None) };
    if !from.is_dir() && with_index(notes, |index| index.notes_naming([path]))?.is_empty() {
        return Ok(None);
    }
    Ok(Some(mend_links(notes, &scope, from, to, &HashMap::new())?.mends))
}

/// For the turn's changes after the entry `since`. Returns each old path with its new name.
pub fn fit_new_names(notes: Notes, turn: TurnId, since: i64) -> Result<Vec<String>> {
    let mut entries = notes.store.run_blocking(|db| db.file_edits(turn))?;
    entries.retain(|entry| entry.id > since && !entry.change.is_rename());
    let edits = || entries.iter().map(|entry| &entry.change);
    // A file that has only changed folders has the name that its owner gave it.
    let moved: HashSet<_> = edits().filter(|edit| edit.new.is_none()).map(|edit| edit.path.file_name()).collect();
    let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    let is_made_up = |edit: &&FileEdit| {
        edit.old.is_none() && !edit.shared && !moved.contains(&edit.path.file_name()) && !is_hidden(&edit.path)
    };
    let mut made = Vec::from_iter(edits().filter(is_made_up));
    // From the inside out, so that each is still where it was found.
    made.sort_by(|a, b| b.path.cmp(&a.path));
    let mut folders = HashMap::new();
    let mut renamed = Vec::new();
    for FileEdit { workspace, path, .. } in made {
        let Some((root, name)) = notes.viewer.workspace_root(workspace).zip(path.file_name()) else { continue };
        let real = root.join(path);
        let names = folders.entry(real.with_file_name("")).or_insert_with_key(|folder| names_in(folder));
        let Some(better) = better_name(name, names) else { continue };
        let is_in_repository = real.ancestors().take_while(|it| *it != root).any(|it| it.join(".git").exists());
        if !is_in_repository && !Workspace::by_key(notes.viewer, workspace)?.is_clone(notes.viewer) {
            if renamed.is_empty() {
                complete_index(notes)?;
            }
            let (editor, to) = (notes.editor(Some(turn))?, real.with_file_name(&better));
            editor.rename(&real, &to, mends_for(notes, workspace, [&real, &to])?.as_deref(), None)?;
            renamed.push(text::one_line(&format!("{} is now {}", path.display(), better.display()), 200));
        }
    }
    Ok(renamed)
}
