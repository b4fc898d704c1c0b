//! Merges two edits of one text. An undo is such a merge too.
//!
//! Unlike git's merge, this lets edits on neighbouring lines stand side by side: on a shopping list
//! the next edit is nearly always on the next line.

pub mod front_matter;

use std::{collections::HashSet, ops::Range};

use super::{diff, text};

/// Lines of the base, and what stands in their place.
type Edit<'a> = (Range<usize>, Vec<&'a [u8]>);

/// `current` without the step from `before` to `after`, or `None` where both touched the same lines
/// or no diff can be made.
pub fn revert(before: &[u8], after: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    let added_alone = before.is_empty().then(|| without_lines(current, after)).flatten();
    added_alone.or_else(|| both(after, current, before)).or_else(|| both_whatever_the_line_ends(after, before, current))
}

/// `content` without the last place that has just these lines.
pub fn without_lines(content: &[u8], unwanted: &[u8]) -> Option<Vec<u8>> {
    let (mut content, unwanted) = (lines(content), lines(unwanted));
    let start = content.windows(unwanted.len().max(1)).rposition(|window| window == unwanted)?;
    content.drain(start..start + unwanted.len());
    Some(content.concat())
}

/// The lines by which a text is known again. Empty ones do not count, and neither does a tick.
pub fn gist(content: &[u8]) -> HashSet<Vec<u8>> {
    if content.contains(&0) {
        return HashSet::new();
    }
    let unticked = |line: &str| line.split('✅').next().unwrap_or(line).trim().replacen("[x]", "[ ]", 1);
    text::decode_file(content).lines().map(unticked).filter(|line| !line.is_empty()).map(Into::into).collect()
}

/// Whether over half of the gist of `earlier` is in `content`.
pub fn has_most_of(content: &[u8], earlier: &[u8]) -> bool {
    let earlier = gist(earlier);
    2 * earlier.intersection(&gist(content)).count() > earlier.len()
}

/// `base` with the edits of both sides, or `None` where they touched the same lines or no diff can be made.
pub fn both(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if ours == base || theirs == base {
        return Some(if ours == base { theirs } else { ours }.into());
    }
    let [base, ours, theirs] = [base, ours, theirs].map(front_matter::split);
    let front = front_matter::both(base.front, ours.front, theirs.front)?;
    let body = by_lines(base.body, ours.body, theirs.body)?;
    let gap: &[u8] = if front.ends_with(b"-") && !body.is_empty() { b"\n" } else { b"" };
    Some([&front, gap, &body].concat())
}

/// A three-way merge line by line, which treats front matter as any other text.
pub fn by_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    merge(base, ours, theirs, false)
}

/// `ours`, with those edits of theirs that do not clash.
pub fn favouring(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    merge(base, ours, theirs, true)
}

/// With no byte order mark, and no CR at the end of a line. `None` unless it is UTF-8.
pub fn plain(content: &[u8]) -> Option<String> {
    str::from_utf8(content).ok().map(|_| text::decode(content).replace("\r\n", "\n"))
}

/// For where one side has also changed the end of every line. The result has those of `theirs`.
pub fn both_whatever_the_line_ends(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let merged = both(plain(base)?.as_bytes(), plain(ours)?.as_bytes(), plain(theirs)?.as_bytes())?;
    Some(text::in_style_of(theirs, &text::decode(&merged)).into())
}

