//! Schedules, tasks, undo and reload.

use anyhow::{Context, Result, ensure};
use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Refusal, Reply, Shared, bad_request};
use crate::{
    app::App,
    commands,
    config::Config,
    ids::TaskId,
    message::ScheduleAction,
    notes::undo::Undone,
    scheduler::{self, Entry, Listing, asking},
    store::Db,
    task::Task,
};

const MAX_LISTED: usize = 1000;

#[derive(Deserialize)]
pub struct Limit {
    pub limit: Option<usize>,
}

impl Limit {
    pub fn or(&self, default: usize) -> usize {
        self.limit.unwrap_or(default).min(MAX_LISTED)
    }
}

pub async fn schedules(State(app): Shared) -> Reply<Vec<Listing>> {
    let config = app.config();
    let list = move |db: &Db| {
        Ok(scheduler::entries(db, &config)?
            .iter()
            .filter(|entry| entry.is_alive())
            .map(|entry| entry.listing(db.now, None, 1))
            .collect())
    };
    Ok(Json(app.store.run(list).await?))
}

/// By name or, since two conversations may use one name, by id.
fn find_schedule(db: &Db, config: &Config, wanted: &str) -> Result<Entry> {
    let (mut named, others): (Vec<_>, Vec<_>) = scheduler::entries(db, config)?
        .into_iter()
        .partition(|entry| entry.schedule.name.to_lowercase() == wanted.to_lowercase());
    let ids: Vec<_> = named.iter().map(|entry| entry.id.to_string()).collect();
    ensure!(ids.len() < 2, "several schedules are named {wanted:?}; use one of their ids: {}", ids.join(", "));
    let found = named.pop().or(others.into_iter().find(|entry| entry.id.to_string() == wanted));
    found.with_context(|| format!("there is no schedule named {wanted:?}; `evie schedules` lists them"))
}

pub async fn act_on_schedule(State(app): Shared, Path((name, action)): Path<(String, ScheduleAction)>) -> Reply<Value> {
    let config = app.config();
    let act = move |db: &Db| match find_schedule(db, &config, &name) {
        Ok(entry) => asking::act(db, &config, &entry, action).map(Ok),
        Err(error) => Ok(Err(Refusal(StatusCode::NOT_FOUND, error.to_string()))),
    };
    let text = app.store.run(act).await.map_err(bad_request)??;
    Ok(Json(json!({ "text": text })))
}

pub async fn tasks(State(app): Shared, Query(limit): Query<Limit>) -> Reply<Vec<Task>> {
    Ok(Json(app.store.run(move |db| db.recent_tasks(limit.or(20))).await?.into_iter().map(Task::redacted).collect()))
}

pub async fn task(State(app): Shared, Path(id): Path<TaskId>) -> Reply<Task> {
    Ok(Json(find_task(&app, id).await?.redacted()))
}

pub async fn find_task(app: &App, id: TaskId) -> Result<Task, Refusal> {
    app.store.run(move |db| db.task(id)).await?.ok_or(Refusal(StatusCode::NOT_FOUND, format!("there is no task {id}")))
}

#[derive(Deserialize)]
pub struct Confirmed {
    #[serde(default)]
    confirmed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct UndoReply {
    pub complete: bool,
    pub needs_confirming: bool,
    pub text: String,
}

pub async fn undo(State(app): Shared, Path(id): Path<TaskId>, Query(query): Query<Confirmed>) -> Reply<UndoReply> {
    let Undone { complete, needs_confirming, message } = commands::undo(&app, id, query.confirmed).await?;
    Ok(Json(UndoReply { complete, needs_confirming, text: message.redacted().text() }))
}

pub async fn reload(State(app): Shared) -> Reply<Value> {
    app.reload().await.map_err(bad_request)?;
    Ok(Json(json!({ "text": "Reloaded the config.", "warnings": app.config().warnings })))
}
