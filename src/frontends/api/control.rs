//! Schedules, tasks, undo, sync and reload.

use anyhow::{Context, Result, ensure};
use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Reply, bad_request, refuse_members, wire};
use crate::{
    engine::{
        commands::Engine,
        files::handle::{Notes, NotesHandle},
        ids::TurnId,
        journal::{
            act::{Act, Via},
            undo::{UndoOutcome, UndoReport, UndoRequest},
        },
        layout,
        log::conversation::Conversation,
        people::{person::Person, registry::Registry, viewer::Viewer},
        queue::turn::TurnSummary,
        store::{Db, Store},
    },
    features::{
        openclaw,
        reminders::{self, ScheduleAction, ScheduleEntry, visible_schedules},
        sign_in, sync,
    },
    sys::{redact, text},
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

pub async fn schedules(State(registry): State<Registry>, State(store): State<Store>) -> Reply<Vec<wire::Schedule>> {
    let viewer = registry.owner();
    let entries = store.run(move |db| visible_schedules(db, &viewer)).await?;
    let listing = |entry| wire::Schedule::new(entry, entry.next_times(store.now()).take(1));
    Ok(Json(entries.iter().filter(|entry| entry.is_alive()).map(listing).collect()))
}

/// By name or, since two conversations may use one name, by id.
fn find_schedule(db: &Db, viewer: &Viewer, wanted: &str) -> Result<ScheduleEntry> {
    let entries = visible_schedules(db, viewer)?;
    let named: Vec<_> = entries.iter().filter(|entry| entry.is_named(wanted)).collect();
    let ids: Vec<_> = named.iter().filter_map(|entry| entry.id).map(|id| id.to_string()).collect();
    ensure!(named.len() < 2, "several schedules are named {wanted:?}; use one of their ids: {}", ids.join(", "));
    let by_id = || entries.iter().find(|entry| entry.id.is_some_and(|id| id.to_string() == wanted));
    let found = named.first().copied().or_else(by_id).cloned();
    found.with_context(|| format!("there is no schedule named {wanted:?}; `evie schedules` lists them"))
}

pub async fn act_on_schedule(
    State(registry): State<Registry>,
    State(store): State<Store>,
    Path((name, action)): Path<(String, ScheduleAction)>,
) -> Reply<Value> {
    let viewer = registry.owner();
    let act = move |db: &Db| match find_schedule(db, &Viewer::owner(&viewer), &name) {
        Ok(entry) => {
            let by = Act::by(&Person::Owner, &Conversation::main_terminal(), Via::Page, "");
            reminders::act_on_schedule(db, &viewer, &entry, action, &by).map(|said| Ok(said.text()))
        }
        Err(error) => Ok(Err(Refusal(StatusCode::NOT_FOUND, error.to_string()))),
    };
    let text = store.run(act).await.map_err(bad_request)??;
    Ok(Json(json!({ "text": text })))
}

pub async fn tasks(State(store): State<Store>, Query(limit): Query<Limit>) -> Reply<Vec<wire::Task>> {
    let turns = store.run(move |db| db.recent_turns(limit.or(20))).await?;
    Ok(Json(turns.into_iter().map(Into::into).collect()))
}

pub async fn task(
    State(store): State<Store>,
    State(registry): State<Registry>,
    Path(id): Path<TurnId>,
) -> Reply<wire::Task> {
    Ok(Json(find_turn(&store, &registry, id).await?.into()))
}

pub async fn find_turn(store: &Store, registry: &Registry, id: TurnId) -> Result<TurnSummary, Refusal> {
    let turn = store.run(move |db| db.turn(id)).await?;
    let turn = turn.ok_or(Refusal(StatusCode::NOT_FOUND, format!("there is no task {id}")))?;
    refuse_members(store, registry, &turn.conversation).await.map(|()| turn)
}

#[derive(Deserialize)]
pub struct UndoQuery {
    #[serde(default)]
    confirmed: bool,
    file: Option<String>,
}

pub async fn undo(
    State(engine): State<Engine>,
    Path(id): Path<TurnId>,
    Query(UndoQuery { confirmed, file }): Query<UndoQuery>,
) -> Reply<wire::Undo> {
    let owner = engine.for_viewer(Viewer::owner(&engine.registry.owner()));
    let UndoReport { outcome, message } =
        owner.undo(UndoRequest { confirmed, only: file, ..UndoRequest::of(id, &Person::Owner) }).await?;
    Ok(Json(wire::Undo {
        complete: outcome == UndoOutcome::Complete,
        needs_confirming: outcome == UndoOutcome::NeedsConfirming,
        text: message.redacted().text(),
    }))
}

pub async fn sync(State(notes): State<NotesHandle>) -> Reply<wire::Synced> {
    let synced = sync::sync_now(notes, sync::Asker::Person).await.context("the sync broke off")?;
    let report = synced.map_err(|error| Refusal(StatusCode::CONFLICT, sync::explain(&error)))?;
    let (pulled, pushed, conflicts) = (report.pulled, report.pushed, report.conflicts.len());
    Ok(Json(wire::Synced { text: redact::text(&report.to_string()), pulled, pushed, conflicts }))
}

pub async fn reload(State(registry): State<Registry>, State(store): State<Store>) -> Reply<Value> {
    registry.reload(&store).await.map_err(bad_request)?;
    Ok(Json(json!({ "text": "Reloaded the config.", "warnings": registry.owner().config.warnings })))
}

pub async fn web_link(State(engine): State<Engine>) -> Reply<wire::WebLink> {
    let (viewer, bound) = (engine.registry.owner(), engine.bound);
    let link = move |db: &Db| sign_in::login_link(db, &viewer.config, bound, &Conversation::main_terminal().chat);
    Ok(Json(wire::WebLink { url: engine.store.run(link).await.map_err(bad_request)? }))
}

pub async fn sign_out(State(registry): State<Registry>, State(store): State<Store>) -> Reply<Value> {
    let viewer = registry.owner();
    let text = store.run(move |db| sign_in::sign_out_everywhere(db, &viewer.config, &Person::Owner)).await?;
    Ok(Json(json!({ "text": text })))
}

/// For `evie import`, which has put its plan into the cache.
pub async fn import(State(engine): State<Engine>, Path((plan, action)): Path<(String, String)>) -> Reply<Value> {
    let owner = engine.registry.refresh(&engine.store).await?;
    let file = owner.config.state_dir.join(layout::CACHE).join(text::file_name(&plan));
    let import = move |notes: Notes| {
        let plan = serde_json::from_slice(&std::fs::read(file)?).ok().context("that is no plan of `evie import`")?;
        openclaw::carry_out(notes, plan, action == "apply")
    };
    Ok(Json(json!({ "text": engine.workspaces.of(&owner).run(import).await.map_err(bad_request)? })))
}
