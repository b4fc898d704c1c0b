//! The timeline of receipts, one note's past, and Undo.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use askama::Template;
use axum::{
    Form,
    extract::{Path, Query},
    response::{Html, IntoResponse},
};
use futures_util::future::try_join_all;
use serde::Deserialize;

use super::{
    address, diff as coloured,
    page::{Frame, Markup, Problem, Reply, show},
    visitor::Visitor,
};
use crate::{
    engine::{
        commands::changes::other_author,
        failure::Advice,
        files::handle::Notes,
        ids::TurnId,
        journal::{
            receipt::Undone,
            store::{ChangingTurn, ReceiptFilter},
            undo::{UndoOutcome, UndoRequest},
        },
        queue::turn::{TurnKind, TurnSummary},
        store::Db,
    },
    features::notes::vault,
    sys::{redact, text, timing},
};

const PER_PAGE: usize = 12;
const MAX_SINGLE_FILES: usize = 100;
const SHORT_DIFF_BYTES: usize = 1200;
const WHOLE_DIFF_BYTES: usize = 80_000;

#[derive(Template)]
#[template(path = "changes.html")]
struct ChangesPage {
    frame: Frame,
    /// The note whose past this is.
    path: Option<String>,
    cards: Vec<Card>,
    is_timeline: bool,
    older: Option<String>,
}

struct Card {
    turn: TurnId,
    time: String,
    cause: String,
    lines: Vec<String>,
    diff: Option<Markup>,
    undone: Undone,
    is_uncertain: bool,
    /// Unless it is the reader.
    author: Option<String>,
    /// The files that get an Undo of their own here.
    single_files: Vec<String>,
    /// Its own page has such buttons.
    offers_single_files: bool,
}

/// Which of a turn's changes a card is about.
#[derive(Clone)]
enum Extent {
    Brief,
    OneFile(PathBuf),
    Whole,
}

fn cause(turn: Option<TurnSummary>) -> String {
    match turn {
        Some(turn) if matches!(turn.kind, TurnKind::Message | TurnKind::Command) => {
            format!("“{}”", text::one_line(&turn.text, 120))
        }
        Some(turn) if turn.kind == TurnKind::Undo => turn.text.replace("/undo", "Undo of turn"),
        Some(turn) => format!("From the {}", turn.cause.clone()),
        None => "An earlier request".into(),
    }
}

/// `None` if none of its changes are this person's.
async fn card(visitor: &Visitor, turn: ChangingTurn, extent: Extent) -> Result<Option<Card>> {
    let id = turn.id;
    let engine = visitor.sender.for_turn(id).await?;
    let Some(receipt) = engine.changes.past_receipt(id).await? else { return Ok(None) };
    let offers_single_files = receipt.offers_single_files();
    let mut single_files = if offers_single_files { receipt.single_files } else { Vec::new() };
    let (only, diff_bytes) = match extent {
        Extent::Brief => {
            single_files.clear();
            (None, SHORT_DIFF_BYTES)
        }
        Extent::OneFile(path) => {
            single_files.retain(|file| path == *file || visitor.viewer.shared_link().join(&path) == *file);
            (Some(path), SHORT_DIFF_BYTES)
        }
        Extent::Whole => (None, WHOLE_DIFF_BYTES),
    };
    single_files.truncate(MAX_SINGLE_FILES);
    let (own_turn, reader) = (turn.clone(), visitor.person.clone());
    let look = move |notes: Notes| {
        let diff =
            Some(notes.diff_of(id, only.as_deref())?).filter(|diff| diff.lines().any(|line| line.starts_with("@@")));
        let about = |db: &Db| Ok((db.turn(id)?, other_author(db, &notes.viewer.config, &own_turn, &reader)?));
        Ok((notes.store.run_blocking(about)?, diff.map(|diff| coloured::render(&diff, diff_bytes)).transpose()?))
    };
    let ((summary, author), diff) = engine.notes.run(look).await?;
    Ok(Some(Card {
        turn: id,
        time: timing::near_moment(turn.time, visitor.sender.store.now(), visitor.viewer.zone),
        cause: turn.cause.unwrap_or_else(|| cause(summary)),
        lines: receipt.lines.iter().map(|line| redact::text(line)).collect(),
        diff,
        undone: receipt.undone,
        is_uncertain: receipt.is_uncertain,
        author,
        single_files,
        offers_single_files,
    }))
}

