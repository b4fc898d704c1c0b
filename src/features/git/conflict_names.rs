//! The names of conflict copies.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use crate::sys::text;

/// With the mark and an ending, a name then stays within a file system's 255 bytes.
const MAX_STEM_BYTES: usize = 220;

const MARK: &str = " (conflict ";

/// `Note (conflict 1a2b3c4).md`, where `id` is hexadecimal.
pub fn copy_name(path: &Path, id: &str) -> PathBuf {
    marked_name(path, MARK, id)
}

pub fn marked_name(path: &Path, mark: &str, id: &str) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default();
    let length = stem.to_str().map_or(MAX_STEM_BYTES, |stem| stem.floor_char_boundary(MAX_STEM_BYTES));
    let mut name = OsString::from_vec(stem.as_encoded_bytes().iter().copied().take(length).collect());
    name.push(format!("{mark}{id:.7})"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// The note that this is a conflict copy of.
pub fn original(copy: &Path) -> Option<PathBuf> {
    let (stem, rest) = copy.file_name()?.to_str()?.rsplit_once(MARK)?;
    let (id, ending) = rest.split_once(')')?;
    let is_copy = id.len() == 7 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) && !stem.is_empty();
    is_copy.then(|| copy.with_file_name(format!("{stem}{ending}")))
}

pub fn is_copy(path: &Path) -> bool {
    original(path).is_some()
}

pub fn shown(path: &Path) -> String {
    text::one_line(&text::visible(&path.to_string_lossy()), 200)
}

#[cfg(test)]
#[test]
fn a_copy_leads_back_to_its_note() {
    for note in ["a/b.c.md", "README", ".gitignore", "Größe (1).md", "a (conflict 1234567).md"] {
        assert_eq!(original(&copy_name(note.as_ref(), "0123456789abcdef")), Some(note.into()));
    }
    assert!(!is_copy("War (conflict studies).md".as_ref()));
    assert!(copy_name(format!("{}.md", "é".repeat(126)).as_ref(), "0123456").to_str().unwrap().len() <= 255);
}
