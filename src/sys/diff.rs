//! Line diffs, within a bound on their time and memory.

use anyhow::Result;
use git2::{DiffOptions, Patch};

use super::text;

/// For each side. The work grows faster than the lines do.
const MAX_LINES: usize = 100_000;

/// `None` for content that is not text, or has too many lines.
pub fn between<'a>(old: &'a [u8], new: &'a [u8], context_lines: u32) -> Option<Patch<'a>> {
    let is_fit = |side: &[u8]| !side.contains(&0) && side.iter().filter(|byte| **byte == b'\n').count() <= MAX_LINES;
    let mut options = DiffOptions::new();
    options.context_lines(context_lines).force_text(true);
    // Or a blank line may be taken for the one that stayed, and the line beside it for changed.
    options.patience(true);
    (is_fit(old) && is_fit(new)).then(|| Patch::from_buffers(old, None, new, None, Some(&mut options)).ok())?
}

pub fn hunks(old: &[u8], new: &[u8]) -> Result<String> {
    let Some(mut patch) = between(old, new, 2) else { return Ok(String::new()) };
    let patch = patch.to_buf()?;
    let patch = text::decode(&patch);
    Ok(patch.lines().skip_while(|line| !line.starts_with("@@")).flat_map(|line| [line, "\n"]).collect())
}

/// A line of a diff, for the front ends that colour them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiffLine {
    /// Names the file whose changes follow.
    File,
    /// Says where in the file they are.
    Place,
    Added,
    Removed,
    Unchanged,
}

impl DiffLine {
    pub fn of(line: &str) -> Self {
        match line.chars().next() {
            Some('=') => Self::File,
            Some('@' | '\\') => Self::Place,
            Some('+') => Self::Added,
            Some('-') => Self::Removed,
            _ => Self::Unchanged,
        }
    }
}
