//! Markdown as HTML. Whatever it says stays text: its HTML is shown as written, and no picture comes from elsewhere.

use std::sync::LazyLock;

use askama::filters::{Html, escape};
use pulldown_cmark::{Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream, html};
use regex::Regex;
use reqwest::Url;

use super::{address, notes::file, page::Markup};
use crate::{
    features::notes::Resolver,
    sys::{
        markdown::{
            self,
            link::{self, Link, Syntax},
            literal, note, obsidian,
        },
        pattern::regex,
    },
};

static WEB_ADDRESS: LazyLock<Regex> = LazyLock::new(|| regex(r#"https?://[^ \t\n<>"]*[^ \t\n<>".,;:!?')\]]"#));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)%%.*?%%"));

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_WIKILINKS);

/// Renders the note at a path, from an anchor.
type Embed<'a> = &'a dyn Fn(&str, &str) -> Option<Markup>;

/// How the links of one text are followed.
#[derive(Default)]
pub struct Links<'a> {
    /// The note that holds the text. Empty for a message.
    pub from: &'a str,
    /// Without it, a link is resolved when it is opened.
    pub resolver: Option<&'a Resolver>,
    /// Without it, an embedded note is a link.
    pub embed: Option<Embed<'a>>,
}

/// What the model has said.
pub fn message(text: &str) -> Markup {
    match markdown::without_hidden_secret(text) {
        Some(plain) => Markup(format!("<p>{}</p>", escaped(&plain))),
        None => write(
            literal::events(&literal::protect(&obsidian::as_markdown_with_wikilinks(text)), OPTIONS),
            &Links::default(),
        ),
    }
}

/// A note, which is read as Obsidian reads it.
pub fn render(text: &str, links: &Links) -> Markup {
    let uncommented = markdown::map_prose(text, |prose| COMMENT.replace_all(prose, "").into());
    write(TextMergeStream::new(Parser::new_ext(&obsidian::as_markdown_with_wikilinks(&uncommented), OPTIONS)), links)
}

fn write<'a>(mut events: impl Iterator<Item = Event<'a>>, links: &'a Links) -> Markup {
    let mut writer = Writer { links, out: Vec::new(), is_in_code: false, link_ends: Vec::new(), heading: None };
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::Image { link_type, dest_url, .. }) => {
                writer.image(link_type, &dest_url, &label(&mut events))
            }
            event => writer.event(event),
        }
    }
    let mut rendered = String::new();
    html::push_html(&mut rendered, writer.out.into_iter());
    Markup(rendered)
}

fn escaped(text: &str) -> String {
    let Ok(escaped) = escape(text, Html);
    escaped.to_string()
}

/// Takes the text of an image, up to its end.
fn label<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> String {
    let mut label = String::new();
    let mut depth = 0;
    for event in events {
        match event {
            Event::End(_) if depth == 0 => break,
            Event::End(_) => depth -= 1,
            Event::Start(_) => depth += 1,
            Event::Text(text) | Event::Code(text) => label += &text,
            _ => {}
        }
    }
    label
}

enum Target {
    Web(Url),
    Local(Link),
    /// Such as `javascript:`.
    Refused,
}

impl Target {
    fn of(kind: LinkType, destination: &str) -> Self {
        let web =
            |text: &str| Url::parse(text).ok().filter(|url| ["http", "https", "mailto", "tel"].contains(&url.scheme()));
        match (kind, link::local_target(destination)) {
            (LinkType::WikiLink { .. }, _) => Self::Local(Link::to(destination, Syntax::Wiki)),
            (LinkType::Email, _) => web(&format!("mailto:{destination}")).map_or(Self::Refused, Self::Web),
            (_, Some(target)) => Self::Local(Link::to(&target, Syntax::Markdown)),
            (_, None) => web(destination).map_or(Self::Refused, Self::Web),
        }
    }
}

struct Writer<'a> {
    links: &'a Links<'a>,
    out: Vec<Event<'a>>,
    is_in_code: bool,
    /// For each open link, the tag that ends it.
    link_ends: Vec<&'static str>,
    /// Where the open heading's tag stands in `out`, and its text so far.
    heading: Option<(usize, String)>,
}

impl<'a> Writer<'a> {
    /// Every value in `html` has been escaped.
    fn tag(&mut self, html: String) {
        self.out.push(Event::InlineHtml(html.into()));
    }

