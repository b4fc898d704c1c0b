//! Talking to Evie over HTTP: send a message, follow what comes back, press a button.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, State},
    http::StatusCode,
    response::Response,
};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Refusal, Reply, Shared, bad_request,
    control::{self, Limit},
    json_lines, parse_body,
};
use crate::{
    app::App,
    commands::{self, Input, Step},
    ids::{Conversation, MessageId, TaskId},
    live::Preview,
    store::{Body, Cause, Db, Outgoing, Queue},
    task,
};

/// Deltas are gathered for this long, so that a long answer is not redacted once for each token.
const DELTA_PAUSE: Duration = Duration::from_millis(40);

/// What a message or a press became, and where in the stream its effects begin.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    /// 0 if it was dealt with on the spot.
    pub task: TaskId,
    pub after: MessageId,
}

/// One line of a stream.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    /// More of the answer. With `restart`, what came before no longer counts.
    Delta {
        text: String,
        restart: bool,
    },
    Tool {
        text: String,
    },
    Message(Shown),
    /// The buttons of an earlier message have ended.
    Settled {
        id: MessageId,
        message: MessageId,
        outcome: String,
    },
    Done {
        state: task::State,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub id: MessageId,
    pub text: String,
    /// Numbered from 0. Empty once they no longer work.
    pub buttons: Vec<String>,
    /// The task that this is the answer to.
    pub answers: Option<TaskId>,
    /// A turn is waiting for a press or, with `takes_text`, for the next message.
    pub is_question: bool,
    pub takes_text: bool,
}

fn line(outgoing: Outgoing) -> Option<Line> {
    let Outgoing { id, body, cause, buttons_live, .. } = outgoing;
    match body {
        Body::New(message) => Some(Line::Message(Shown {
            id,
            text: message.text(),
            buttons: message.all_buttons().filter(|_| buttons_live).map(|button| button.label.clone()).collect(),
            answers: if let Some(Cause::Answer(task)) = cause { Some(task) } else { None },
            is_question: buttons_live && matches!(cause, Some(Cause::Question { .. })),
            takes_text: cause == Some(Cause::Question { takes_text: true }),
        })),
        Body::Settle { message, outcome } => Some(Line::Settled { id, message, outcome }),
        Body::Delete { .. } => None,
    }
}

async fn commit(app: &App, conversation: Conversation, step: Step) -> Reply<Sent> {
    let commit =
        move |db: &Db| Ok(Sent { after: db.shown_through(&conversation)?, task: step(db)?.unwrap_or_default() });
    Ok(Json(app.store.run(commit).await?))
}

pub async fn send(State(app): Shared, Path(conversation): Path<Conversation>, body: Bytes) -> Reply<Sent> {
    #[derive(Deserialize)]
    struct Typed {
        text: String,
    }
    let Typed { text } = parse_body(&body)?;
    if text.trim().is_empty() {
        return Err(bad_request("the text is empty"));
    }
    let step = commands::typed(&app, &Input { conversation: conversation.clone(), arrived: Utc::now() }, &text).await;
    commit(&app, conversation, step).await
}

pub async fn press(State(app): Shared, Path((message, button)): Path<(MessageId, usize)>) -> Reply<Sent> {
    let step = commands::press(&app, message, button, None, Utc::now()).await?;
    let found = step.zip(app.store.run(move |db| db.outgoing(message)).await?);
    let (step, pressed) = found.ok_or(Refusal(StatusCode::NOT_FOUND, "that button no longer works".into()))?;
    commit(&app, pressed.conversation, step).await
}

pub async fn read(
    State(app): Shared,
    Path(conversation): Path<Conversation>,
    Query(limit): Query<Limit>,
) -> Reply<Value> {
    let read = move |db: &Db| {
        let questions = db.open_questions()?.into_iter().filter(|question| question.conversation == conversation);
        let questions: Vec<_> = questions.filter_map(line).collect();
        Ok(json!({ "messages": db.transcript(&conversation, limit.or(50))?, "questions": questions }))
    };
    Ok(Json(app.store.run(read).await?))
}

