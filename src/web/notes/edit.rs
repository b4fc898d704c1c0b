//! Plain editing. A note that has changed meanwhile is not overwritten, and what was typed is not lost.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::{Form, extract::Query, http::StatusCode, response::IntoResponse};
use serde::Deserialize;

use super::{Named, is_text, split};
use crate::{
    domain::failure::Advice,
    notes::{
        self, Notes,
        vault::browsing::{self, MAX_NOTE_BYTES, Saved, Vault},
    },
    sys::text,
    web::{
        address, diff,
        page::{self, Frame, Markup, Reply, show},
        visitor::Visitor,
    },
};

const MAX_DIFF_BYTES: usize = 40_000;

#[derive(Clone, Deserialize)]
pub struct Draft {
    path: String,
    /// That of the file when the editing began.
    version: String,
    text: String,
}

#[derive(Template)]
#[template(path = "edit.html")]
struct EditPage {
    frame: Frame,
    /// Tells this person's drafts from those of another who has used the browser.
    person: String,
    draft: Draft,
    /// What saving would change in the version that has come in between.
    conflict: Option<Markup>,
    problem: Option<String>,
}

impl EditPage {
    fn new(visitor: &Visitor, draft: Draft) -> Self {
        Self {
            person: visitor.home.to_string(),
            frame: visitor.frame("notes", &text::visible(split(&draft.path).1)),
            draft,
            conflict: None,
            problem: None,
        }
    }
}

fn editable(vault: &Vault, path: &str) -> Result<std::path::PathBuf> {
    let advice = "Only a text file inside your notes can be edited here, of up to 1 MB, and not a hidden one.";
    let is_fit =
        |real: &std::path::PathBuf| real.metadata().map_or(true, |file| file.is_file() && file.len() <= MAX_NOTE_BYTES);
    vault.real(path).filter(|real| is_text(path) && is_fit(real)).context(Advice(advice.into()))
}

/// A name without a known ending is that of a new note.
pub async fn form(visitor: Visitor, Query(Named { path }): Query<Named>) -> Reply {
    let path = if is_text(path.trim()) { path.trim().into() } else { format!("{}.md", path.trim()) };
    let read = move |notes: Notes| {
        let vault = notes.vault()?;
        let bytes = vault.read(&editable(&vault, &path)?)?;
        let content = bytes.as_deref().unwrap_or_default();
        let advice = "That note is not UTF-8, so saving it here would damage it. Use another editor.";
        ensure!(str::from_utf8(content).is_ok() && !content.contains(&0), Advice(advice.into()));
        Ok(Draft { version: browsing::version(bytes.as_deref()), text: text::decode_file(content), path })
    };
    show(EditPage::new(&visitor, visitor.commands.notes.run(read).await?))
}

pub async fn save(visitor: Visitor, Form(draft): Form<Draft>) -> Reply {
    let Draft { path, version, text } = draft.clone();
    let save = move |notes: Notes| {
        let vault = notes.vault()?;
        let Saved::Changed(current) = vault.save(&editable(&vault, &path)?, &version, &text)? else { return Ok(None) };
        let [theirs, mine] = [current.as_deref().unwrap_or_default(), text.as_bytes()].map(text::decode_file);
        let diff = diff::render(&notes::hunks(theirs.as_bytes(), mine.as_bytes())?, MAX_DIFF_BYTES)?;
        Ok(Some((browsing::version(current.as_deref()), diff)))
    };
    let page = match visitor.commands.notes.run(save).await {
        Ok(None) => return Ok(visitor.go_to(&format!("{}#saved", address::note(&draft.path)), Ok("Saved.".into()))),
        Ok(Some((version, diff))) => {
            EditPage { conflict: Some(diff), ..EditPage::new(&visitor, Draft { version, ..draft }) }
        }
        Err(error) => EditPage { problem: Some(page::explain(&error)), ..EditPage::new(&visitor, draft) },
    };
    Ok((StatusCode::CONFLICT, show(page)?).into_response())
}
