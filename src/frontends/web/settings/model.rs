//! Choosing the model: the list of ways, and a provider's page.

use anyhow::{Result, ensure};
use askama::Template;
use axum::{
    Form,
    extract::{Path, State},
};
use serde::Deserialize;
use toml::Value;

use super::{overview, setup, show_form, told, verdict};
use crate::{
    backends::pi::catalog::{self, Catalog, Model, Provider},
    engine::{
        commands::Engine,
        config::stored::StoredSettings,
        failure::Advice,
        people::{registry::SettingsChange, viewer::Viewer},
        turn::model_health,
    },
    frontends::{
        doctor::{self, window},
        web::{
            Web,
            page::{Frame, Problem, Reply, show},
            visitor::{Owner, Visitor},
        },
    },
};

pub const HERE: &str = "/settings/model";
const FALLBACKS: &str = "pi.fallback_models";

#[derive(Template)]
#[template(path = "settings/model.html")]
struct ListPage {
    frame: Frame,
    current: Option<String>,
    is_locked: bool,
    is_done: bool,
    with_keys: Vec<Provider>,
    with_subscriptions: Vec<Provider>,
}

pub async fn list(Owner(visitor): Owner) -> Reply {
    let Catalog { providers, .. } = catalog::list(&visitor.viewer, "").await?;
    let current = visitor.query(|db, visitor| overview::model_name(db, &visitor.viewer)).await?;
    show(ListPage {
        frame: super::frame(&visitor, "model", "Model").await?,
        is_locked: visitor.viewer.config.locked.contains("pi.model"),
        is_done: current.is_some(),
        current,
        with_keys: providers.iter().filter(|it| it.key_variable().is_some()).cloned().collect(),
        with_subscriptions: providers.into_iter().filter(|it| it.subscription.is_some()).collect(),
    })
}

/// One turn with a tool call and, for a server of one's own, a look at its context.
async fn try_usual(viewer: &Viewer) -> Result<String> {
    let mut findings = vec![doctor::model::model(viewer, viewer.default_agent.model.as_deref()).await];
    findings.extend(window::context(viewer.clone()).await);
    verdict(&findings)
}

pub async fn try_again(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    let tried = try_usual(&visitor.viewer).await;
    if tried.is_ok() {
        web.engine.health.succeeded(model_health::HEALTH);
    }
    Ok(visitor.go_to(HERE, tried))
}

/// Stores `change` if the usual model then works.
pub async fn store_if_it_works(engine: &Engine, change: impl SettingsChange + Clone) -> Result<String> {
    let found = try_usual(&engine.registry.draft(change.clone()).await?).await?;
    engine.registry.change_settings(&engine.store, change).await?;
    engine.health.succeeded(model_health::HEALTH);
    Ok(format!("Saved. {found}"))
}

#[derive(Template)]
#[template(path = "settings/provider.html")]
struct ProviderPage {
    frame: Frame,
    provider: Provider,
    models: Vec<Model>,
    chosen: String,
    key: Key,
    is_model_locked: bool,
    takes_fallbacks: bool,
}

/// Where the provider's key stands.
#[derive(PartialEq)]
enum Key {
    Missing,
    Stored,
    /// In `.env` or the environment.
    Locked,
    /// pi has a login, or the provider takes only that.
    NotUsed,
}

fn key_of(viewer: &Viewer, provider: &Provider) -> Key {
    match provider.key_variable() {
        None => Key::NotUsed,
        Some(_) if provider.is_logged_in => Key::NotUsed,
        Some(name) if viewer.config.env.has_own(name) => Key::Locked,
        Some(name) if viewer.config.stored.variables.contains_key(name) => Key::Stored,
        Some(_) => Key::Missing,
    }
}

async fn provider_with_models(viewer: &Viewer, id: &str) -> Reply<(Provider, Vec<Model>)> {
    let missing = || Problem::not_found("pi knows no such provider.");
    if !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(missing());
    }
    let Catalog { providers, models } = catalog::list(viewer, id).await?;
    Ok((providers.into_iter().find(|provider| provider.id == id).ok_or_else(missing)?, models))
}