#[derive(Clone, Copy, Deserialize)]
pub struct Follow {
    /// Without it, the stream starts at the first message that nobody has been shown.
    after: Option<MessageId>,
    /// The stream ends with this task. With 0 it ends when it has caught up; without, never.
    task: Option<TaskId>,
}

pub async fn stream(
    State(app): Shared,
    Path(conversation): Path<Conversation>,
    Query(query): Query<Follow>,
) -> Result<Response, Refusal> {
    if let Some(id) = query.task.filter(|id| *id != TaskId(0)) {
        control::find_task(&app, id).await?;
    }
    Ok(json_lines(|out| follow(app, conversation, query, out)))
}

async fn follow(app: Arc<App>, conversation: Conversation, mut query: Follow, out: mpsc::Sender<Line>) -> Result<()> {
    let mut outbox = app.store.watch(Queue::Outbox);
    let mut tasks = app.store.watch(Queue::Tasks);
    let mut turns = app.turns.watch();
    let mut streamed = Streamed::default();
    loop {
        let of = conversation.clone();
        let look = move |db: &Db| {
            let after = query.after.map_or_else(|| db.shown_through(&of), Ok)?;
            let state = query
                .task
                .map(|id| db.task(id))
                .transpose()?
                .map(|task| task.map_or(task::State::Done, |task| task.state));
            Ok((after, db.outgoing_after(&of, after)?, state))
        };
        let (after, messages, state) = app.store.run(look).await?;
        query.after = messages.last().map(|last| last.id).or(Some(after));
        if !messages.is_empty() {
            let ids: Vec<_> =
                messages.iter().map(|message| message.id).filter(|_| conversation.is_terminal()).collect();
            // A terminal's messages wait in the outbox until somebody has been shown them.
            for line in messages.into_iter().filter_map(line) {
                out.send(line).await?;
            }
            app.store.run(move |db| ids.iter().try_for_each(|id| db.finish_outgoing(*id, None))).await?;
            continue;
        }
        if let Some(state) = state.filter(|state| state.is_finished()) {
            return Ok(out.send(Line::Done { state }).await?);
        }
        let is_followed = |id: &TaskId| query.task.is_none_or(|task| task == *id);
        let running = turns.borrow_and_update().clone();
        let turn = running
            .into_iter()
            .find(|(id, turn)| turn.is_shown && turn.conversation == conversation && is_followed(id));
        let previews = async {
            let Some((id, turn)) = turn else { return std::future::pending().await };
            let mut preview = turn.preview.subscribe();
            loop {
                let lines = streamed.catch_up(id, &preview.borrow_and_update());
                lines
                    .into_iter()
                    .try_for_each(|line| out.try_send(line))
                    .unwrap_or_else(|_| streamed = Streamed::default());
                tokio::time::sleep(DELTA_PAUSE).await;
                preview.changed().await?;
            }
        };
        tokio::select! {
            biased;
            changed = outbox.changed() => changed?,
            changed = tasks.changed() => changed?,
            changed = turns.changed() => changed?,
            ended = previews => return ended,
        }
    }
}

/// What one reader has had of a preview.
#[derive(Default)]
struct Streamed {
    of: (TaskId, u32),
    text: String,
    activity: Option<String>,
}

impl Streamed {
    fn catch_up(&mut self, task: TaskId, preview: &Preview) -> Vec<Line> {
        let now = Self { of: (task, preview.message), text: preview.text(), activity: preview.activity.clone() };
        let mut lines = Vec::new();
        let more = now.text.strip_prefix(&self.text).filter(|_| now.of == self.of && !self.text.is_empty());
        let (text, restart) = more.map_or((now.text.as_str(), true), |more| (more, false));
        if !text.is_empty() {
            lines.push(Line::Delta { text: text.into(), restart });
        }
        lines.extend(now.activity.clone().filter(|_| now.activity != self.activity).map(|text| Line::Tool { text }));
        *self = now;
        lines
    }
}
