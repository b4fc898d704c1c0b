//! Reads a Markdown note.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use chrono::NaiveDate;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::{
    checkbox::{self, Checkbox},
    front_matter,
    link::{self, Link},
    passage::{self, Passage},
};
use crate::sys::{pattern::regex, words};

static TAG: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[ \t\n])#([\p{L}\p{M}\p{N}_/-]+)"));
static BLOCK_ID: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)(?:^| )(\^[A-Za-z0-9-]+)[ \r]*$"));

const MAX_LABEL_BYTES: usize = 500;

#[derive(Debug, Default)]
pub struct Note {
    /// The title of its front matter, and its aliases.
    pub titles: Vec<String>,
    pub tags: Vec<String>,
    pub date: Option<NaiveDate>,
    /// In the order of the text.
    pub links: Vec<Link>,
    /// By line, from 0.
    pub checkboxes: BTreeMap<usize, Checkbox>,
    pub headings: BTreeMap<usize, Heading>,
    /// Where the text after the front matter starts.
    pub body_start: usize,
}

#[derive(Debug)]
pub struct Heading {
    pub level: usize,
    pub text: String,
}

pub fn is_markdown(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| ["md", "markdown"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
}

/// Links to a heading ignore its case and its punctuation.
pub fn anchor_key(anchor: &str) -> String {
    words::for_index(anchor.rsplit('#').next().unwrap_or(anchor))
}

impl Note {
    pub fn parse(text: &str) -> Self {
        let body_start = front_matter::length(text);
        let mut note = Self { body_start, ..Self::default() };
        note.read_front_matter(text.get(..body_start).unwrap_or_default());
        note.read_body(text);
        note.links.sort_by_key(|link| link.range.start);
        note.links.dedup_by(|next, first| next.range.start < first.range.end);
        note
    }

    pub fn passages(&self, text: &str) -> Vec<Passage> {
        passage::split(text.trim_start_matches('\u{feff}'), |line| self.headings.get(&line).map(|it| it.text.as_str()))
    }

    /// The [`anchor_key`] of each heading and block that a link can lead to.
    pub fn anchors(&self, text: &str) -> Vec<String> {
        let blocks = BLOCK_ID.captures_iter(text).map(|found| anchor_key(&found[1]));
        self.headings.values().map(|heading| anchor_key(&heading.text)).chain(blocks).collect()
    }

    /// Whether the link is a value of the front matter that YAML would end at an apostrophe.
    pub fn is_in_single_quotes(&self, link: &Link, text: &str) -> bool {
        let before = text.get(..link.range.start).unwrap_or_default();
        link.range.start < self.body_start && (before.ends_with("'[[") || before.ends_with("'![["))
    }

    fn read_front_matter(&mut self, yaml: &str) {
        let properties = front_matter::properties(yaml);
        let values = |keys: &'static [&str]| keys.iter().filter_map(|key| properties.get(*key)).flatten();
        self.titles = values(&["title", "aliases", "alias"]).cloned().collect();
        let tags = values(&["tags", "tag"]).flat_map(|value| value.split([',', ' ', '#']));
        self.tags = tags.filter(|tag| !tag.is_empty()).map(String::from).collect();
        self.date = values(&["date", "created"]).find_map(|value| checkbox::find_date(value));
        for mut link in link::wikilinks(yaml, 0) {
            if self.is_in_single_quotes(&link, yaml) {
                link.target = link.target.replace("''", "'");
            }
            self.links.push(link);
        }
        let mut offset = 0;
        for line in yaml.split_inclusive('\n') {
            // Without its indent, which would make it code.
            let unindented = line.trim_start();
            for (event, range) in Parser::new(unindented).into_offset_iter() {
                self.links.extend(inline_link(&event, unindented, range, offset + line.len() - unindented.len()));
            }
            offset += line.len();
        }
    }

    fn read_body(&mut self, text: &str) {
        let offset = self.body_start;
        let body = text.get(offset..).unwrap_or_default();
        let line_starts: Vec<_> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let line_at = |at: usize| line_starts.partition_point(|start| *start <= offset + at) - 1;
        let lines: Vec<_> = text.lines().collect();
        let commented = commented_lines(&lines);

        let parser = Parser::new_ext(body, Options::ENABLE_FOOTNOTES);
        for (_, definition) in parser.reference_definitions().iter() {
            let Some((label, rest)) = body.get(definition.span.clone()).and_then(|it| it.split_once("]:")) else {
                continue;
            };
            self.links.extend(link::markdown(&definition.dest, rest, offset + definition.span.start + label.len() + 2));
        }
        let mut prose_start = 0;
        let mut heading_line = None;
        let mut item_line = None;
        for (event, range) in parser.into_offset_iter() {
            self.links.extend(inline_link(&event, body, range.clone(), offset));
            if let (Event::Text(part) | Event::Code(part), Some(line)) = (&event, heading_line) {
                self.headings.entry(line).and_modify(|heading| heading.text.push_str(part));
            }
            match event {
                Event::Code(_) | Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::CodeBlock(_)) => {
                    // A label may hold code or HTML, and its link is one all the same.
                    let prose = body.get(prose_start..range.start).unwrap_or_default();
                    let tail = prose.get(prose.floor_char_boundary(prose.len().saturating_sub(MAX_LABEL_BYTES))..);
                    let last_line = tail.and_then(|tail| tail.rsplit('\n').next()).unwrap_or_default();
                    if last_line.rsplit_once("[[").is_some_and(|(_, open)| open.contains('|') && !open.contains("]]")) {
                        continue;
                    }
                    self.read_prose(prose, offset + prose_start);
                    prose_start = range.end;
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    heading_line = Some(line_at(range.start));
                    self.headings.insert(line_at(range.start), Heading { level: level as usize, text: String::new() });
                }
                Event::End(TagEnd::Heading(_)) => heading_line = None,
                Event::Start(Tag::Item) => {
                    // After a tab, the item's range can start on the line before.
                    let item = body.get(range.start..).unwrap_or_default();
                    let line = line_at(range.start + item.len() - item.trim_start().len());
                    // Several items can start on one line.
                    if item_line.replace(line) != Some(line) && commented.get(line) == Some(&false) {
                        self.checkboxes.extend(lines.get(line).and_then(|it| Checkbox::parse(it)).map(|it| (line, it)));
                    }
                }
                _ => {}
            }
        }
        self.read_prose(body.get(prose_start..).unwrap_or_default(), offset + prose_start);
    }

    fn read_prose(&mut self, prose: &str, offset: usize) {
        self.links.extend(link::wikilinks(prose, offset));
        let tags = TAG.captures_iter(prose).map(|found| found[1].to_owned());
        self.tags.extend(tags.filter(|tag| tag.contains(|c: char| !c.is_numeric())));
    }
}

/// `range` is in `source`, which stands at `offset` in the note.
fn inline_link(event: &Event, source: &str, range: Range<usize>, offset: usize) -> Option<Link> {
    let Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = event else {
        return None;
    };
    if *link_type != LinkType::Inline {
        return None;
    }
    let (label, rest) = source.get(range.clone())?.rsplit_once("](")?;
    link::markdown(dest_url, rest, offset + range.start + label.len() + 2)
}

/// For each line, whether it is in one of Obsidian's `%%` comments that span lines.
fn commented_lines(lines: &[&str]) -> Vec<bool> {
    let mut commented = vec![false; lines.len()];
    let mut opened = None;
    for (number, line) in lines.iter().enumerate() {
        match opened {
            None if line.trim_start().starts_with("%%") && line.matches("%%").count() == 1 => opened = Some(number),
            Some(first) if line.contains("%%") => {
                commented.get_mut(first..=number).unwrap_or_default().fill(true);
                opened = None;
            }
            _ => {}
        }
    }
    commented
}