#[derive(Deserialize)]
pub struct Window {
    path: Option<String>,
    before: Option<TurnId>,
}

pub async fn timeline(visitor: Visitor, Query(Window { path, before }): Query<Window>) -> Reply {
    let mut past: Option<HashMap<_, _>> = None;
    if let Some(path) = path.clone() {
        let look = move |notes: Notes| vault(notes)?.real(&path).map(|real| notes.past_of(&real)).transpose();
        past = Some(visitor.sender.notes.run(look).await?.ok_or(Problem::not_found("Your notes have no such file."))?);
    }
    let (chat, turns) = (
        (!visitor.is_owner()).then(|| visitor.home.chat.clone()),
        past.as_ref().map(|past| past.keys().copied().collect()),
    );
    let filter = ReceiptFilter { chat, turns, before, ..ReceiptFilter::default() };
    let mut turns = visitor.query(move |db, _| db.receipts(&filter, PER_PAGE + 1)).await?;
    let has_more = turns.len() > PER_PAGE;
    turns.truncate(PER_PAGE);
    let last_before_more = if has_more { turns.last() } else { None };
    let older = last_before_more.map(|last| {
        let before = last.id.to_string();
        let query =
            Vec::from_iter(path.iter().map(|path| ("path", path.as_str())).chain([("before", before.as_str())]));
        address::with_query("/changes", &query)
    });
    let extent =
        |turn: TurnId| past.as_ref().and_then(|past| past.get(&turn).cloned()).map_or(Extent::Brief, Extent::OneFile);
    let cards = try_join_all(turns.into_iter().map(|turn| card(&visitor, turn.clone(), extent(turn.id)))).await?;
    let frame = visitor.frame("changes", "Changes");
    show(ChangesPage { frame, path, cards: cards.into_iter().flatten().collect(), is_timeline: true, older })
}

fn no_such_turn() -> Problem {
    Problem::not_found("That turn changed nothing of yours, or is older than the history.")
}

async fn visible_turn(visitor: &Visitor, id: TurnId) -> Reply<ChangingTurn> {
    let look = move |db: &Db, visitor: &Visitor| {
        let Some(turn) = db.changing_turn(id)? else { return Ok(None) };
        Ok(visitor.sender.viewer.sees_chat(db, &turn.conversation)?.then_some(turn))
    };
    visitor.query(look).await?.ok_or_else(no_such_turn)
}

pub async fn one(visitor: Visitor, Path(id): Path<TurnId>) -> Reply {
    let card = card(&visitor, visible_turn(&visitor, id).await?, Extent::Whole).await?.ok_or_else(no_such_turn)?;
    let frame = visitor.frame("changes", &format!("Turn {id}"));
    show(ChangesPage { frame, path: None, cards: vec![card], is_timeline: false, older: None })
}

/// For a receipt in a chat.
pub async fn diff(visitor: Visitor, Path(id): Path<TurnId>) -> Reply {
    visible_turn(&visitor, id).await?;
    let notes = visitor.sender.for_turn(id).await?.notes;
    let diff = notes.run(move |notes| coloured::render(&notes.diff(id)?, WHOLE_DIFF_BYTES)).await?;
    Ok(Html(diff.0).into_response())
}

#[derive(Deserialize)]
pub struct Confirmation {
    /// The page has warned that the turn overlapped with other work.
    #[serde(default)]
    confirmed: bool,
    /// The one file to take back.
    file: Option<String>,
}

pub async fn undo(
    visitor: Visitor,
    Path(id): Path<TurnId>,
    Form(Confirmation { confirmed, file }): Form<Confirmation>,
) -> Reply {
    visible_turn(&visitor, id).await?;
    let is_one_file = file.is_some();
    let report =
        visitor.sender.undo(UndoRequest { confirmed, only: file, ..UndoRequest::of(id, &visitor.person) }).await?;
    let next = if is_one_file || report.outcome == UndoOutcome::NeedsConfirming {
        format!("/changes/{id}")
    } else {
        "/changes".into()
    };
    let text = report.message.text();
    Ok(visitor.go_to(&next, if report.outcome == UndoOutcome::Complete { Ok(text) } else { Err(Advice(text).into()) }))
}
