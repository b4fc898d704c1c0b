//! The YAML at the top of a note.

use std::collections::BTreeMap;

use yaml_rust2::parser::{Event, Parser};

/// How many bytes the byte order mark and the front matter take, with its two lines of dashes.
pub fn length(text: &str) -> usize {
    let mark = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut lines = text.trim_start_matches('\u{feff}').split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| line.trim_end() == "---") else { return mark };
    let mut length = mark + first.len();
    for line in lines {
        length += line.len();
        if line.trim_end() == "---" {
            return length;
        }
    }
    mark
}

/// The values under each top-level key, which is in lower case. Faulty YAML gives what stands before the fault.
pub fn properties(front_matter: &str) -> BTreeMap<String, Vec<String>> {
    let mut properties = BTreeMap::<_, Vec<_>>::new();
    let mut parser = Parser::new_from_str(front_matter.trim_start_matches('\u{feff}'));
    let mut depth = 0;
    let mut key: Option<String> = None;
    while let Ok((event, _)) = parser.next_token() {
        match (event, &key) {
            (Event::DocumentEnd | Event::StreamEnd, _) => break,
            (Event::MappingStart(..) | Event::SequenceStart(..), _) => depth += 1,
            (Event::MappingEnd | Event::SequenceEnd, _) => depth -= 1,
            (Event::Scalar(name, ..), None) => {
                key = Some(name.to_lowercase());
                continue;
            }
            (Event::Scalar(value, ..), Some(key)) if !value.is_empty() => {
                properties.entry(key.clone()).or_default().push(value)
            }
            _ => {}
        }
        if depth == 1 {
            key = None;
        }
    }
    properties
}
