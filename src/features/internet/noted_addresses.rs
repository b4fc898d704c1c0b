//! Finds web addresses in the notes, and tells those that the model has put there from the others.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::Duration,
};

use anyhow::Result;

use crate::{
    engine::{
        config::agent::Agent,
        files::{
            authors::{MAX_TEXT_BYTES, text_of},
            handle::Notes,
            scope::Scope,
            workspace::Workspace,
        },
        trust::provenance::{Provenance, SeenIn},
    },
    features::notes::all_files,
    sys::{address, markdown::note, safe_fs},
};

const PATIENCE: Duration = Duration::from_millis(500);

/// An address that stands in a note.
pub struct NotedAddress {
    pub provenance: Provenance,
    /// As the agent would write it.
    pub note: String,
}

/// Those of `keys` that stand in a note that the agent may read. It reads every note, if need be.
pub fn find_addresses(notes: Notes, agent: &Agent, keys: &HashSet<String>) -> Result<HashMap<String, NotedAddress>> {
    let scope = Scope::of(notes.viewer, agent)?;
    let hosts = HashSet::<_>::from_iter(keys.iter().filter_map(|key| key.split(['/', '?', ':']).next()));
    let mut found = HashMap::new();
    for file in all_files(notes, PATIENCE)?.iter().filter(|file| note::is_markdown(file) || file.ends_with(".txt")) {
        let real = Path::new(file);
        let read = || safe_fs::read(real, MAX_TEXT_BYTES).ok();
        if found.len() == keys.len() {
            break;
        }
        if !scope.includes(real) || read().is_none_or(|bytes| keys_among(&bytes, &hosts, keys).is_empty()) {
            continue;
        }
        // No command begins or ends while this is held.
        let lock = notes.lock();
        let Some(bytes) = read() else { continue };
        let is_accounted_for = is_accounted_for(notes, real, &bytes)?;
        drop(lock);
        notes.record_authors()?;
        for key in keys_among(&bytes, &hosts, keys) {
            let is_written = !is_accounted_for || notes.store.run_blocking(|db| db.is_written_address(&key))?;
            let provenance = if is_written { Provenance::Composed } else { Provenance::Seen(SeenIn::Note) };
            found.insert(key, NotedAddress { provenance, note: scope.shown(real) });
        }
    }
    Ok(found)
}

/// Whether the journal has all that a turn may have done to this file. It lacks what a command is still doing.
fn is_accounted_for(notes: Notes, real: &Path, bytes: &[u8]) -> Result<bool> {
    let Some((workspace, path)) = Workspace::holding(notes.viewer, real)? else { return Ok(false) };
    if workspace.is_clone(notes.viewer) || notes.viewer.notes.excludes(path) {
        return Ok(false);
    }
    for call in notes.store.run_blocking(|db| db.open_calls())? {
        let root = notes.viewer.workspace_root(&call.workspace);
        let Some(path) = root.as_ref().and_then(|root| real.strip_prefix(root).ok()) else { continue };
        let seen = notes.store.run_blocking(|db| db.seen(&call.workspace, Some(&[path])))?;
        if notes.repository()?.content(seen.values().next().map(|seen| seen.version))? != bytes {
            return Ok(false);
        }
    }
    Ok(true)
}

/// It goes line by line, as the record of what was written does.
fn keys_among(bytes: &[u8], hosts: &HashSet<&str>, wanted: &HashSet<String>) -> Vec<String> {
    let names_a_host = |text: &&str| {
        let text = text.to_ascii_lowercase();
        hosts.iter().any(|host| text.contains(host))
    };
    let text = text_of(bytes).filter(|text| names_a_host(&text.as_str())).unwrap_or_default();
    text.lines().filter(names_a_host).flat_map(address::keys_in).filter(|key| wanted.contains(key)).collect()
}
