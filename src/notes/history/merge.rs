//! Merges two edits of one text. An undo is such a merge too.
//!
//! Unlike git's merge, this lets edits on neighbouring lines stand side by side: on a shopping list
//! the next edit is nearly always on the next line.

use std::ops::Range;

use super::diff;

/// Lines of the base, and what stands in their place.
type Edit<'a> = (Range<usize>, Vec<&'a [u8]>);

/// `current` without the step from `before` to `after`, or `None` where both touched the same lines
/// or no diff can be made.
pub fn revert(before: &[u8], after: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    // A missing final newline would make every appended line look like an edit of the line above.
    let ends_open = |content: &[u8]| !content.is_empty() && !content.ends_with(b"\n");
    let stays_open = if ends_open(current) == ends_open(after) { ends_open(before) } else { ends_open(current) };
    let newline: &[u8] = if after.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
    let closed = |content: &[u8]| [content, if ends_open(content) { newline } else { b"" }].concat();
    let before = closed(before);
    let after = closed(after);
    let current = closed(current);

    let mut all = edits(&after, &before)?;
    all.extend(edits(&after, &current)?);
    all.sort_by_key(|(range, _)| (range.start, range.end));
    // Lines that both have added in one place count once, also if one has added more.
    all.dedup_by(|later, earlier| {
        let is_same_place = later.0 == earlier.0;
        let is_insertion = is_same_place && later.0.is_empty();
        if is_insertion && is_within(&earlier.1, &later.1) {
            std::mem::swap(later, earlier);
        }
        later == earlier || (is_insertion && is_within(&later.1, &earlier.1))
    });
    let base = lines(&after);
    let mut merged = Vec::new();
    let mut at = 0;
    for (range, replacement) in all {
        merged.extend(base.get(at..range.start)?.concat());
        merged.extend(replacement.concat());
        at = range.end;
    }
    merged.extend(base.get(at..)?.concat());
    Some(merged.strip_suffix(newline).filter(|_| stays_open).unwrap_or(&merged).to_vec())
}

/// `base` with the edits of both sides, or `None` where they touched the same lines or no diff can be made.
pub fn both(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    revert(theirs, base, ours)
}

/// Whether `all` begins or ends with `some`.
fn is_within(some: &[&[u8]], all: &[&[u8]]) -> bool {
    all.starts_with(some) || all.ends_with(some)
}

fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

fn edits<'a>(base: &[u8], edited: &'a [u8]) -> Option<Vec<Edit<'a>>> {
    let patch = diff::between(base, edited, 0)?;
    // A hunk counts from 1, and an empty side names the line before it.
    let range = |start: u32, count: u32| {
        let start = (start - count.min(1)) as usize;
        start..start + count as usize
    };
    let edited = lines(edited);
    let edit = |index| {
        let (hunk, _) = patch.hunk(index).ok()?;
        Some((
            range(hunk.old_start(), hunk.old_lines()),
            edited.get(range(hunk.new_start(), hunk.new_lines()))?.to_vec(),
        ))
    };
    (0..patch.num_hunks()).map(edit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn revert(before: &str, after: &str, current: &str) -> Option<String> {
        super::revert(before.as_bytes(), after.as_bytes(), current.as_bytes())
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn later_edits_stay_unless_they_touch_the_same_lines() {
        assert_eq!(revert("tea\n", "tea\nmilk\n", "tea\nmilk\neggs\n").unwrap(), "tea\neggs\n");
        assert_eq!(revert("tea", "tea\r\nmilk", "tea\r\nmilk\r\neggs").unwrap(), "tea\r\neggs");
        assert_eq!(revert("a\nb\nc\n", "a\nc\n", "A\nc\n").unwrap(), "A\nb\nc\n");
        assert_eq!(revert("tea\n", "tea\nmilk\n", "tea\noat milk\n"), None);
        assert_eq!(revert("a\n", "a\nb\nc\n", "a\nb\nmine\nc\n"), None);
    }

    #[test]
    fn lines_that_both_sides_add_in_one_place_are_all_kept_and_the_same_ones_only_once() {
        let both = |ours: &str, theirs: &str| super::both(b"a\n", ours.as_bytes(), theirs.as_bytes()).unwrap();
        assert_eq!(both("a\nb\n", "a\nc\n"), b"a\nc\nb\n");
        assert_eq!(both("a\nc\nb\n", "a\nc\n"), b"a\nc\nb\n");
        assert_eq!(both("a\nMon\nrun\n", "a\nMon\nswim\nTue\nrun\n"), b"a\nMon\nswim\nTue\nrun\nMon\nrun\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn with_no_later_edit_the_old_bytes_come_back(before in "[ab\n]{0,12}", after in "[ab\n]{0,12}") {
            prop_assert_eq!(revert(&before, &after, &after), Some(before));
        }
    }
}
