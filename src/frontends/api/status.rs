//! How the daemon is doing.

use anyhow::{Result, ensure};
use axum::{Json, extract::State, http::StatusCode};

use super::{
    Reply,
    wire::{self, Status},
};
use crate::{
    engine::{
        config::Config,
        files::handle::{Notes, NotesHandle},
        live::Health,
        log::LogEntry,
        people::{budget, registry::Registry, viewer::Viewer},
        queue::turn,
        store::{Db, Store},
        turn::model_health,
    },
    features::reminders,
    frontends::telegram,
    sys::{disk, timing::Time},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Also reads the whole database, if it has changed.
    Thorough,
    Quick,
}

/// Why Evie is unhealthy.
async fn problems(config: &Config, health: &Health, notes: &NotesHandle, depth: Depth) -> Vec<String> {
    let parts = health.parts();
    let mut problems = Vec::new();
    let bot = if parts.contains_key(telegram::HEALTH) { config.telegram.as_ref() } else { config.needed_bot() };
    if bot.is_some_and(|bot| !telegram::is_polling(bot, parts.get(telegram::HEALTH), notes.store().now())) {
        problems.push("she is not getting Telegram's updates".into());
    }
    if parts.contains_key(reminders::HEALTH) {
        problems.push("no schedule can fire".into());
    }
    if let Some(problem) = parts.get(model_health::HEALTH).and_then(|part| part.problem.as_ref()) {
        problems.push(format!("the model could not be used in its last turn. {}", problem.trim_end_matches('.')));
    }
    let check_state = move |notes: Notes| {
        let state = &notes.viewer.config.state_dir;
        ensure!(disk::has_room(state, 0), "the disk with {} is full; make room on it", state.display());
        if depth == Depth::Thorough { notes.store.check() } else { Ok(()) }
    };
    for checked in [notes.check_present().await, notes.run(check_state).await] {
        problems.extend(checked.err().map(|error| format!("{error:#}")));
    }
    problems
}

pub async fn show(
    State(registry): State<Registry>,
    State(store): State<Store>,
    State(health): State<Health>,
    State(notes): State<NotesHandle>,
    State(started): State<Time>,
) -> Reply<Status> {
    Ok(Json(gather(registry.owner(), &store, health, &notes, started, Depth::Thorough).await?))
}

pub async fn gather(
    viewer: Viewer,
    store: &Store,
    health: Health,
    notes: &NotesHandle,
    started: Time,
    depth: Depth,
) -> Result<Status> {
    let problems = problems(&viewer.config, &health, notes, depth).await;
    let history_bytes = notes.run(|notes| Ok(notes.history_bytes())).await?;
    let status = move |db: &Db| {
        let open = db.open_turns()?;
        let waiting = open.iter().filter(|turn| turn.state == turn::State::Queued).count();
        let refusal = |entry: LogEntry| wire::Refused {
            conversation: entry.conversation,
            reason: entry.refusal.unwrap_or_default(),
        };
        Ok(Status {
            healthy: problems.is_empty(),
            problems,
            history_bytes,
            version: env!("CARGO_PKG_VERSION").into(),
            started,
            parts: health.parts().into_iter().map(|(name, part)| (name, part.into())).collect(),
            running: open.len() - waiting,
            waiting,
            budget_spent: budget::is_spent(db, &viewer)?,
            unsent: db.unsent_count()?,
            refused: db.refused()?.into_iter().map(refusal).collect(),
        })
    };
    store.run(status).await
}

pub async fn healthz(
    State(registry): State<Registry>,
    State(health): State<Health>,
    State(notes): State<NotesHandle>,
) -> (StatusCode, &'static str) {
    if problems(&registry.owner().config, &health, &notes, Depth::Thorough).await.is_empty() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unhealthy\n")
    }
}
