//! Merges front matter by its keys. Lines that are merely joined would give a key twice, which no program reads.

use std::collections::HashSet;

use crate::sys::{markdown::front_matter, merge, text};

/// A top-level key with all its lines.
#[derive(Clone, PartialEq)]
struct Property {
    key: String,
    lines: Vec<u8>,
}

/// Its first and last lines, and what is between them. A note without front matter has none of the three.
#[derive(Default)]
struct FrontMatter {
    opening: Vec<u8>,
    properties: Vec<Property>,
    closing: Vec<u8>,
}

pub struct Parts<'a> {
    pub front: &'a [u8],
    pub body: &'a [u8],
}

/// The front matter, with any byte order mark, and the rest.
pub fn split(note: &[u8]) -> Parts<'_> {
    let may_have_it = note.strip_prefix("\u{feff}".as_bytes()).unwrap_or(note).starts_with(b"---");
    let length = if may_have_it { front_matter::length(&text::decode_in_place(note)) } else { 0 };
    match note.split_at_checked(length) {
        Some((front, body)) if front.ends_with(b"\n") || front.ends_with(b"-") => Parts { front, body },
        _ => Parts { front: b"", body: note },
    }
}

fn key_of(line: &[u8]) -> Option<String> {
    let line = text::decode(line);
    let (key, _) = line.split_once(": ").or(line.trim_end().strip_suffix(':').map(|key| (key, "")))?;
    let is_top_level = !key.starts_with([' ', '\t', '#']) && !key.starts_with("- ");
    is_top_level.then(|| key.trim().trim_matches(['"', '\'']).to_owned())
}

impl FrontMatter {
    fn parse(front: &[u8]) -> Self {
        let lines = Vec::from_iter(front.split_inclusive(|byte| *byte == b'\n'));
        let [opening, inside @ .., closing] = lines.as_slice() else { return Self::default() };
        let mut properties: Vec<Property> = Vec::new();
        for line in inside {
            match (key_of(line), properties.last_mut()) {
                (None, Some(last)) => last.lines.extend(*line),
                (key, _) => properties.push(Property { key: key.unwrap_or_default(), lines: line.to_vec() }),
            }
        }
        Self { opening: opening.to_vec(), properties, closing: closing.to_vec() }
    }

    fn get(&self, key: &str) -> Option<&Vec<u8>> {
        self.properties.iter().find(|property| property.key == key).map(|property| &property.lines)
    }

    fn repeats_a_key(&self) -> bool {
        HashSet::<_>::from_iter(self.properties.iter().map(|property| &property.key)).len() < self.properties.len()
    }

    fn bytes(&self) -> Vec<u8> {
        let lines = self.properties.iter().map(|property| &property.lines);
        [&self.opening].into_iter().chain(lines).chain([&self.closing]).flatten().copied().collect()
    }
}

pub fn repeats_a_key(note: &[u8]) -> bool {
    FrontMatter::parse(split(note).front).repeats_a_key()
}

/// A key's lines with the changes of both sides. The outer `None` is a clash, and the inner one no such key.
fn both_values(base: Option<&Vec<u8>>, ours: Option<&Vec<u8>>, theirs: Option<&Vec<u8>>) -> Option<Option<Vec<u8>>> {
    if ours == base || ours == theirs {
        return Some(theirs.cloned());
    }
    if theirs == base {
        return Some(ours.cloned());
    }
    // Only a list, with an item on each line, can take the changes of both.
    let (ours, theirs) = (ours?, theirs?);
    let head = ours.split_inclusive(|byte| *byte == b'\n').next()?;
    let is_list = |lines: &[u8]| {
        let items = lines.strip_prefix(head).map(text::decode);
        items.is_some_and(|items| items.lines().all(|item| item.trim_start().starts_with("- ")))
    };
    let indents = |lines: &[u8]| {
        Vec::from_iter(text::decode(lines).lines().skip(1).map(|item| item.len() - item.trim_start().len()))
    };
    if !is_list(ours) || !is_list(theirs) {
        return None;
    }
    let merged = merge::by_lines(base.map_or(head, Vec::as_slice), ours, theirs)?;
    indents(&merged).windows(2).all(|pair| pair.first() == pair.last()).then_some(Some(merged))
}

