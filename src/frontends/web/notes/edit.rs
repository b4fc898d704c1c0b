//! Plain editing. What others have changed meanwhile stays, and what was typed is not lost.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::{Form, extract::Query, http::StatusCode, response::IntoResponse};
use serde::Deserialize;

use super::{Named, is_text, split};
use crate::{
    engine::{failure::Advice, files::handle::Notes},
    features::notes::{self, MAX_NOTE_BYTES, Saved, Vault, vault},
    frontends::web::{
        address, diff,
        page::{self, Frame, Markup, Reply, show},
        visitor::Visitor,
    },
    sys::text,
};

const MAX_DIFF_BYTES: usize = 40_000;

#[derive(Clone, Deserialize)]
pub struct Draft {
    path: String,
    /// That of the file when the editing began.
    version: String,
    text: String,
    /// The newer version that the person has been shown, and has chosen to replace.
    over: Option<String>,
}

/// Somebody else has changed the same lines.
struct Conflict {
    version: String,
    /// What saving over it would change.
    diff: Markup,
}

#[derive(Template)]
#[template(path = "edit.html")]
struct EditPage {
    frame: Frame,
    /// Tells this person's drafts from those of another who has used the browser.
    person: String,
    draft: Draft,
    conflict: Option<Conflict>,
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
        let vault = vault(notes)?;
        let real = editable(&vault, &path)?;
        notes.check_name(&real)?;
        let bytes = vault.read(&real)?;
        let content = bytes.as_deref().unwrap_or_default();
        let advice = "That note is not UTF-8, so saving it here would damage it. Use another editor.";
        ensure!(str::from_utf8(content).is_ok() && !content.contains(&0), Advice(advice.into()));
        bytes.iter().for_each(|bytes| vault.keep_base(bytes));
        Ok(Draft { version: notes::note_version(bytes.as_deref()), text: text::decode_file(content), path, over: None })
    };
    show(EditPage::new(&visitor, visitor.sender.notes.run(read).await?))
}

pub async fn save(visitor: Visitor, Form(mut draft): Form<Draft>) -> Reply {
    if draft.version != notes::note_version(None) && draft.over.is_none() {
        let path = draft.path.clone();
        let follow = move |notes: Notes| vault(notes)?.moved_to(&path);
        draft.path = visitor.sender.notes.run(follow).await.ok().flatten().unwrap_or(draft.path);
    }
    let Draft { path, version, text, over } = draft.clone();
    let act = visitor.act("Edited in the web app");
    let save = move |notes: Notes| {
        let vault = vault(notes)?;
        let (current, text) = match vault.save(&act, &editable(&vault, &path)?, &over.unwrap_or(version), &text)? {
            Saved::Written => return Ok(Ok("Saved.")),
            Saved::Merged => return Ok(Ok("Saved, together with what somebody else has changed meanwhile.")),
            Saved::Changed(current, text) => (current, text),
        };
        current.iter().for_each(|bytes| vault.keep_base(bytes));
        let [theirs, mine] = [current.as_deref().unwrap_or_default(), text.as_bytes()].map(text::decode_file);
        let diff = diff::render(&crate::sys::diff::hunks(theirs.as_bytes(), mine.as_bytes())?, MAX_DIFF_BYTES)?;
        Ok(Err((Conflict { version: notes::note_version(current.as_deref()), diff }, text)))
    };
    let page = match visitor.sender.notes.run(save).await {
        Ok(Ok(said)) => return Ok(visitor.go_to(&format!("{}#saved", address::note(&draft.path)), Ok(said.into()))),
        // The draft keeps the version that it began from, so that Save alone never replaces the newer one.
        Ok(Err((conflict, text))) => {
            EditPage { conflict: Some(conflict), ..EditPage::new(&visitor, Draft { text, ..draft }) }
        }
        Err(error) => EditPage { problem: Some(page::explain(&error)), ..EditPage::new(&visitor, draft) },
    };
    Ok((StatusCode::CONFLICT, show(page)?).into_response())
}
