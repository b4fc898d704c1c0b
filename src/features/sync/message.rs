//! The message of a sync's commit: which files it changes or, if the owner wants that, what was asked.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    engine::{
        config::agent::DEFAULT_AGENT,
        files::edit::store::EditMark,
        ids::TurnId,
        people::person::Person,
        queue::turn::TurnKind,
        store::{Db, facts::Fact},
    },
    sys::text,
};

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_LISTED: usize = 50;
const UNASKED: &str = "Update the notes";

pub struct CommitMessage {
    /// `None` unless the config lets chat text go to the remote.
    requests: Option<String>,
    /// The last recorded change that it covers.
    through: EditMark,
}

impl CommitMessage {
    pub fn next(db: &Db, with_chat_text: bool) -> Result<Self> {
        let (turns, through) =
            db.turns_with_edits_after(DEFAULT_AGENT, db.fact(&committed_through())?.unwrap_or_default())?;
        if !with_chat_text {
            return Ok(Self { requests: None, through });
        }
        let mut lines = Vec::new();
        for turn in turns.iter().rev().take(MAX_LISTED).rev() {
            lines.extend(request(db, *turn)?);
        }
        let text = match lines.as_slice() {
            [] => UNASKED.into(),
            [only] if only.chars().count() <= MAX_SUBJECT_CHARS => only.clone(),
            [.., last] => format!("{}\n\n- {}", text::clip(last, MAX_SUBJECT_CHARS), lines.join("\n- ")),
        };
        Ok(Self { requests: Some(text), through })
    }

    pub fn text(&self, changed: &[PathBuf]) -> String {
        let names = Vec::from_iter(changed.iter().map(|path| text::one_line(&path.to_string_lossy(), 200)));
        let subject = format!("Update {}", names.join(", "));
        match &self.requests {
            Some(requests) => requests.clone(),
            None if subject.chars().count() <= MAX_SUBJECT_CHARS => subject,
            None => format!("Update {}", text::count(changed.len(), "file")),
        }
    }

    pub fn mark_used(&self, db: &Db) -> Result<()> {
        if db.fact(&committed_through())? == Some(self.through) {
            return Ok(());
        }
        db.set_fact(&committed_through(), &self.through)
    }
}

/// Only the owner's own words are quoted. Another person's are private, and an event's are a stranger's.
fn request(db: &Db, id: TurnId) -> Result<Option<String>> {
    let Some(turn) = db.turn(id)? else { return Ok(None) };
    let is_owners = db.task(id)?.is_some_and(|task| task.person == Person::Owner);
    Ok(Some(match turn.kind {
        TurnKind::Message if is_owners => text::one_line(&turn.text, 300),
        TurnKind::Message => format!("{UNASKED} for another user"),
        TurnKind::Undo => format!("Undo turn {}", turn.text.trim_start_matches(|c: char| !c.is_ascii_digit())),
        _ => format!("{UNASKED} for {}", text::one_line(&turn.cause, 100)),
    }))
}

/// The last change to the notes that a commit's message has covered.
fn committed_through() -> Fact<EditMark> {
    Fact::new("sync/committed")
}