/// `None` where both sides have changed one key in ways that cannot stand together.
pub fn both(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if ours == base || ours == theirs {
        return Some(theirs.into());
    }
    if theirs == base {
        return Some(ours.into());
    }
    let [base, ours, theirs] = [base, ours, theirs].map(FrontMatter::parse);
    if [&base, &ours, &theirs].iter().any(|side| side.repeats_a_key()) {
        return None;
    }
    // A key that only they have comes after the one that it follows there.
    let mut keys = Vec::from_iter(ours.properties.iter().map(|property| &property.key));
    let mut place = 0;
    for Property { key, .. } in &theirs.properties {
        if !keys.contains(&key) {
            keys.insert(place, key);
        }
        place = keys.iter().position(|known| *known == key)? + 1;
    }
    let mut properties = Vec::new();
    for key in keys {
        let lines = both_values(base.get(key), ours.get(key), theirs.get(key))?;
        properties.extend(lines.map(|lines| Property { key: key.clone(), lines }));
    }
    let one_has_none = ours.opening.is_empty() || theirs.opening.is_empty();
    let frame = if ours.opening.is_empty() { theirs } else { ours };
    Some(if properties.is_empty() && one_has_none { Vec::new() } else { FrontMatter { properties, ..frame }.bytes() })
}

/// A note that git has merged by lines, with each key once: as `side` has it, or with `is_wanted` false, as the other
/// side has. `None` unless the merge has repeated a key.
pub fn with_each_key_once(merged: &[u8], side: &[u8], is_wanted: bool) -> Option<Vec<u8>> {
    let Parts { front, body } = split(merged);
    let (mut front, side) = (FrontMatter::parse(front), FrontMatter::parse(split(side).front));
    if !front.repeats_a_key() || side.repeats_a_key() {
        return None;
    }
    let all = std::mem::take(&mut front.properties);
    for Property { key, lines } in &all {
        let mut rivals = all.iter().filter(|other| other.key == *key);
        let chosen = rivals.find(|other| (side.get(key) == Some(&other.lines)) == is_wanted);
        if front.get(key).is_none() {
            front.properties.push(Property { key: key.clone(), lines: chosen.map_or(lines, |it| &it.lines).clone() });
        }
    }
    Some([&front.bytes(), body].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let note = |front: &str| if front.is_empty() { "text\n".into() } else { format!("---\n{front}---\ntext\n") };
        let merged = merge::both(note(base).as_bytes(), note(ours).as_bytes(), note(theirs).as_bytes())?;
        Some(String::from_utf8(merged).unwrap().replace("---\n", "|").replace("text\n", ""))
    }

    #[test]
    fn keys_merge_one_by_one_and_none_comes_twice() {
        assert_eq!(both("a: 1\n", "a: 1\nstatus: open\n", "status: done\na: 1\n"), None);
        assert_eq!(both("", "status: open\n", "status: done\n"), None);
        assert_eq!(both("", "a: 1\n", "b: 2\n").unwrap(), "|b: 2\na: 1\n|");
        assert_eq!(both("a: 1\n", "a: 1\nb: 2\n", "b: 2\na: 3\n").unwrap(), "|a: 3\nb: 2\n|");
        assert_eq!(
            both("t:\n  - a\n", "t:\n  - a\n  - b\n", "t:\n  - a\nx: 1\n").unwrap(),
            "|t:\n  - a\n  - b\nx: 1\n|"
        );
        assert_eq!(both("", "t:\n  - a\n", "t:\n  - b\n").unwrap(), "|t:\n  - b\n  - a\n|");
        assert_eq!(both("", "t:\n  - a\n", "t:\n- b\n"), None);
        assert_eq!(both("a: 1\n", "", "a: 1\nb: 2\n").unwrap(), "|b: 2\n|");
        assert_eq!(both("a: 1\n", "", "a: 2\n"), None);
    }

    #[test]
    fn new_front_matter_stays_above_a_new_first_line() {
        let merged = merge::both(b"text\n", b"---\na: 1\n---\ntext\n", b"# Title\ntext\n");
        assert_eq!(merged.unwrap(), b"---\na: 1\n---\n# Title\ntext\n");
    }
}
