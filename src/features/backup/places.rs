//! Where a backup goes on this machine, and the config that says so.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use crate::engine::config::{
    DEFAULT_FILE,
    env::{Env, read_text},
    file::{File, Folders},
    load,
};

/// What the command line says.
pub struct Wishes {
    pub config: PathBuf,
    pub notes_dir: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub members_dir: Option<PathBuf>,
    /// What is in the way is set aside.
    pub overwrite: bool,
}

pub struct Places {
    pub folders: Folders,
    /// The backup's config, with those folders.
    pub config_text: String,
    /// This machine has a config that somebody has written, and it stays.
    pub keeps_config: bool,
}

fn folders_in(text: &str, file: &Path, dotenv: &Path) -> Result<Folders> {
    let (table, error) = load::parse(file, text);
    ensure!(error.is_none(), error.unwrap_or_default());
    Ok(File::folders(&table, file, &Env::load(dotenv, &mut Vec::new())))
}

/// A config that is here already names the folders, and otherwise the backup's does. The command line wins over both.
/// `dotenv` holds what the config's `.env` will.
pub fn choose(wishes: &Wishes, backups_text: Option<&str>, dotenv: &Path, is_writable: bool) -> Result<Places> {
    let file = &wishes.config;
    let present = file.exists().then(|| read_text(file)).transpose()?;
    let text = backups_text.or(present.as_deref()).unwrap_or(DEFAULT_FILE);
    let is_written = present.as_ref().is_some_and(|present| present != DEFAULT_FILE);
    let keeps_config = is_written && !(wishes.overwrite && is_writable);
    let usual = match &present {
        Some(present) => folders_in(present, file, &file.with_file_name(".env"))?,
        None => folders_in(text, file, dotenv)?,
    };
    let state = wishes.state_dir.clone().unwrap_or(usual.state.clone());
    // Members' notes that were in the state go along with it.
    let members = usual.members.strip_prefix(&usual.state).map_or(usual.members.clone(), |inside| state.join(inside));
    let folders = Folders {
        notes: wishes.notes_dir.clone().unwrap_or(usual.notes.clone()),
        members: wishes.members_dir.clone().unwrap_or(members),
        state,
    };
    ensure!(
        folders.all().iter().all(|dir| dir.is_absolute()),
        "the config's folders cannot be worked out here; name them with --notes-dir, --state-dir and --members-dir"
    );
    ensure!(
        !keeps_config || folders == usual,
        "{} names other folders than the command line. Change them there, or add --overwrite to replace that config",
        file.display()
    );
    let mut document: DocumentMut = text.parse().ok().context("the config in the backup cannot be read")?;
    for (place, (key, wanted)) in Folders::KEYS.into_iter().zip(folders.all()).enumerate() {
        if folders_in(&document.to_string(), file, dotenv)?.all().get(place) != Some(&wanted) {
            document[key] = toml_edit::value(wanted.to_string_lossy().replace("${", "$${"));
        }
    }
    Ok(Places { folders, config_text: document.to_string(), keeps_config })
}
