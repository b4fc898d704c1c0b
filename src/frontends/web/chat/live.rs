//! Keeps an open chat up to date: new entries, the answer that is still growing, and whether Evie is busy.

use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::entry;
use crate::{
    engine::{
        ids::MessageId,
        live::LiveTurn,
        log::{Body, LogEntry, conversation::Conversation},
        store::{Db, Queue},
    },
    frontends::{
        conversations::{self, Summary},
        web::{chat, markdown, page::Reply, visitor::Visitor},
    },
    sys::blocking,
};

/// The preview is rendered whole each time, so its pace and its size are bounded.
const PREVIEW_PAUSE: Duration = Duration::from_millis(80);
const MAX_PREVIEW_BYTES: usize = 20_000;

#[derive(Clone, PartialEq, Serialize)]
pub struct Status {
    pub is_busy: bool,
    /// The agent, the model and the context, in one line.
    pub text: String,
    /// A new chat gets one with its first message.
    pub title: Option<String>,
}

impl Status {
    pub fn of(db: &Db, visitor: &Visitor, conversation: &Conversation) -> Result<Self> {
        let Summary { agent, model, mode, context_tokens, context_window, is_busy } =
            conversations::summary(db, &visitor.viewer, conversation)?;
        let parts = [
            (agent != visitor.viewer.default_agent.name).then_some(agent),
            model,
            (mode != "auto").then(|| format!("{mode} mode")),
            (context_tokens * 100).checked_div(context_window).map(|percent| format!("{percent}% of the context")),
        ];
        Ok(Self {
            is_busy,
            title: db.conversation_title(conversation)?,
            text: Vec::from_iter(parts.into_iter().flatten()).join(" · "),
        })
    }
}

#[derive(Deserialize)]
pub struct Position {
    after: MessageId,
}

pub async fn stream(
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Query(Position { after }): Query<Position>,
) -> Reply {
    let conversation = visitor.input_in(conversation).await?.conversation;
    Ok(visitor.stream(|out| follow(visitor.clone(), conversation, after, out)))
}

/// An entry to show or, if it is shown already, to replace.
struct News {
    /// The entry that has brought it about.
    cursor: MessageId,
    entry: LogEntry,
    outcome: Option<String>,
}

fn news(db: &Db, conversation: &Conversation, after: MessageId) -> Result<Vec<News>> {
    db.mark_read_through(conversation, after)?;
    let as_news = |entry: LogEntry| {
        let cursor = entry.id;
        if let Body::CloseButtons { message, outcome } = &entry.body
            && let Some(closed) = db.log_entry(*message)?
        {
            return Ok(News { cursor, entry: closed, outcome: Some(outcome.clone()) });
        }
        Ok(News { cursor, entry, outcome: None })
    };
    db.log_after(conversation, Some(after))?.into_iter().map(as_news).collect()
}

async fn follow(
    visitor: Visitor,
    conversation: Conversation,
    mut after: MessageId,
    out: mpsc::Sender<Value>,
) -> Result<()> {
    let store = &visitor.sender.store;
    let (mut messages, mut queue) = (store.watch(Queue::MESSAGES), store.watch(Queue::TURNS));
    let mut turns = visitor.sender.turns.watch();
    let zone = visitor.viewer.zone;
    let mut told = None;
    let mut told_list = None;
    loop {
        let own = conversation.clone();
        let (news, status) =
            visitor.query(move |db, visitor| Ok((news(db, &own, after)?, Status::of(db, visitor, &own)?))).await?;
        if let Some(last) = news.last() {
            after = last.cursor;
            for News { cursor, entry, outcome } in news {
                let (id, is_new) = (entry.id, outcome.is_none());
                let html = blocking::run(move || entry::render(&entry, outcome.as_deref(), zone)).await??;
                out.send(json!({ "entry": { "id": id, "html": html, "is_new": is_new }, "cursor": cursor })).await?;
            }
            continue;
        }
        let own = conversation.clone();
        let list = visitor.query(move |db, visitor| chat::list_beside(db, visitor, &own)).await?;
        if told_list.replace(list.clone()).as_ref() != Some(&list) {
            out.send(json!({ "list": list })).await?;
        }
        let is_here =
            |turn: &&LiveTurn| turn.is_shown && turn.conversation == conversation && !turn.ended.is_cancelled();
        let running = turns.borrow_and_update().values().find(is_here).cloned();
        let now = (status, running.is_some());
        if told.replace(now.clone()).as_ref() != Some(&now) {
            out.send(json!({ "status": now.0, "has_preview": now.1 })).await?;
        }
        tokio::select! {
            biased;
            changed = messages.changed() => changed?,
            changed = queue.changed() => changed?,
            changed = turns.changed() => changed?,
            ended = preview(running, &out) => return ended,
        }
    }
}

async fn preview(turn: Option<LiveTurn>, out: &mpsc::Sender<Value>) -> Result<()> {
    let Some(turn) = turn else { return std::future::pending().await };
    let mut preview = turn.preview.subscribe();
    loop {
        let (text, activity) = {
            let preview = preview.borrow_and_update();
            let lead = if preview.is_asking { "Waiting for you: " } else { "" };
            (preview.text(), preview.activity.as_ref().map(|activity| format!("{lead}{activity}")))
        };
        let render = move || {
            markdown::message(text.split_at(text.ceil_char_boundary(text.len().saturating_sub(MAX_PREVIEW_BYTES))).1)
        };
        let html = blocking::run(render).await?;
        out.send(json!({ "preview": { "html": html, "activity": activity } })).await?;
        tokio::time::sleep(PREVIEW_PAUSE).await;
        preview.changed().await?;
    }
}
