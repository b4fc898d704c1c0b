//! Following a conversation: its log from a cursor on, and the answer that is still growing.

use std::time::Duration;

use anyhow::Result;
use axum::{
    extract::{Path, Query, State},
    response::Response,
};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::{
    Refusal, bad_request,
    control::find_turn,
    json_lines, refuse_members,
    wire::{self, Line, Until},
};
use crate::{
    engine::{
        ids::{MessageId, TurnId, is_name},
        live::{LiveTurn, Turns},
        log::{LogEntry, conversation::Conversation, cursors::Cursor},
        people::registry::Registry,
        store::{Db, Queue, Store},
    },
    frontends::conversations::{self, Summary},
};

/// Deltas are gathered for this long, so that a long answer is not redacted once for each token.
const DELTA_PAUSE: Duration = Duration::from_millis(40);
const MAX_REPLAYED: usize = 1000;

#[derive(Deserialize)]
pub struct Options {
    /// Without it, the stream starts at the reader's cursor.
    after: Option<MessageId>,
    /// The stream ends with this task. With 0 it ends when it has caught up; without, never.
    task: Option<TurnId>,
    /// Evie keeps a cursor under this name.
    reader: Option<String>,
    /// In place of `after`: the stream starts with this many of the latest entries.
    last: Option<usize>,
    /// Adds a line whenever the conversation's status changes.
    #[serde(default)]
    status: bool,
}

struct Follower {
    /// `None` unless the reader wants the status.
    registry: Option<Registry>,
    store: Store,
    turns: Turns,
    conversation: Conversation,
    reader: Option<String>,
    cursor: Cursor,
    until: Until,
}

pub async fn follow(
    State(store): State<Store>,
    State(registry): State<Registry>,
    State(turns): State<Turns>,
    Path(conversation): Path<Conversation>,
    Query(Options { after, task, reader, last, status }): Query<Options>,
) -> Result<Response, Refusal> {
    if reader.as_deref().is_some_and(|name| !is_name(name)) {
        return Err(bad_request("a reader's name has 1 to 64 letters, digits, - and _"));
    }
    refuse_members(&store, &registry, &conversation).await?;
    let until = match task {
        None => Until::Disconnect,
        Some(wire::NO_TASK) => Until::CaughtUp,
        Some(id) => Until::EndOf(find_turn(&store, &registry, id).await?.id),
    };
    let (own_conversation, own_reader) = (conversation.clone(), reader.clone());
    let cursor = match (after, last) {
        (Some(_), _) => after,
        (None, Some(last)) => {
            let earlier = move |db: &Db| db.log_before(&own_conversation, None, last.min(MAX_REPLAYED) + 1);
            let entries = store.run(earlier).await?;
            if entries.len() > last.min(MAX_REPLAYED) { entries.first().map(|entry| entry.id) } else { None }
        }
        (None, None) => store.run(move |db| db.cursor(&own_conversation, own_reader.as_deref())).await?,
    };
    let registry = status.then_some(registry);
    Ok(json_lines(|out| Follower { registry, store, turns, conversation, reader, cursor, until }.run(out)))
}

impl Follower {
    async fn run(mut self, out: mpsc::Sender<Line>) -> Result<()> {
        let mut messages = self.store.watch(Queue::MESSAGES);
        let mut queue = self.store.watch(Queue::TURNS);
        let mut turns = self.turns.watch();
        let mut streamed = None;
        let mut status = None;
        loop {
            let Self { cursor, until, .. } = self;
            let conversation = self.conversation.clone();
            let look = move |db: &Db| Ok((db.log_after(&conversation, cursor)?, final_state(db, until)?));
            let (entries, ended) = self.store.run(look).await?;
            if !entries.is_empty() {
                self.pass_on(entries, &out).await?;
                continue;
            }
            self.pass_on_status(&mut status, &out).await?;
            if let Some(state) = ended {
                return Ok(out.send(Line::Done { state }).await?);
            }
            let running = turns.borrow_and_update().clone();
            let followed = running.into_iter().find(|(id, turn)| self.follows(*id, turn));
            tokio::select! {
                biased;
                changed = messages.changed() => changed?,
                changed = queue.changed() => changed?,
                changed = turns.changed() => changed?,
                ended = stream_preview(followed, &mut streamed, &out) => return ended,
            }
        }
    }