fn page(
    visitor: &Visitor,
    provider: Provider,
    models: Vec<Model>,
    chosen: &str,
    error: Option<anyhow::Error>,
) -> Reply {
    let config = &visitor.viewer.config;
    let page = ProviderPage {
        frame: super::frame_below(visitor, HERE, &provider.name).with_error(error.as_ref()),
        key: key_of(&visitor.viewer, &provider),
        is_model_locked: config.locked.contains("pi.model"),
        takes_fallbacks: visitor.viewer.default_agent.model.is_some() && !config.locked.contains(FALLBACKS),
        chosen: chosen.into(),
        provider,
        models,
    };
    show_form(page, error.is_some())
}

pub async fn open(Owner(visitor): Owner, Path(id): Path<String>) -> Reply {
    let (provider, models) = provider_with_models(&visitor.viewer, &id).await?;
    let usual = visitor.viewer.default_agent.model.as_deref().unwrap_or_default();
    page(&visitor, provider, models, usual.strip_prefix(&format!("{id}/")).unwrap_or_default(), None)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entered {
    key: String,
    model: String,
    /// The button that adds it to the fallbacks was pressed.
    fallback: Option<String>,
}

pub async fn save(
    State(web): State<Web>,
    Owner(visitor): Owner,
    Path(id): Path<String>,
    Form(entered): Form<Entered>,
) -> Reply {
    let (provider, models) = provider_with_models(&visitor.viewer, &id).await?;
    match store(&web.engine, &visitor.viewer, &provider, &entered).await {
        Ok(said) if entered.fallback.is_some() => Ok(visitor.go_to("/settings/fallbacks", Ok(said))),
        Ok(said) => Ok(visitor.go_to(&setup::after(&visitor, "model").await?, Ok(said))),
        Err(error) => page(&visitor, provider, models, &entered.model, Some(told(error))),
    }
}

async fn store(engine: &Engine, viewer: &Viewer, provider: &Provider, entered: &Entered) -> Result<String> {
    let (state, key) = (key_of(viewer, provider), entered.key.trim().trim_matches(['"', '\'']).to_owned());
    let (is_fallback, is_locked) = (entered.fallback.is_some(), viewer.config.locked.contains("pi.model"));
    ensure!(state != Key::Missing || !key.is_empty(), Advice("Paste the key first.".into()));
    ensure!(
        key.is_empty() || [Key::Missing, Key::Stored].contains(&state),
        Advice("This page cannot set that key.".into())
    );
    ensure!(
        key.chars().all(|c| c.is_ascii_graphic()),
        Advice("A key has no spaces or special letters. Copy it again.".into())
    );
    ensure!(!entered.model.is_empty() || (is_locked && !is_fallback), Advice("Choose a model.".into()));
    ensure!(
        !is_fallback || !viewer.config.locked.contains(FALLBACKS),
        Advice("The config file sets the fallbacks.".into())
    );
    let (variable, model) = (provider.key_variable(), format!("{}/{}", provider.id, entered.model));
    let name = model.clone();
    let is_its_model =
        viewer.default_agent.model.as_ref().is_some_and(|usual| usual.starts_with(&format!("{}/", provider.id)));
    ensure!(
        !is_locked || is_fallback || is_its_model,
        Advice("The config file names a model of another provider.".into())
    );
    let change = move |stored: &mut StoredSettings| {
        if let Some(variable) = variable
            && !key.is_empty()
        {
            stored.variables.insert(variable.into(), key);
        }
        if is_fallback {
            let mut list = stored.keys.get(FALLBACKS).and_then(Value::as_array).cloned().unwrap_or_default();
            list.retain(|other| other.as_str() != Some(&model));
            list.push(model.into());
            stored.keys.insert(FALLBACKS.into(), Value::Array(list));
        } else if !is_locked {
            stored.set("pi.model", &model);
            stored.set("pi.base_url", "");
            stored.set("pi.api_key", "");
        }
        Ok(())
    };
    if !is_fallback {
        return store_if_it_works(engine, change).await;
    }
    let found = verdict(&[doctor::model::model(&engine.registry.draft(change.clone()).await?, Some(&name)).await])?;
    engine.registry.change_settings(&engine.store, change).await?;
    Ok(format!("Saved. {found}"))
}
