//! What links to a file, and which files a name can mean.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};

use super::{
    indexing::{complete_index, read_text, refresh_index, with_index},
    resolver::name_key,
};
use crate::{
    engine::{
        config::agent::Agent,
        files::{handle::Notes, scope::Scope},
        people::names,
    },
    sys::{markdown::note::Note, safe_fs, text},
};

const MAX_SHOWN: usize = 20;
/// A read does not wait longer for the first indexing.
const PATIENCE: Duration = Duration::from_millis(500);

/// A name alone means the file of that name, in whichever folder, as in a link. This saves the model a search.
/// `None` if `name` is a path, if it is there as it stands, or if no file has it.
pub fn file_named(notes: Notes, scope: &Scope, name: &str) -> Result<Option<String>> {
    if name.contains('/') || safe_fs::as_stored(&scope.base.join(name)).exists() {
        return Ok(None);
    }
    let refreshed = refresh_index(notes, Some(Duration::ZERO))?;
    let shared = if notes.viewer.is_member() { notes.viewer.shared_dir() } else { None };
    let is_in_reach =
        |real: &&Path| real.starts_with(&scope.base) || shared.as_ref().is_some_and(|it| real.starts_with(it));
    let key = name_key(name);
    let named = refreshed.all().filter(|real| name_key(&real.to_string_lossy()) == key).filter(is_in_reach);
    let named = Vec::from_iter(named.filter(|real| scope.includes(real)).map(|real| scope.shown(real)));
    match named.as_slice() {
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        several => bail!("Several files have that name. Give its path: {}", text::clip(&several.join(", "), 500)),
    }
}

/// The file that a name means, where it is to be changed. A name alone does not lead into the shared folder.
pub fn file_to_change(notes: Notes, scope: &Scope, name: &str) -> Result<Option<String>> {
    let Some(found) = file_named(notes, scope, name)? else { return Ok(None) };
    let real = safe_fs::real_path(&scope.base.join(&found))?;
    let border = notes.store.run_blocking(|db| names::border(db, notes.viewer))?;
    if border.is_some_and(|shared| real.starts_with(&shared) && !scope.base.starts_with(&shared)) {
        bail!(
            "Nothing was done: only {found} has that name, and the whole household reads it. If the user means that \
             one, give that path. For a private one, give ./{name}"
        );
    }
    Ok(Some(found))
}

/// The real paths below `root`. It is empty while they are still being indexed.
pub fn files_by_name(notes: Notes, root: &Path) -> HashMap<OsString, Vec<PathBuf>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for real in complete_index(notes).iter().flat_map(|refreshed| refreshed.under(root)).map(|path| root.join(path)) {
        by_name.entry(real.file_name().unwrap_or_default().into()).or_default().push(real);
    }
    by_name
}

/// A line for the agent. `None` if no note that it may read links to `real`.
pub fn backlinks(notes: Notes, agent: &Agent, real: &Path) -> Result<Option<String>> {
    let scope = Scope::of(notes.viewer, agent)?;
    let Some(path) = scope.in_vault(real) else { return Ok(None) };
    let refreshed = refresh_index(notes, Some(PATIENCE))?;
    let mut sources = with_index(notes, |index| index.notes_naming([path]))?;
    sources.retain(|source| source != real && scope.includes(source));
    if sources.is_empty() {
        return Ok(None);
    }
    let resolver = refreshed.resolver(&scope.workspace.root);
    let links_here = |source: &Path| {
        let Some(from) = scope.in_vault(source) else { return false };
        Note::parse(&read_text(source)).links.iter().any(|link| resolver.resolve(link, from) == Some(path))
    };
    let mut linking = sources.iter().filter(|source| links_here(source));
    let shown: Vec<_> = linking.by_ref().take(MAX_SHOWN).map(|source| scope.shown(source)).collect();
    let more = if linking.next().is_some() { ", and more" } else { "" };
    // A model that writes the note back must not copy this into it.
    Ok((!shown.is_empty()).then(|| format!("Not part of the file. Linked from: {}{more}", shown.join(", "))))
}