fn merge(base: &[u8], ours: &[u8], theirs: &[u8], favours_ours: bool) -> Option<Vec<u8>> {
    // A missing final newline would make every appended line look like an edit of the line above.
    let ends_open = |content: &[u8]| !content.is_empty() && !content.ends_with(b"\n");
    let stays_open = if ends_open(ours) == ends_open(base) { ends_open(theirs) } else { ends_open(ours) };
    let newline: &[u8] = if base.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
    let closed = |content: &[u8]| [content, if ends_open(content) { newline } else { b"" }].concat();
    let open_lines = [ours, theirs].map(|side| lines(side).pop().filter(|line| ends_open(line)).map(closed));
    let [base, ours, theirs] = [base, ours, theirs].map(closed);
    let mut all = edits(&base, &theirs)?;
    let own = edits(&base, &ours)?;
    if favours_ours {
        let clashes = |lines: &Range<usize>| {
            let next = own.get(own.partition_point(|(own, _)| own.end <= lines.start));
            next.is_some_and(|(own, _)| own.start < lines.end)
        };
        all.retain(|(lines, _)| !clashes(lines));
    }
    all.extend(own);
    all.sort_by_key(|(range, _)| (range.start, range.end));
    // Lines that both have added in one place count once, also if one has added more.
    all.dedup_by(|later, earlier| {
        let ((later_place, later_lines), (earlier_place, earlier_lines)) = (&*later, &*earlier);
        let is_insertion = later_place == earlier_place && later_place.is_empty();
        if is_insertion && is_within(earlier_lines, later_lines) {
            // The earlier one is kept, so it must be the longer.
            std::mem::swap(later, earlier);
            return true;
        }
        later == earlier || (is_insertion && is_within(later_lines, earlier_lines))
    });
    let merged = apply(&base, all)?;
    // A line that came with its end keeps it, or the next one that is appended would join it.
    let stays_open = stays_open && open_lines.contains(&lines(&merged).pop().map(Into::into));
    match merged.strip_suffix(newline) {
        Some(open) if stays_open => Some(open.to_vec()),
        _ => Some(merged),
    }
}

/// `None` unless the edits are in order and apart.
pub fn apply<'a>(base: &[u8], edits: impl IntoIterator<Item = Edit<'a>>) -> Option<Vec<u8>> {
    let base = lines(base);
    let mut merged = Vec::new();
    let mut at = 0;
    for (range, replacement) in edits {
        merged.extend(base.get(at..range.start)?.concat());
        merged.extend(replacement.concat());
        at = range.end;
    }
    merged.extend(base.get(at..)?.concat());
    Some(merged)
}

/// Whether `all` begins or ends with `some`.
fn is_within(some: &[&[u8]], all: &[&[u8]]) -> bool {
    all.starts_with(some) || all.ends_with(some)
}

pub fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

pub fn edits<'a>(base: &[u8], edited: &'a [u8]) -> Option<Vec<Edit<'a>>> {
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
    let hunks = (0..patch.num_hunks()).map(edit).collect::<Option<Vec<_>>>()?;
    Some(hunks.into_iter().flat_map(line_by_line).collect())
}

/// Lines that are removed, or changed one for one, may have another's new line between them.
fn line_by_line((range, new): Edit) -> Vec<Edit> {
    if range.is_empty() || (!new.is_empty() && new.len() != range.len()) {
        return vec![(range, new)];
    }
    let mut new = new.into_iter();
    range.map(|at| (at..at + 1, Vec::from_iter(new.next()))).collect()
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
        assert_eq!(revert("tea", "tea\nmilk\n", "tea\nmilk\neggs\n").unwrap(), "tea\neggs\n");
        assert_eq!(revert("tea", "tea\nmilk\n", "tea\nmilk\neggs\r\n").unwrap(), "tea\neggs\r\n");
        assert_eq!(revert("tea", "tea\nmilk\n", "eggs\ntea\nmilk\n").unwrap(), "eggs\ntea");
        assert_eq!(revert("a\nb\nc\n", "a\nc\n", "A\nc\n").unwrap(), "A\nb\nc\n");
        assert_eq!(revert("tea\n", "tea\nmilk\n", "tea\noat milk\n"), None);
        assert_eq!(revert("a\n", "a\nb\nc\n", "a\nb\nmine\nc\n").unwrap(), "a\nmine\n");
        assert_eq!(revert("a\nb\n", "A\nB\n", "A\nmine\nB\n").unwrap(), "a\nmine\nb\n");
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
