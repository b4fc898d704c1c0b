//! HTML as Markdown.

use std::sync::LazyLock;

use anyhow::Result;
use dom_query::Document;
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{Context, HandlerResult, Handlers},
    node::Node,
};

use super::{
    markup::{self, Shift, Style},
    numbering::ordinal,
    plain_html::{HIDDEN, parse},
    selector::select,
    table::{self, Cell},
};
use crate::{
    features::documents::readable::Readable,
    sys::{
        media::{self, ContentType, Decoded},
        text,
    },
};

const MIN_ARTICLE_CHARS: usize = 500;
const DATA_TABLES: &str = "table:has(th):not(:has(table))";
const SAMPLED_CELLS: usize = 30;
const MAX_FOOTER_CHARS: usize = 600;
const NEVER_SHOWN: &str = "script, style, svg, template, annotation, annotation-xml";
/// A later refresh is a ticker's or a log-out.
const MAX_FORWARD_SECONDS: f32 = 10.0;

/// In the encoding that it names, wherever it does so.
pub fn source(bytes: &[u8]) -> Decoded {
    let as_utf8 = media::decode(bytes, None);
    // Programs that save a page as UTF-8 leave its old declaration in it.
    if as_utf8.is_whole && !bytes.is_ascii() {
        return as_utf8;
    }
    let document = Document::from(&*as_utf8.text);
    let in_header = || {
        let content = document.select(r#"meta[http-equiv="content-type" i]"#).attr("content")?;
        ContentType::parse(&content).charset().map(String::from)
    };
    let named = document.select("meta[charset]").attr("charset").map(String::from).or_else(in_header);
    // What can be read this far is no UTF-16.
    match named.filter(|charset| !charset.to_lowercase().contains("utf-16")) {
        Some(charset) => media::decode(bytes, Some(&charset)),
        None => as_utf8,
    }
}

/// A saved page, with all that is on it.
pub fn whole(bytes: &[u8]) -> Result<String> {
    let source = source(bytes);
    Ok(source.with_remark(&fragment(&source.text)?))
}

pub fn fragment(html: &str) -> Result<String> {
    markdown(&parse(html))
}

/// A mail runs no script, so nobody can see what is hidden in it.
pub fn of_mail(html: &str) -> Result<String> {
    let document = parse(html);
    document.select(HIDDEN).remove();
    document.select("head").remove();
    markdown(&document)
}

/// The title as a heading, and the article. Where there is none, as on a front page, all but its menus.
pub fn article(bytes: &[u8]) -> Result<Readable> {
    let source = source(bytes);
    let document = parse(&source.text);
    // The reader drops every aside, and so a recipe's ingredients. A div is judged by what it holds.
    document.select("aside").rename("div");
    let mut reader = dom_smoothie::Readability::with_document(document.clone(), None, None)?;
    let title = text::one_line(&reader.get_article_title(), 300);
    // It can take a table's long cell for the article, and run the cells beside it into that.
    let is_from_table = |article: &dom_smoothie::Article| {
        let start = String::from_iter(letters(&article.text_content).chars().take(MIN_ARTICLE_CHARS / 2));
        !article.content.contains("<table")
            && document.select(DATA_TABLES).iter().any(|it| letters(&it.text()).contains(&start))
    };
    let article = reader.parse().ok().filter(|it| it.length >= MIN_ARTICLE_CHARS && !is_from_table(it));
    let (refresh, has_article) = (Refresh::of(&document), article.is_some());
    let footer = document.select("body > footer, body > div > footer, [role=contentinfo]").last();
    let left_out = has_article.then(|| match text::one_line(&footer.formatted_text(), MAX_FOOTER_CHARS) {
        footer if footer.is_empty() => "[This is the page's main text, without its menus and sidebars.]".into(),
        footer => format!("[This is the page's main text, without its menus and sidebars. Its footer says: {footer}]"),
    });
    let body = match article {
        Some(article) => with_lost_tables(markdown(&Document::from(article.content))?, &document)?,
        None => {
            document.select("head, nav, noscript, iframe").remove();
            markdown(&document)?
        }
    };
    let has_text = !body.trim().is_empty();
    let only_forwards = |refresh: &Refresh| match refresh.is_for_old_browsers {
        true => !has_text,
        false => refresh.seconds < 1.0 || (refresh.seconds <= MAX_FORWARD_SECONDS && !has_article),
    };
    let forwards_to = refresh.filter(only_forwards).map(|refresh| refresh.target);
    Ok(Readable { text: format!("# {title}\n\n{}", source.with_remark(&body)), has_text, left_out, forwards_to })
}

fn letters(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "")
}