    async fn pass_on_status(&self, told: &mut Option<Summary>, out: &mpsc::Sender<Line>) -> Result<()> {
        let Some(viewer) = self.registry.as_ref().map(Registry::owner) else { return Ok(()) };
        let conversation = self.conversation.clone();
        let now = self.store.run(move |db| conversations::summary(db, &viewer, &conversation)).await?;
        if told.replace(now.clone()).as_ref() != Some(&now) {
            out.send(Line::Status(now.into())).await?;
        }
        Ok(())
    }

    fn follows(&self, id: TurnId, turn: &LiveTurn) -> bool {
        let is_wanted = match self.until {
            Until::EndOf(awaited) => awaited == id,
            Until::Disconnect | Until::CaughtUp => true,
        };
        is_wanted && turn.is_shown && turn.conversation == self.conversation
    }

    async fn pass_on(&mut self, entries: Vec<LogEntry>, out: &mpsc::Sender<Line>) -> Result<()> {
        let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        self.cursor = ids.last().copied();
        for line in entries.into_iter().filter_map(Line::of) {
            // A client that gives no name may be older than this kind of line.
            if self.reader.is_some() || !matches!(line, Line::Incoming { .. }) {
                out.send(line).await?;
            }
        }
        let (conversation, reader) = (self.conversation.clone(), self.reader.clone());
        self.store.run(move |db| db.mark_read(&conversation, reader.as_deref(), &ids)).await
    }
}

/// `None` while the stream goes on.
fn final_state(db: &Db, until: Until) -> Result<Option<wire::State>> {
    Ok(match until {
        Until::Disconnect => None,
        Until::CaughtUp => Some(wire::State::Done),
        Until::EndOf(id) => match db.turn(id)? {
            Some(turn) => turn.state.is_finished().then_some(turn.state.into()),
            // It has been pruned.
            None => Some(wire::State::Done),
        },
    })
}

/// What one reader has had of a preview.
struct Streamed {
    turn: TurnId,
    text: String,
    activity: Option<String>,
}

async fn stream_preview(
    followed: Option<(TurnId, LiveTurn)>,
    streamed: &mut Option<Streamed>,
    out: &mpsc::Sender<Line>,
) -> Result<()> {
    let Some((id, turn)) = followed else { return std::future::pending().await };
    let mut preview = turn.preview.subscribe();
    loop {
        let now = {
            let preview = preview.borrow_and_update();
            Streamed { turn: id, text: preview.text(), activity: preview.activity.clone() }
        };
        let before = streamed.take().filter(|before| before.turn == id);
        // A reader that has fallen behind gets the whole text again next time.
        if news(before, &now).into_iter().all(|line| out.try_send(line).is_ok()) {
            *streamed = Some(now);
        }
        tokio::time::sleep(DELTA_PAUSE).await;
        preview.changed().await?;
    }
}

fn news(before: Option<Streamed>, now: &Streamed) -> Vec<Line> {
    let mut lines = Vec::new();
    let shown = before.as_ref().map(|before| before.text.as_str()).filter(|text| !text.is_empty());
    let (text, restart) = match shown.and_then(|shown| now.text.strip_prefix(shown)) {
        Some(more) => (more, false),
        None => (now.text.as_str(), true),
    };
    if !text.is_empty() {
        lines.push(Line::Delta { text: text.into(), restart });
    }
    if now.activity != before.and_then(|before| before.activity) {
        lines.extend(now.activity.clone().map(|text| Line::Tool { text }));
    }
    lines
}
