//! Changes where the links of a note lead.

use std::collections::HashMap;

use super::{link::Link, note::Note};
use crate::sys::text;

/// Changes the targets for which `retarget` has a new one, and no other byte. Also returns how many.
pub fn rewrite(bytes: &[u8], retarget: impl Fn(&Link) -> Option<String>) -> (Vec<u8>, usize) {
    let text = text::decode_in_place(bytes);
    let note = Note::parse(&text);
    let mut new = Vec::new();
    let mut copied = 0;
    let mut count = 0;
    for link in &note.links {
        let Some(target) = retarget(link) else { continue };
        let mut written = link.spell(&target);
        if note.is_in_single_quotes(link, &text) {
            written = written.replace('\'', "''");
        }
        new.extend(bytes.get(copied..link.range.start).unwrap_or_default());
        new.extend(written.as_bytes());
        copied = link.range.end;
        count += 1;
    }
    new.extend(bytes.get(copied..).unwrap_or_default());
    (new, count)
}

/// What a move has done to the links of one note, to do the same to another version of it.
pub struct Relinking(HashMap<String, String>);

impl Relinking {
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let [old, new] = [old, new].map(|bytes| Note::parse(&text::decode_in_place(bytes)).links);
        let is_paired = old.len() == new.len();
        let targets = old.into_iter().zip(new).map(|(old, new)| (old.target, new.target));
        Self(targets.filter(|(old, new)| is_paired && old != new).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        rewrite(bytes, |link| self.0.get(&link.target).cloned()).0
    }
}
