//! How the daemon is doing.

use std::collections::BTreeMap;

use axum::{Json, extract::State, http::StatusCode};
use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::{Reply, Shared};
use crate::{
    app::App, budget, ids::Conversation, live::PartHealth, store::Db, task::State as TaskState, telegram, timing::Time,
};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub healthy: bool,
    pub version: String,
    pub started: Time,
    /// Telegram and each source.
    pub parts: BTreeMap<String, PartHealth>,
    pub running: usize,
    pub waiting: usize,
    /// Jobs wait for tomorrow.
    pub budget_spent: bool,
    pub unsent: usize,
    /// The latest messages that Telegram refused for good.
    pub refused: Vec<(Conversation, String)>,
}

fn is_healthy(app: &App) -> bool {
    let is_polling = |bot| telegram::is_polling(bot, app.health.parts().get(telegram::HEALTH), Utc::now());
    app.config().telegram.as_ref().is_none_or(is_polling)
}

pub async fn show(State(app): Shared) -> Reply<Status> {
    let config = app.config();
    let look = move |db: &Db| Ok((db.open_tasks()?, budget::is_spent(db, &config)?, db.unsent_count()?, db.refused()?));
    let (open, budget_spent, unsent, refused) = app.store.run(look).await?;
    let waiting = open.iter().filter(|task| task.state == TaskState::Queued).count();
    Ok(Json(Status {
        healthy: is_healthy(&app),
        version: env!("CARGO_PKG_VERSION").into(),
        started: app.started,
        parts: app.health.parts(),
        running: open.len() - waiting,
        waiting,
        budget_spent,
        unsent,
        refused: refused
            .into_iter()
            .map(|message| (message.conversation, message.refusal.unwrap_or_default()))
            .collect(),
    }))
}

pub async fn healthz(State(app): Shared) -> (StatusCode, &'static str) {
    if is_healthy(&app) { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "unhealthy\n") }
}
