//! Which files hold outside content: what Evie has saved from outside, and other people's text.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use regex::Regex;
use rustix::fs::OFlags;

use super::{MAX_TEXT_BYTES, line_hash, text_of};
use crate::{
    engine::{
        files::{handle::Notes, history::scan},
        people::viewer::Viewer,
        policy::{Effect, ToolCall},
        trust::Trust,
    },
    sys::{
        format::Format,
        markdown::{front_matter, note},
        pattern::regex,
        safe_fs, text,
    },
};

const HEAD_BYTES: u64 = 4000;

/// As Evie and Obsidian's clipper write it into the front matter of a page, and Evie into that of a route's result.
static SOURCE: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?m)^(?:source|url): *["']?(?:https?://|route )"#));
/// As Evie names an attachment.
static DATED: LazyLock<Regex> = LazyLock::new(|| regex(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}-"));

/// Whether a text says that it, or a note in it, is from outside.
pub fn is_clipped(text: &str) -> bool {
    SOURCE.is_match(text)
}

/// Whether its name alone is long enough to hold an order.
pub fn is_wordy(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.len() > 40)
}

pub struct OutsideFiles<'a> {
    viewer: &'a Viewer,
    /// By real path: the hashes of the lines from outside. Without any, all of the file or folder is.
    recorded: HashMap<PathBuf, Vec<i64>>,
    /// All that is in these is other people's text, or quotes it.
    folders: Vec<PathBuf>,
}

impl<'a> Notes<'a> {
    pub fn outside_files(self) -> Result<OutsideFiles<'a>> {
        // A command such as `evie search` cannot write, and a full disk must not stop a search.
        if let Err(error) = self.record_authors() {
            tracing::debug!("the authors of the latest changes are not recorded: {error:#}");
        }
        let (files, members) = self.store.run_blocking(|db| Ok((db.outside_files()?, db.members()?)))?;
        let viewer = self.viewer;
        let mut roots = HashMap::new();
        let mut recorded = HashMap::new();
        for file in files.into_iter().filter(|file| viewer.sees_workspace(&file.workspace)) {
            let root = roots.entry(file.workspace).or_insert_with_key(|key| viewer.workspace_root(key));
            recorded.extend(root.as_ref().map(|root| (root.join(file.path), file.hashes)));
        }
        let uploads = viewer.hooks().flat_map(|hooks| hooks.outside_folders(viewer, None));
        let log = Some(viewer.notes.log_dir.clone()).filter(|dir| !dir.starts_with(&viewer.config.state_dir));
        let mut folders = Vec::from_iter(uploads.chain(log).filter_map(|folder| safe_fs::real_path(&folder).ok()));
        if !members.is_empty() {
            folders.extend(viewer.shared_path());
        }
        Ok(OutsideFiles { viewer, recorded, folders })
    }
}

impl OutsideFiles<'_> {
    /// It may read the file.
    pub fn trust_of(&self, real: &Path) -> Trust {
        self.trust_by(real, |hashes| has_any_line(real, hashes))
    }

    /// For one line of it, such as a checkbox.
    pub fn trust_of_line(&self, real: &Path, line: &str) -> Trust {
        self.trust_by(real, |hashes| hashes.is_empty() || line_hash(line).is_some_and(|hash| hashes.contains(&hash)))
    }

    fn trust_by(&self, real: &Path, has_outside_line: impl Fn(&[i64]) -> bool) -> Trust {
        let read = ToolCall { tool: "read", subject: &real.to_string_lossy(), effect: Effect::None, host: None };
        let is_outside = read.matches(&self.viewer.config.security.outside_content)
            || self.folders.iter().any(|folder| real.starts_with(folder))
            || real.ancestors().skip(1).any(|folder| self.recorded.get(folder).is_some_and(Vec::is_empty))
            || self.records_of(real).any(has_outside_line)
            || says_so_itself(real);
        if is_outside { Trust::Outside } else { Trust::Own }
    }

    /// The lowest of these files'.
    pub fn trust_of_all<'p>(&self, files: impl IntoIterator<Item = &'p Path>) -> Trust {
        if files.into_iter().any(|real| self.trust_of(real) < Trust::Own) { Trust::Outside } else { Trust::Own }
    }

    /// Its own record, and that of any file of its name that is gone: somebody may have moved it by hand.
    fn records_of(&self, real: &Path) -> impl Iterator<Item = &[i64]> {
        let is_it = move |path: &Path| path == real || (path.file_name() == real.file_name() && !path.exists());
        self.recorded.iter().filter(move |(path, _)| is_it(path)).map(|(_, hashes)| hashes.as_slice())
    }

    /// Every file that is on record, or in a folder of other people's. Some may have lost their outside content since.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let (folders, mut files): (Vec<_>, Vec<_>) = self.recorded.keys().cloned().partition(|path| path.is_dir());
        for folder in folders.iter().chain(&self.folders) {
            files.extend(scan::visible_files(folder, &[]).into_iter().flatten().map(|entry| folder.join(entry.path)));
        }
        files
    }
}

/// What cannot be read as a text counts as a whole.
fn has_any_line(real: &Path, hashes: &[i64]) -> bool {
    let text = || text_of(&safe_fs::read(real, MAX_TEXT_BYTES).ok()?);
    hashes.is_empty() || text().is_none_or(|text| text.lines().filter_map(line_hash).any(|hash| hashes.contains(&hash)))
}

/// This also holds for what another program has clipped, and for what has been renamed on another device.
fn says_so_itself(real: &Path) -> bool {
    let name = real.file_name().map(OsStr::to_string_lossy).unwrap_or_default();
    if !note::is_markdown(&name) {
        return Format::by_name(real).is_some() && DATED.is_match(&name);
    }
    let mut head = Vec::new();
    let _ = safe_fs::open(real, OFlags::RDONLY).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    let head = text::decode_file(&head);
    head.get(..front_matter::length(&head)).is_some_and(is_clipped)
}
