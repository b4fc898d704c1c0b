//! One note or attachment, and the way from a link's name to its file.

use std::cell::Cell;

use anyhow::Result;
use askama::Template;
use axum::{
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::{Named, file, is_text, no_such_file, split};
use crate::{
    engine::files::handle::Notes,
    features::notes::{MAX_NOTE_BYTES, Vault, vault},
    frontends::web::{
        address,
        markdown::{self, Links},
        page::{Frame, Markup, Reply, show},
        visitor::Visitor,
    },
    sys::{
        markdown::{
            front_matter,
            link::{Link, Syntax},
            note::{self, Note},
        },
        text,
    },
};

/// Of all the notes that one note embeds. Any further one is a link.
const MAX_EMBEDDED_BYTES: usize = 40_000;
const MAX_EMBEDS: usize = 30;

#[derive(Template)]
#[template(path = "note.html")]
struct NotePage {
    frame: Frame,
    path: String,
    folder: String,
    content: Content,
    properties: Vec<(String, Markup)>,
    /// Names and addresses.
    backlinks: Vec<(String, String)>,
}

enum Content {
    Rendered(Markup),
    Plain(String),
    Picture,
    /// With its size.
    Download(String),
}

impl NotePage {
    fn is_editable(&self) -> bool {
        matches!(self.content, Content::Rendered(_) | Content::Plain(_))
    }
}

pub async fn show_file(visitor: Visitor, Query(Named { path }): Query<Named>) -> Reply {
    let frame = visitor.frame("notes", &text::visible(split(&path).1));
    let page = visitor.sender.notes.run(move |notes| page(&vault(notes)?, path, frame)).await?;
    show(page.ok_or_else(no_such_file)?)
}

fn page(vault: &Vault, path: String, frame: Frame) -> Result<Option<NotePage>> {
    let Some(real) = vault.real(&path).filter(|real| real.is_file()) else { return Ok(None) };
    let size = real.metadata()?.len();
    let bytes = if is_text(&path) && size <= MAX_NOTE_BYTES { vault.read(&real)? } else { None };
    let text = bytes.as_deref().map(text::decode_file);
    let parsed = match &text {
        Some(text) if note::is_markdown(&path) => Note::parse(text),
        _ => Note::default(),
    };
    let resolver = vault.resolver(parsed.links.iter().map(|link| link.target.as_str()).chain([path.as_str()]))?;

    let (room, embeds) = (Cell::new(MAX_EMBEDDED_BYTES), Cell::new(0));
    let embed = |other: &str, anchor: &str| {
        let is_itself = other == path && anchor.is_empty();
        let is_wanted = note::is_markdown(other) && !is_itself && embeds.replace(embeds.get() + 1) < MAX_EMBEDS;
        if !is_wanted {
            return None;
        }
        let whole = text::decode_file(&vault.read(&vault.real(other)?).ok()??);
        let part = section(&whole, anchor)?;
        room.set(room.get().checked_sub(part.len())?);
        Some(markdown::render(&part, &Links { from: other, ..Links::default() }))
    };
    let links = Links { from: &path, resolver: Some(&resolver), embed: Some(&embed) };
    let mut properties = Vec::new();
    let content = match text {
        Some(text) if note::is_markdown(&path) => {
            let (yaml, body) = text.split_at_checked(parsed.body_start).unwrap_or(("", &text));
            let rendered = |(key, values): (String, Vec<String>)| (key, markdown::render(&values.join(", "), &links));
            properties.extend(front_matter::properties(yaml).into_iter().map(rendered));
            // The page has the title already.
            let title = format!("# {}\n", split(&path).1);
            Content::Rendered(markdown::render(
                body.trim_start_matches('\n').strip_prefix(&title).unwrap_or(body),
                &links,
            ))
        }
        Some(text) => Content::Plain(text),
        None if file::picture_type(&path).is_some() => Content::Picture,
        None if size < 1_000_000 => Content::Download(format!("{} KB", size.div_ceil(1000))),
        None => Content::Download(format!("{:.1} MB", size as f64 / 1e6)),
    };
    let backlink = |source: String| (text::visible(source.trim_end_matches(".md")), address::note(&source));
    let backlinks = vault.backlinks(&path, &resolver)?.into_iter().map(backlink).collect();
    Ok(Some(NotePage { frame, folder: split(&path).0.into(), path, content, properties, backlinks }))
}

/// What an embed shows: the whole note, what stands under a heading, or the paragraph of a `^block`.
fn section(text: &str, anchor: &str) -> Option<String> {
    let note = Note::parse(text);
    if anchor.is_empty() {
        return text.get(note.body_start..).map(Into::into);
    }
    if anchor.starts_with('^') {
        return block(text.get(note.body_start..)?, anchor);
    }
    let (first, heading) =
        note.headings.iter().find(|(_, it)| note::anchor_key(&it.text) == note::anchor_key(anchor))?;
    let end = note
        .headings
        .range(first + 1..)
        .find(|(_, next)| next.level <= heading.level)
        .map_or(usize::MAX, |(line, _)| *line);
    Some(text.split_inclusive('\n').take(end).skip(*first).collect())
}

/// The paragraph or the list's item that ends in `id`. On a line of its own, an id names the block above it.
fn block(body: &str, id: &str) -> Option<String> {
    let lines: Vec<_> = body.lines().map(str::trim_end).collect();
    let last = lines
        .iter()
        .position(|line| line.strip_suffix(id).is_some_and(|rest| rest.is_empty() || rest.ends_with(' ')))?;
    let own = lines.get(last)?.strip_suffix(id)?.trim();
    if own.starts_with(['-', '*', '+']) || own.split_once(". ").is_some_and(|(number, _)| number.parse::<u32>().is_ok())
    {
        return Some(own.into());
    }
    let above = lines.get(..last)?.iter().rev().skip_while(|line| own.is_empty() && line.is_empty());
    let mut block: Vec<_> = above.take_while(|line| !line.is_empty() && !line.starts_with('#')).copied().collect();
    block.reverse();
    Some(format!("{}\n{own}", block.join("\n")).trim().into())
}

#[derive(Deserialize)]
pub struct Opened {
    /// As a link names it.
    name: String,
    /// The note that holds the link.
    #[serde(default)]
    from: String,
    /// The file itself, and not its page.
    #[serde(default)]
    bare: bool,
}

#[derive(Template)]
#[template(path = "missing.html")]
struct MissingPage {
    frame: Frame,
    name: String,
}

pub async fn open(visitor: Visitor, Query(Opened { name, from, bare }): Query<Opened>) -> Reply {
    let link = Link::to(&name, Syntax::Wiki);
    let own_link = link.clone();
    let resolve = move |notes: Notes| {
        Ok(vault(notes)?.resolver([own_link.target.as_str()])?.resolve(&own_link, &from).map(String::from))
    };
    Ok(match visitor.sender.notes.run(resolve).await? {
        Some(path) if bare => Redirect::to(&address::file(&path)).into_response(),
        Some(path) => Redirect::to(&address::note_at(&path, &link.anchor)).into_response(),
        None => {
            let page = MissingPage { frame: visitor.frame("notes", "No such note"), name: link.target };
            (StatusCode::NOT_FOUND, show(page)?).into_response()
        }
    })
}

#[cfg(test)]
#[test]
fn an_embedded_block_is_only_that_block() {
    let note = "---\ntags: a\n---\nfirst ^one\n# H\ntwo\nlines ^two\n\n- x\n- y ^item\n\n|a|\n|-|\n\n^table\n";
    let blocks = ["^one", "^two", "^item", "^table", "^on"].map(|id| section(note, id).unwrap_or("none".into()));
    assert_eq!(blocks, ["first", "two\nlines", "- y", "|a|\n|-|", "none"]);
}
