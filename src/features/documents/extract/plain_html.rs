//! Says in plain elements and words what a page says by styles, icons and controls. The article's reader and the
//! conversion to Markdown would drop those.

use dom_query::{Document, NodeRef, Selection};

use super::{markup, selector::select, style_rules};

pub const HIDDEN: &str = r#"[hidden], [style*="display:none" i], [style*="display: none" i]"#;
/// A style, and the element that means the same.
const STYLES: [(&str, &str); 3] = [
    (r#"[style*="line-through" i]:not(s, del, strike)"#, "del"),
    (r#"span[style*="vertical-align" i][style*="super" i]"#, "sup"),
    (r#"span[style*="vertical-align:sub" i], span[style*="vertical-align: sub" i]"#, "sub"),
];
/// A table that is built from other elements.
const ROLES: [(&str, &str); 8] = [
    ("table", "table"),
    ("grid", "table"),
    ("rowgroup", "tbody"),
    ("row", "tr"),
    ("cell", "td"),
    ("gridcell", "td"),
    ("columnheader", "th"),
    ("rowheader", "th"),
];
/// An element of MathML, and what stands between its two parts.
const FORMULAS: [(&str, &str); 3] = [("mfrac", ")/("), ("msup", ")^("), ("msub", ")_(")];
/// In a table, an icon is the value. Elsewhere it decorates a word.
const ICONS: &str = ":is(td, th) :is(svg, i, span)";
const TYPED_INTO: &str = r#"input[value]:is(:not([type]), [type="text" i], [type="number" i], [type="date" i])"#;

pub fn parse(html: &str) -> Document {
    let document = Document::from(html);
    style_rules::inline(&document);
    for (role, name) in ROLES {
        select(&document, &format!(":is(div, span)[role={role}]")).rename(name);
    }
    // The article's reader drops buttons, and one may say "Sold out".
    select(&document, "button[disabled]").rename("span");
    // A larger part that is hidden may be a tab that a click opens.
    select(&document, &format!("span:is({HIDDEN})")).remove();
    for (styled, name) in STYLES {
        for node in select(&document, styled).nodes() {
            let cells = Selection::from(*node).select("td, th");
            let holders = if cells.exists() { cells.nodes() } else { std::slice::from_ref(node) };
            holders.iter().for_each(|holder| holder.set_html(format!("<{name}>{}</{name}>", holder.inner_html())));
        }
    }
    // The inner ones first.
    for node in select(&document, "mfrac, msup, msub, msqrt").nodes().iter().rev() {
        let parts = Vec::from_iter(node.element_children().iter().map(|part| part.text().trim().to_owned()));
        match FORMULAS.iter().find(|(name, _)| node.has_name(name)) {
            Some((_, sign)) => node.set_text(format!(" ({}) ", parts.join(sign))),
            None => node.set_text(format!(" √({}) ", parts.concat())),
        }
    }
    replace(&document, r#"input[type="checkbox" i], input[type="radio" i]"#, |node| {
        Some(if node.has_attr("checked") { "☑ " } else { "☐ " }.into())
    });
    replace(&document, TYPED_INTO, |node| node.attr("value").map(|value| format!(" {value} ")));
    replace(&document, "select:has(option[selected])", |node| {
        Some(format!(" {} ", Selection::from(*node).select("option[selected]").text()))
    });
    replace(&document, ICONS, |node| {
        let is_icon = node.has_name("svg") || node.text().trim().is_empty();
        // A font's icon has only the name of its class, such as fa-check.
        let is_alone = || node.has_name("i") && node.parent().is_some_and(|cell| cell.text().trim().is_empty());
        if !is_icon {
            return None;
        }
        let class = || if is_alone() { node.attr("class").map(String::from) } else { None };
        label(node).or_else(class).map(|label| markup::placeholder("Icon", &label))
    });
    replace(&document, "svg:has(text)", |node| {
        let texts = Vec::from_iter(Selection::from(*node).select("text").iter().map(|it| it.text().to_string()));
        Some(markup::placeholder("Picture", &texts.join("; ")))
    });
    replace(&document, "video, audio", |node| Some(markup::placeholder("Recording", &label(node).unwrap_or_default())));
    replace(&document, "iframe[src]:not(noscript iframe, [width='0'], [width='1'])", |node| {
        Some(markup::placeholder("Embedded page", &label(node).or(node.attr("src").map(Into::into))?))
    });
    // A style sheet that is not here sets them apart. Two prices must not become one number.
    for node in select(&document, "span + span").nodes() {
        let follows_digit =
            node.prev_sibling().is_some_and(|it| it.is_element() && it.text().ends_with(char::is_numeric));
        if follows_digit
            && node.text().starts_with(char::is_numeric)
            && !node.is(":has(> sup, > sub), :is(pre, code) *")
        {
            node.insert_before(&document.tree.new_text(" "));
        }
    }
    document
}

fn label(node: &NodeRef) -> Option<String> {
    let inner = || Some(Selection::from(*node).select("title").text()).filter(|title| !title.is_empty());
    node.attr("aria-label").or(node.attr("title")).or_else(inner).map(Into::into)
}

/// An element for which `words` gives nothing stays.
fn replace(document: &Document, selector: &str, words: impl Fn(&NodeRef) -> Option<String>) {
    for node in select(document, selector).nodes() {
        if let Some(words) = words(node) {
            node.replace_with(&document.tree.new_text(words));
        }
    }
}
