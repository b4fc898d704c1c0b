//! The owner's set-ups and sources.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Reply, bad_request, parse_body, wire};
use crate::{
    engine::{
        commands::{Commands, Input},
        journal::act::Via,
        log::{conversation::Conversation, message::SetupAction},
        people::person::Person,
        store::Db,
    },
    features::automations::setups::{commands, registry::LoadedSetup, visibility::condition},
};

fn owner(db: &Db) -> Input {
    Input { person: Person::Owner, conversation: Conversation::main_terminal(), arrived: db.now, key: None }
}

async fn all(commands: &Commands) -> Result<Vec<Arc<LoadedSetup>>> {
    let viewer = commands.registry.refresh(&commands.store).await?;
    commands.store.run(move |db| commands::visible(db, &viewer, &owner(db))).await
}

async fn find(commands: &Commands, name: &str) -> Result<Arc<LoadedSetup>, Refusal> {
    let found = all(commands).await?.into_iter().find(|setup| setup.stored.name.to_lowercase() == name.to_lowercase());
    found.ok_or(Refusal(StatusCode::NOT_FOUND, format!("there is no set-up named {name:?}; `evie setups` lists them")))
}

pub async fn list(State(commands): State<Commands>) -> Reply<Vec<wire::Setup>> {
    let listing = |setup: Arc<LoadedSetup>| wire::Setup {
        name: setup.stored.name.clone(),
        conversation: setup.stored.conversation.to_string(),
        condition: condition(&setup, &commands.health),
        summary: setup.shown.in_words(),
        toml: setup.stored.toml.clone(),
    };
    Ok(Json(all(&commands).await?.into_iter().map(listing).collect()))
}

pub async fn remove(State(commands): State<Commands>, Path(name): Path<String>) -> Reply<Value> {
    let id = find(&commands, &name).await?.stored.id;
    let said = commands
        .store
        .clone()
        .run(move |db| {
            commands.for_viewer(commands.registry.owner()).act_on_setup(
                db,
                &owner(db),
                Via::Page,
                id,
                SetupAction::Remove,
                None,
            )
        })
        .await?;
    Ok(Json(json!({ "text": said.text() })))
}

/// It shows only the values that Evie has made up.
pub async fn secrets(State(commands): State<Commands>, Path(name): Path<String>) -> Reply<Vec<wire::Secret>> {
    let setup = find(&commands, &name).await?;
    let listing = setup.stored.secrets.iter().map(|secret| wire::Secret {
        name: secret.name.clone(),
        used_for: secret.used_for.clone(),
        is_set: secret.value.is_some(),
        generated: secret.value.clone().filter(|_| secret.is_generated),
    });
    Ok(Json(listing.collect()))
}

#[derive(Deserialize)]
struct Entered {
    name: String,
    value: String,
}

pub async fn enter_secret(State(commands): State<Commands>, Path(name): Path<String>, body: Bytes) -> Reply<Value> {
    let (id, viewer) = (find(&commands, &name).await?.stored.id, commands.registry.owner());
    let Entered { name, value } = parse_body(&body)?;
    let entered =
        commands.store.run(move |db| commands::enter_secret(db, &viewer, &owner(db), id, &name, &value)).await;
    commands.registry.refresh(&commands.store).await?;
    Ok(Json(json!({ "text": entered.map_err(bad_request)? })))
}

pub async fn run_source(State(commands): State<Commands>, Path(name): Path<String>) -> Reply<Value> {
    Ok(Json(json!({ "text": commands.for_viewer(commands.registry.owner()).run_source(&name).map_err(bad_request)? })))
}
