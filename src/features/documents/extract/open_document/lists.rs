//! Lists, and the numbers of headings.

use roxmltree::Node;

use super::{
    Writer,
    xml::{attribute, count, name},
};
use crate::features::documents::extract::{markup, numbering::ordinal};

/// Where a paragraph stands in a list.
#[derive(Clone, Copy)]
pub struct InList<'a> {
    style: &'a str,
    level: usize,
}

impl<'a> Writer<'a> {
    pub fn list(&mut self, list: Node<'a, 'a>, outer: Option<InList<'a>>) -> String {
        let of_paragraphs = || {
            let first = list.descendants().find(|it| ["p", "h"].contains(&name(*it)))?;
            self.styles_of(first, "paragraph").find_map(|style| attribute(style, "list-style-name"))
        };
        let style = attribute(list, "style-name").or(outer.map(|it| it.style)).or_else(of_paragraphs);
        let style = style.filter(|style| !style.is_empty()).unwrap_or("no style");
        let own = InList { style, level: outer.map_or(0, |it| it.level + 1) };
        if let Some(earlier) = attribute(list, "continue-list").and_then(|id| self.ended.get(id)) {
            self.counters.insert(style, *earlier);
        } else if outer.is_none() && attribute(list, "continue-numbering") != Some("true") {
            self.counters.remove(style);
        }
        let mut items = Vec::new();
        for item in list.children().filter(Node::is_element) {
            // An item that only holds a deeper list has no label.
            let has_label =
                name(item) == "list-item" && item.first_element_child().is_some_and(|it| name(it) != "list");
            let label = if has_label { self.label(style, own.level, item) } else { String::new() };
            let text = markup::paragraphs(item.children().map(|node| self.block(node, Some(own))));
            if !text.is_empty() {
                items.push(format!("{}{label}{text}", if has_label { "  ".repeat(own.level) } else { String::new() }));
            }
        }
        self.ended.extend(attribute(list, "id").zip(self.counters.get(style).copied()));
        markup::paragraphs(items)
    }

    /// With a space after it. `style` is empty for a heading.
    pub fn label(&mut self, style: &'a str, level: usize, item: Node<'a, 'a>) -> String {
        let family = if style.is_empty() { "outline-style" } else { "list-style" };
        let levels = self.styles.get(&(family, style)).copied();
        let definition =
            |level: usize| levels?.children().find(|it| it.is_element() && count(*it, "level") == level + 1);
        let number = |node, key| attribute(node, key).and_then(|value| value.parse::<u32>().ok());
        let start = |level| definition(level).and_then(|it| number(it, "start-value")).unwrap_or(1);
        let counter = self.counters.entry(style).or_default();
        for outer in 0..level {
            if counter.get(outer).is_none() {
                counter.set(outer, start(outer));
            }
        }
        match number(item, "start-value") {
            Some(start) => counter.set(level, start),
            None => counter.advance(level, start(level)),
        }
        let kind = |level| attribute(definition(level)?, "num-format").filter(|kind| !kind.is_empty());
        let (Some(own), Some(_)) = (definition(level), kind(level)) else {
            return if style.is_empty() { String::new() } else { "- ".into() };
        };
        let first = (level + 1).saturating_sub(count(own, "display-levels"));
        let numbers = (first..=level).filter_map(|level| Some(ordinal(counter.get(level)?, kind(level)?)));
        let [before, after] = ["num-prefix", "num-suffix"].map(|key| attribute(own, key).unwrap_or_default());
        format!("{before}{}{} ", Vec::from_iter(numbers).join("."), after.trim_end())
    }
}
