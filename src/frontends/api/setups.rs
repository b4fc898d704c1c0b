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
        commands::{Engine, Input},
        journal::act::Via,
        log::conversation::Conversation,
        people::person::Person,
        store::Db,
    },
    features::automations::{self, LoadedSetup, SetupAction, act_on_setup, condition_of},
};

fn owner(db: &Db) -> Input {
    Input { person: Person::Owner, conversation: Conversation::main_terminal(), arrived: db.now, key: None }
}

async fn all(engine: &Engine) -> Result<Vec<Arc<LoadedSetup>>> {
    let viewer = engine.registry.refresh(&engine.store).await?;
    engine.store.run(move |db| automations::listed_setups(db, &viewer, &owner(db))).await
}

async fn find(engine: &Engine, name: &str) -> Result<Arc<LoadedSetup>, Refusal> {
    let found = all(engine).await?.into_iter().find(|setup| setup.stored.name.to_lowercase() == name.to_lowercase());
    found.ok_or(Refusal(StatusCode::NOT_FOUND, format!("there is no set-up named {name:?}; `evie setups` lists them")))
}

pub async fn list(State(engine): State<Engine>) -> Reply<Vec<wire::Setup>> {
    let listing = |setup: Arc<LoadedSetup>| wire::Setup {
        name: setup.stored.name.clone(),
        conversation: setup.stored.conversation.to_string(),
        condition: condition_of(&setup, &engine.health),
        summary: setup.shown.in_words(),
        toml: setup.stored.toml.clone(),
    };
    Ok(Json(all(&engine).await?.into_iter().map(listing).collect()))
}

pub async fn remove(State(engine): State<Engine>, Path(name): Path<String>) -> Reply<Value> {
    let id = find(&engine, &name).await?.stored.id;
    let said = engine
        .store
        .clone()
        .run(move |db| {
            act_on_setup(
                &engine.for_viewer(engine.registry.owner()),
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
pub async fn secrets(State(engine): State<Engine>, Path(name): Path<String>) -> Reply<Vec<wire::Secret>> {
    let setup = find(&engine, &name).await?;
    let listing = setup.stored.secrets.iter().map(|secret| wire::Secret {
        name: secret.name.clone(),
        used_for: secret.used_for.clone(),
        is_set: secret.value.is_some(),
        generated: if secret.is_generated { secret.value.clone() } else { None },
    });
    Ok(Json(listing.collect()))
}

#[derive(Deserialize)]
struct Entered {
    name: String,
    value: String,
}

pub async fn enter_secret(State(engine): State<Engine>, Path(name): Path<String>, body: Bytes) -> Reply<Value> {
    let (id, viewer) = (find(&engine, &name).await?.stored.id, engine.registry.owner());
    let Entered { name, value } = parse_body(&body)?;
    let entered =
        engine.store.run(move |db| automations::enter_secret(db, &viewer, &owner(db), id, &name, &value)).await;
    engine.registry.refresh(&engine.store).await?;
    Ok(Json(json!({ "text": entered.map_err(bad_request)? })))
}

pub async fn run_source(State(engine): State<Engine>, Path(name): Path<String>) -> Reply<Value> {
    Ok(Json(
        json!({ "text": automations::run_source(&engine.for_viewer(engine.registry.owner()), &name).map_err(bad_request)? }),
    ))
}
