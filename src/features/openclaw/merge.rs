//! Adds to a note what another version of it has. A line means something only under its headings, so it keeps them.

use std::collections::HashMap;

/// For lines that have no heading, which must not come to stand under one of the note's.
const NO_HEADING: &str = "# From OpenClaw";

/// A line with what is indented below it, a paragraph that begins with a line such as `Anna:`, or a block of code.
/// A heading is one too, without text.
struct Item<'a> {
    headings: Vec<&'a str>,
    text: String,
    starts_paragraph: bool,
}

fn level(line: &str) -> Option<usize> {
    let marks = line.chars().take_while(|c| *c == '#').count();
    (marks > 0 && line.trim_start_matches('#').starts_with(' ')).then_some(marks)
}

fn has_label(text: &str) -> bool {
    text.lines().next().is_some_and(|line| line.ends_with(':'))
}

fn items(text: &str) -> Vec<Item<'_>> {
    let (mut items, mut headings) = (Vec::<Item>::new(), Vec::<&str>::new());
    let (mut is_in_code, mut starts_paragraph) = (false, true);
    for line in text.lines().map(str::trim_end) {
        let belongs_to = |item: &&mut Item| {
            let is_labelled = has_label(&item.text) && !starts_paragraph && !line.is_empty() && level(line).is_none();
            is_in_code || is_labelled || (!item.text.is_empty() && line.starts_with([' ', '\t']))
        };
        if let Some(item) = items.last_mut().filter(belongs_to) {
            item.text.extend(["\n", line]);
        } else if let Some(own) = level(line) {
            headings.retain(|heading| level(heading) < Some(own));
            headings.push(line);
            items.push(Item { headings: headings.clone(), text: String::new(), starts_paragraph });
        } else if !line.is_empty() {
            items.push(Item { headings: headings.clone(), text: line.trim_start().into(), starts_paragraph });
        }
        is_in_code ^= line.trim_start().starts_with("```");
        starts_paragraph = line.is_empty();
    }
    items
}

/// Whether what stands under `headings` means the same under `place`. A note's title makes no difference.
fn fits(headings: &[&str], place: &[&str]) -> bool {
    let is_title = |heading: &&str| level(heading) == Some(1);
    place.ends_with(headings) && (!headings.is_empty() || place.iter().all(is_title))
}

/// `present`, followed by what it lacks of `new`.
pub fn merged(present: &str, new: &str) -> String {
    let (known, new) = (items(present), items(new));
    let mut places = HashMap::<_, Vec<_>>::new();
    known.iter().for_each(|item| places.entry(&item.text).or_default().push(&item.headings));
    let mut place = known.last().map_or(&[][..], |item| &item.headings);
    let mut blocks = Vec::<String>::new();
    for (at, item) in new.iter().enumerate() {
        let is_known = places.get(&item.text).into_iter().flatten().any(|place| fits(&item.headings, place));
        let comes_with_next =
            item.text.is_empty() && new.get(at + 1).is_some_and(|next| next.headings.starts_with(&item.headings));
        if is_known || comes_with_next {
            continue;
        }
        if !fits(&item.headings, place) {
            place = if item.headings.is_empty() { &[NO_HEADING] } else { &item.headings };
            blocks.push(format!("{}\n{}", place.join("\n"), item.text).trim_end().into());
        } else if let Some(block) =
            blocks.last_mut().filter(|block| !item.starts_paragraph && !block.contains(":\n") && !block.ends_with(':'))
        {
            block.extend(["\n", &item.text]);
        } else {
            blocks.push(item.text.clone());
        }
    }
    let end_of_line = if blocks.is_empty() || present.ends_with('\n') { "" } else { "\n" };
    format!("{present}{end_of_line}{}", String::from_iter(blocks.iter().map(|block| format!("\n{block}\n"))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::merged;

    #[test]
    fn a_note_gets_only_the_lines_that_it_lacks() {
        let new = "# Memory\n- Likes tea\n- Has a cat\n\n```sh\nls\n```\n";
        assert_eq!(merged("# Memory\n- Likes tea", new), "# Memory\n- Likes tea\n\n- Has a cat\n\n```sh\nls\n```\n");
    }

    #[test]
    fn a_line_stays_with_whom_it_is_about() {
        let present = "## Carl\n- No nuts\n";
        let added = |new| merged(present, new).strip_prefix(present).unwrap().to_owned();
        assert_eq!(added("## Anna\n- No nuts\n## Carl\n- No nuts\n- Tea"), "\n## Anna\n- No nuts\n\n## Carl\n- Tea\n");
        assert_eq!(added("- No nuts"), "\n# From OpenClaw\n- No nuts\n");
        assert_eq!(added("- Ben\n  - No nuts"), "\n# From OpenClaw\n- Ben\n  - No nuts\n");
        assert_eq!(added("Ben:\n- No nuts"), "\n# From OpenClaw\nBen:\n- No nuts\n");
    }

    fn note() -> impl Strategy<Value = String> {
        let lines = vec![
            "# A",
            "## B",
            "## C",
            "### D",
            "E:",
            "- one",
            "- two",
            "- one\n  - below",
            "Prose",
            "",
            "```\n# x\n```",
        ];
        prop::collection::vec(prop::sample::select(lines), 0..10).prop_map(|lines| lines.join("\n"))
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn merging_again_adds_nothing(present in note(), new in note()) {
            let once = merged(&present, &new);
            prop_assert!(once.starts_with(&present));
            prop_assert_eq!(&merged(&once, &new), &once);
        }
    }
}
