//! One tar file with all that a new machine needs, and the way back from it.
//!
//! The state is at the top of the file, as in 0.2.0's backups, which hold nothing else. The rest is under `BESIDE`.

mod archive;
mod head;
mod moves;
mod places;
mod restore;
mod variables;
mod write;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{engine::config::file::Folders, sys::timing::Time};

pub use self::{
    places::Wishes,
    restore::restore,
    write::{Contents, is_backup, write},
};

const BESIDE: &str = "beside-the-state";
/// The first entry: an [`About`].
const ABOUT: &str = "about.json";
/// What stood in the config's folder.
const CONFIG: &str = "config";
const CONFIG_FILE: &str = "config.toml";
/// The variables that came from the environment, as lines for a `.env`.
const ENVIRONMENT: &str = "environment";
/// Scripts and keys from other places, by their whole paths.
const ELSEWHERE: &str = "elsewhere";
const NOTES: &str = "notes";
/// The last entry, so that a file that was cut short is known. It lists the contents.
const END: &str = "contents.txt";
/// In the state, with the time after it: what a restore has replaced.
const SET_ASIDE: &str = "before-restore-";

/// The start of the name of a folder into which a restore unpacks.
const STAGING: &str = ".evie-restore-";

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
}

#[derive(Serialize, Deserialize)]
struct About {
    version: String,
    made: Time,
    folders: Folders,
    has_notes: bool,
    elsewhere: Vec<PathBuf>,
}