/// The article's reader looks for prose, and so leaves out a table of prices that stands beside it.
fn with_lost_tables(mut article: String, page: &Document) -> Result<String> {
    page.select(&format!("nav, footer, [role=navigation], {HIDDEN}")).remove();
    let kept = letters(&article);
    for node in page.select(DATA_TABLES).nodes() {
        let table = dom_query::Selection::from(*node);
        let values = Vec::from_iter(table.select("td").iter().take(SAMPLED_CELLS).map(|cell| letters(&cell.text())));
        let is_mostly_links = 2 * letters(&table.select("a").text()).len() > letters(&table.text()).len();
        let lost = values.iter().filter(|value| !kept.contains(*value)).count();
        if !is_mostly_links && 2 * lost > values.len() {
            article += &format!("\n\n[A table from elsewhere on the page:]\n\n{}", fragment(&table.html())?);
        }
    }
    Ok(article)
}

/// A `<meta http-equiv="refresh">` that names a target.
struct Refresh {
    seconds: f32,
    target: String,
    is_for_old_browsers: bool,
}

impl Refresh {
    fn of(document: &Document) -> Option<Self> {
        let meta = document.select(r#"meta[http-equiv="refresh" i]"#).first();
        let content = meta.attr("content")?;
        let (seconds, target) = content.split_once([';', ','])?;
        let named = target.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("url"));
        let target = named.map_or(target, |(_, value)| value).trim().trim_matches(['\'', '"']).into();
        Some(Self { seconds: seconds.trim().parse().ok()?, target, is_for_old_browsers: meta.is("noscript meta") })
    }
}

static CONVERTER: LazyLock<HtmlToMarkdown> = LazyLock::new(|| {
    HtmlToMarkdown::builder()
        .add_handler(vec!["table"], write_table)
        .add_handler(vec!["sup", "sub", "s", "del", "strike"], write_styled)
        .add_handler(vec!["img"], write_picture)
        .add_handler(vec!["ol"], write_list)
        .scripting_enabled(false)
        .build()
});

fn markdown(document: &Document) -> Result<String> {
    select(document, NEVER_SHOWN).remove();
    // It writes a line break inside a link or a heading as an entity.
    Ok(CONVERTER.convert(&*document.html())?.replace("&#10;", " "))
}

fn write_styled(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let style = match element.tag {
        "sup" => Style { shift: Some(Shift::Raised), is_struck: false },
        "sub" => Style { shift: Some(Shift::Lowered), is_struck: false },
        _ => Style { shift: None, is_struck: true },
    };
    Some(style.apply(&handlers.walk_children_content(element.node, element.context)).into())
}

/// One with an empty description is a decoration, by the page's own word.
fn write_picture(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let is_speck = ["width", "height"].iter().any(|side| number(element.node, side).is_some_and(|size| size < 20));
    match element.node.attr("alt") {
        Some(description) if description.trim().is_empty() => None,
        Some(description) => Some(markup::placeholder("Picture", &description).into()),
        None if is_speck => None,
        None => Some(markup::placeholder("Picture", "").into()),
    }
}

/// Markdown can only count 1, 2, 3.
fn write_list(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let (list, children) = (element.node, element.node.children());
    let items = Vec::from_iter(children.iter().filter(|child| child.tag_name() == Some("li")));
    let (kind, is_reversed) = (list.attr("type").map(|kind| kind.to_string()), list.attr("reversed").is_some());
    if kind.is_none() && !is_reversed && items.iter().all(|item| item.attr("value").is_none()) {
        return handlers.fallback(element);
    }
    let mut next = number(list, "start").unwrap_or(if is_reversed { items.len() } else { 1 });
    let mut lines = Vec::new();
    for child in children.iter() {
        let content = handlers.walk_children_content(&child, Context::BLOCK);
        if child.tag_name() != Some("li") {
            lines.push(content);
            continue;
        }
        let own = number(&child, "value").unwrap_or(next);
        next = if is_reversed { own.saturating_sub(1) } else { own + 1 };
        lines.push(format!("{}. {}", ordinal(own.try_into().ok()?, kind.as_deref().unwrap_or("1")), content.trim()));
    }
    Some(format!("\n\n{}\n\n", markup::paragraphs(lines)).into())
}

fn number(node: &Node, attribute: &str) -> Option<usize> {
    node.attr(attribute)?.trim().parse::<u16>().ok().map(usize::from)
}

/// htmd's own drops the label of a row, and knows no merged cells.
fn write_table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = |node: &Node| handlers.walk_children_content(node, Context::BLOCK);
    let cell = |node: Node| Cell {
        text: content(&node),
        columns: number(&node, "colspan").unwrap_or(1),
        rows: number(&node, "rowspan").unwrap_or(1),
    };
    let mut parts = Vec::new();
    let mut rows = Vec::new();
    for name in ["caption", "thead", "tbody", "tfoot"] {
        for section in element.node.children().iter().filter(|child| child.tag_name() == Some(name)) {
            if name == "caption" {
                parts.push(content(&section));
            }
            for row in section.children().iter().filter(|child| child.tag_name() == Some("tr")) {
                let children = row.children();
                rows.push(children.iter().filter(|it| matches!(it.tag_name(), Some("td" | "th"))).map(cell).collect());
            }
        }
    }
    parts.push(table::with_spans(rows));
    Some(format!("\n\n{}\n\n", markup::paragraphs(parts)).into())
}
