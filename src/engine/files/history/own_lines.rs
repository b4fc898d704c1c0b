//! A merge knows a line only by its text and its place. These rules mend an undo where that is not enough.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::later::Removal;
use crate::sys::{
    markdown::note::Note,
    merge::{apply, edits, lines},
    text,
};

/// How often each line that is not empty stands in a text.
#[derive(Clone, Default)]
struct Counts(HashMap<String, isize>);

impl Counts {
    fn of(content: &[u8]) -> Self {
        Self::default().plus(content, 1)
    }

    fn plus(mut self, content: &[u8], times: isize) -> Self {
        for line in lines(content).into_iter().map(words).filter(|line| !line.is_empty()) {
            *self.0.entry(line).or_default() += times;
        }
        self
    }

    fn get(&self, line: &str) -> isize {
        self.0.get(line).copied().unwrap_or(0)
    }
}

fn words(line: &[u8]) -> String {
    text::decode(line).trim_end().into()
}

/// A text that a turn has changed, and others after it.
pub struct EditedText<'a> {
    /// The text before and after each step of the turn.
    pub steps: &'a [[Vec<u8>; 2]],
    pub now: &'a [u8],
}

impl EditedText<'_> {
    /// `merged` without those of the turn's lines that have moved. `None` if its lines cannot be told from others'.
    pub fn without_own_lines(
        &self,
        merged: &[u8],
        removals_of: impl for<'l> FnOnce(&HashSet<&'l str>) -> Result<HashMap<&'l str, Removal>>,
    ) -> Result<Option<Vec<u8>>> {
        let added = self.steps.iter().fold(Counts::default(), |added, [old, new]| added.plus(new, 1).plus(old, -1));
        let now = Counts::of(self.now);
        let taken = now.clone().plus(merged, -1);
        let concerned = now.0.keys().map(String::as_str).filter(|line| taken.get(line) > 0 || added.get(line) > 0);
        let concerned = HashSet::from_iter(concerned);
        let removals = removals_of(&concerned)?;
        let mut moved = HashSet::new();
        for line in concerned {
            let is_missed = taken.get(line) < added.get(line);
            match removals.get(line) {
                // The turn's line has gone, and this one has come later.
                Some(Removal::All) if taken.get(line) > 0 => return Ok(None),
                None if is_missed && now.get(line) == added.get(line) => _ = moved.insert(line),
                None if is_missed => return Ok(None),
                _ => {}
            }
        }
        let staying = lines(merged).into_iter().filter(|line| !moved.contains(words(line).as_str()));
        Ok(Some(Vec::from_iter(staying).concat()))
    }

    /// `undone` with the headings under which others have written since. `None` if it takes an item of a list that
    /// they have put more under, since that would then belong to the item above.
    pub fn with_headings_in_use(&self, undone: &[u8]) -> Option<Vec<u8>> {
        let Some(edits) = edits(self.now, undone) else { return Some(undone.into()) };
        let taken = HashSet::<_>::from_iter(edits.iter().filter(|(_, new)| new.is_empty()).map(|(at, _)| at.start));
        let known = self.steps.iter().fold(Counts::default(), |known, [_, new]| known.plus(new, 1));
        let texts = Vec::from_iter(lines(self.now).into_iter().map(words));
        let after = |at: usize| texts.iter().enumerate().skip(at + 1);
        let is_later = |(at, line): (usize, &String)| !taken.contains(&at) && !line.is_empty() && known.get(line) == 0;
        let indent = |line: &str| line.len() - line.trim_start().len();
        let headings = Note::parse(&text::decode_in_place(self.now)).headings;
        let mut kept = HashSet::new();
        for (at, line) in texts.iter().enumerate().filter(|(at, _)| taken.contains(at)) {
            let is_item = ["- ", "* ", "+ "].iter().any(|mark| line.trim_start().starts_with(mark));
            if is_item && after(at).take_while(|(_, next)| indent(next) > indent(line)).any(is_later) {
                return None;
            }
            if !line.starts_with('#') {
                continue;
            }
            let Some(heading) = headings.get(&at) else { continue };
            let is_under_it = |(at, _): &(usize, _)| headings.get(at).is_none_or(|next| next.level > heading.level);
            if after(at).take_while(is_under_it).any(is_later) {
                let is_empty = |at: &usize| texts.get(*at).is_some_and(String::is_empty);
                kept.extend([at.saturating_sub(1), at + 1].into_iter().filter(is_empty).chain([at]));
            }
        }
        apply(self.now, edits.into_iter().filter(|(range, new)| !(new.is_empty() && kept.contains(&range.start))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_stays_only_for_what_others_have_put_under_it() {
        let (old, new) = ("# Mon\n- run\n", "# Mon\n- run\n\n# Tue\n- gym\n");
        for (later, expected) in [
            ("- dentist\n", Some("\n# Tue\n- dentist\n")),
            ("## Noon\n", Some("\n# Tue\n## Noon\n")),
            ("# Wed\n- swim\n", Some("# Wed\n- swim\n")),
            ("  - towel\n", None),
        ] {
            let (steps, now) = ([[old.into(), new.into()]], format!("{new}{later}"));
            let undone = EditedText { steps: &steps, now: now.as_bytes() }
                .with_headings_in_use(format!("{old}{later}").as_bytes());
            assert_eq!(undone, expected.map(|rest| format!("{old}{rest}").into()), "{later}");
        }
    }
}