    fn event(&mut self, event: Event<'a>) {
        if let (Event::Text(text) | Event::Code(text), Some((_, heading))) = (&event, &mut self.heading) {
            heading.push_str(text);
        }
        let may_link = !self.is_in_code && self.link_ends.is_empty();
        match event {
            Event::Text(text) if may_link => self.text(&text),
            Event::Code(path) if may_link && self.links.from.is_empty() && note::is_markdown(&path) => {
                let open = self.open(&Link::to(&path, Syntax::Wiki), false);
                self.tag(format!(r#"<a href="{}"><code>{}</code></a>"#, escaped(&open), escaped(&path)));
            }
            Event::Html(text) => self.out.extend([Event::Text(text), Event::HardBreak]),
            // A table's cell has no other way to break a line.
            Event::InlineHtml(tag) if ["<br>", "<br/>", "<br />"].contains(&&*tag) => self.out.push(Event::HardBreak),
            Event::InlineHtml(text) => self.out.push(Event::Text(text)),
            Event::SoftBreak => self.out.push(Event::HardBreak),
            Event::TaskListMarker(is_done) => {
                let (class, name) = if is_done { ("box done", "Done") } else { ("box", "To do") };
                self.tag(format!(r#"<span class="{class}" role="img" aria-label="{name}"></span>"#));
            }
            // A footnote's name becomes an id, which must not be one of the page's own.
            Event::FootnoteReference(name) => self.out.push(Event::FootnoteReference(format!("f-{name}").into())),
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            other => self.out.push(other),
        }
    }

    fn start(&mut self, tag: Tag<'a>) {
        let tag = match tag {
            Tag::Link { link_type, dest_url, .. } => return self.start_link(Target::of(link_type, &dest_url)),
            Tag::HtmlBlock => Tag::Paragraph,
            Tag::FootnoteDefinition(name) => Tag::FootnoteDefinition(format!("f-{name}").into()),
            Tag::Heading { level, .. } => {
                self.heading = Some((self.out.len(), String::new()));
                Tag::Heading { level: below_title(level), id: None, classes: Vec::new(), attrs: Vec::new() }
            }
            Tag::Table(columns) => {
                self.tag(r#"<div class="table" tabindex="0">"#.into());
                // An alignment would be an inline style, which the content policy forbids.
                Tag::Table(vec![Alignment::None; columns.len()])
            }
            other => other,
        };
        self.is_in_code = matches!(tag, Tag::CodeBlock(_));
        self.out.push(Event::Start(tag));
    }

    fn end(&mut self, tag: TagEnd) {
        self.is_in_code = false;
        match tag {
            TagEnd::Link => self.end_link(),
            TagEnd::HtmlBlock => self.out.push(Event::End(TagEnd::Paragraph)),
            TagEnd::Table => self.out.extend([Event::End(tag), Event::InlineHtml("</div>".into())]),
            TagEnd::Heading(level) => {
                if let Some((start, text)) = self.heading.take()
                    && self.links.embed.is_some()
                    && let Some(Event::Start(Tag::Heading { id, .. })) = self.out.get_mut(start)
                {
                    *id = Some(address::heading_id(&text).into());
                }
                self.out.push(Event::End(TagEnd::Heading(below_title(level))));
            }
            other => self.out.push(Event::End(other)),
        }
    }

    fn text(&mut self, text: &str) {
        let mut addresses = WEB_ADDRESS.find_iter(text);
        for between in WEB_ADDRESS.split(text) {
            self.out.push(Event::Text(between.to_owned().into()));
            if let Some(found) = addresses.next() {
                self.link(Target::of(LinkType::Autolink, found.as_str()), found.as_str());
            }
        }
    }

    fn resolve(&self, link: &Link) -> Option<String> {
        self.links.resolver?.resolve(link, self.links.from).map(Into::into)
    }

    /// The address that resolves `link`, and leads on to its page or its bare file.
    fn open(&self, link: &Link, is_bare: bool) -> String {
        let name =
            if link.anchor.is_empty() { link.target.clone() } else { format!("{}#{}", link.target, link.anchor) };
        let mut query = vec![("name", name.as_str())];
        query.extend((!self.links.from.is_empty()).then_some(("from", self.links.from)));
        query.extend(is_bare.then_some(("bare", "true")));
        address::with_query("/open", &query)
    }

    fn start_link(&mut self, target: Target) {
        let (attributes, address) = match target {
            Target::Refused => return self.link_ends.push(""),
            Target::Web(url) => (r#" target="_blank" rel="noopener noreferrer""#, url.into()),
            Target::Local(link) => match self.resolve(&link) {
                Some(path) => ("", address::note_at(&path, &link.anchor)),
                None if self.links.resolver.is_some() => (r#" class="missing""#, self.open(&link, false)),
                None => ("", self.open(&link, false)),
            },
        };
        self.tag(format!(r#"<a href="{}"{attributes}>"#, escaped(&address)));
        self.link_ends.push("</a>");
    }

    fn end_link(&mut self) {
        let end = self.link_ends.pop().unwrap_or_default();
        self.tag(end.into());
    }

    fn link(&mut self, target: Target, label: &str) {
        self.start_link(if self.link_ends.is_empty() { target } else { Target::Refused });
        self.out.push(Event::Text(label.to_owned().into()));
        self.end_link();
    }

    fn image(&mut self, kind: LinkType, destination: &str, label: &str) {
        let label = if label.trim().is_empty() { destination } else { label };
        let link = match Target::of(kind, destination) {
            Target::Local(link) => link,
            elsewhere => return self.link(elsewhere, &format!("Picture: {label}")),
        };
        let path = self.resolve(&link);
        if file::picture_type(&link.target).is_some() && (path.is_some() || self.links.resolver.is_none()) {
            let source = path.map_or_else(|| self.open(&link, true), |path| address::file(&path));
            // After a picture, a number is its width.
            let width = label.split('x').next().and_then(|width| width.parse::<u16>().ok());
            let alt = escaped(if width.is_some() { &link.target } else { label });
            let width = width.map(|width| format!(r#" width="{width}""#)).unwrap_or_default();
            return self.tag(format!(r#"<img src="{}" alt="{alt}"{width} loading="lazy">"#, escaped(&source)));
        }
        match path.zip(self.links.embed).and_then(|(path, embed)| embed(&path, &link.anchor)) {
            Some(note) if self.link_ends.is_empty() => {
                self.tag(r#"<div class="embed">"#.into());
                self.link(Target::Local(link), label);
                self.tag(format!("{note}</div>"));
            }
            _ => self.link(Target::Local(link), label),
        }
    }
}

/// The page's title is its one heading of the first level.
fn below_title(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 1).unwrap_or(HeadingLevel::H6)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_lead_to_the_web_or_to_notes_and_nowhere_else() {
        let html = message(
            "[a](javascript:alert(1)) [b](//evil.example) ![c](https://e.org/c.png) [[N#H|d]] https://e.org/x.",
        )
        .0;
        assert!(html.starts_with(
            r#"<p>a b <a href="https://e.org/c.png" target="_blank" rel="noopener noreferrer">Picture: c</a>"#
        ));
        assert!(
            html.contains(r#"<a href="/open?name=N%23H">d</a>"#) && html.ends_with("https://e.org/x</a>.</p>\n"),
            "{html}"
        );
    }

    #[test]
    fn an_answer_keeps_its_signs_and_a_note_hides_its_comments() {
        assert_eq!(message(r"3*4*5 __init__.py \\nas\share").0.trim(), r"<p>3*4*5 __init__.py \\nas\share</p>");
        assert_eq!(render("a %%b%% `%%c%%`", &Links::default()).0.trim(), "<p>a  <code>%%c%%</code></p>");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_text_becomes_a_tag_or_an_attribute(pieces in prop::collection::vec(prop::sample::select(&[
            "<script>", "<b onx=1>", "\"", "'", "[", "]", "![", "[[", "![[", "]]", "(", ")", "|", "#", " ", "\n", "\n\n", "`", "```",
            "javascript:x", "http://e.org/", "a.png", "a.md", " onx=\"1", "[^1]", ": ", "# ", "|-|\n", "<", ">", "&quot;", "- [ ] ",
        ][..]), 0..24)) {
            let html = render(&pieces.concat(), &Links { embed: Some(&|_, _| None), ..Links::default() }).0 + &message(&pieces.concat()).0;
            let allowed = regex(concat!(
                r"^</?(p|a|br|hr|h[2-6]|code|pre|ul|li|blockquote|em|span|div|sup|img|table|thead|tbody|tr|th|td)",
                r#"( (href="(/open\?|http:|mailto:|#f-)[^"]*"|src="/open\?[^"]*"|(class|id|alt|role|rel|target|tabindex|loading|width|aria-label)="[^"]*"))*( /)?>$"#,
            ));
            for tag in regex("<[^>]*>?").find_iter(&html) {
                prop_assert!(allowed.is_match(tag.as_str()), "{} in {html}", tag.as_str());
            }
        }
    }
}
