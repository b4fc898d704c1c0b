//! A page that sets a few keys of the config. It tries them first, and stores them only if that has worked.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use askama::Template;
use axum::{
    Form,
    extract::{Path, State},
};
use futures_util::future::BoxFuture;
use toml::Value;

use super::{forms, pairing, setup, show_form, verdict};
use crate::{
    engine::{
        commands::Engine,
        config::{
            http,
            stored::{BOT_TOKEN, StoredSettings},
        },
        failure::Advice,
        people::viewer::Viewer,
    },
    frontends::{
        doctor::Finding,
        web::{
            Web,
            page::{Frame, Markup, Problem, Reply},
            visitor::{Owner, Visitor},
        },
    },
};

/// It is no key of the config, since that one would also decide where Evie listens.
pub const ADDRESS: &str = "address";

pub struct KeysForm {
    /// As in its address.
    pub name: &'static str,
    pub title: &'static str,
    pub about: &'static str,
    pub fields: &'static [Field],
    /// The part whose last problem no longer holds once the check has passed.
    pub health: Option<&'static str>,
    /// `evie doctor`'s checks for it.
    pub check: fn(Viewer) -> BoxFuture<'static, Vec<Finding>>,
}

pub struct Field {
    pub key: &'static str,
    pub label: &'static str,
    pub hint: &'static str,
    pub kind: Kind,
    /// What is in force. Of a secret, only whether this is empty is used.
    pub value: fn(&Viewer) -> String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// With commas between the items.
    List,
    /// Left empty, it stays, unless the key that says where it goes has changed.
    Secret {
        goes_to: Option<&'static str>,
    },
}

type Typed = HashMap<String, String>;

struct ShownField {
    key: &'static str,
    label: &'static str,
    hint: &'static str,
    value: String,
    is_secret: bool,
    is_set: bool,
    is_locked: bool,
    can_be_removed: bool,
}

#[derive(Template)]
#[template(path = "settings/form.html")]
struct FormPage {
    frame: Frame,
    name: &'static str,
    about: &'static str,
    fields: Vec<ShownField>,
    /// What stands above the form.
    status: Markup,
    is_done: bool,
    is_locked: bool,
    has_failed: bool,
}

impl Field {
    fn is_locked(&self, viewer: &Viewer) -> bool {
        match self.key {
            ADDRESS => viewer.config.http.as_ref().is_some_and(|http| http.has_fixed_url),
            key => viewer.config.locked.contains(key),
        }
    }

    fn shown(&self, viewer: &Viewer, typed: &Typed) -> ShownField {
        let (in_force, is_secret, is_locked) =
            ((self.value)(viewer), matches!(self.kind, Kind::Secret { .. }), self.is_locked(viewer));
        let is_set = !in_force.is_empty();
        let value = match typed.get(self.key) {
            _ if is_secret => String::new(),
            Some(typed) if !is_locked => typed.clone(),
            _ => in_force,
        };
        let can_be_removed = is_secret && is_set && !is_locked && self.key != BOT_TOKEN;
        ShownField {
            key: self.key,
            label: self.label,
            hint: self.hint,
            value,
            is_secret,
            is_set,
            is_locked,
            can_be_removed,
        }
    }

    fn store(&self, stored: &mut StoredSettings, before: &Viewer, typed: &Typed) -> Result<()> {
        let Some(text) = typed.get(self.key).map(|text| text.trim()) else { return Ok(()) };
        match self.kind {
            _ if self.key == ADDRESS => stored.address = Some(http::origin(text)?.to_string()),
            Kind::Text => stored.set(self.key, text),
            Kind::List => {
                let items = text.split([',', ' ', '\n']).filter(|item| !item.is_empty());
                stored.keys.insert(self.key.into(), Value::Array(items.map(Into::into).collect()));
            }
            Kind::Secret { .. } if typed.contains_key(&format!("remove-{}", self.key)) => stored.set(self.key, ""),
            Kind::Secret { goes_to } if text.is_empty() => {
                let has_moved =
                    |key: &str| typed.get(key).is_some_and(|new| Some(new.trim()) != before.config.stored.text(key));
                if goes_to.is_some_and(has_moved) {
                    stored.set(self.key, "");
                }
            }
            Kind::Secret { .. } => stored.set(self.key, text),
        }
        Ok(())
    }
}

fn named(name: &str) -> Reply<&'static KeysForm> {
    forms::ALL.iter().find(|form| form.name == name).ok_or(Problem::not_found("There is no such page."))
}

async fn page(
    engine: &Engine,
    visitor: &Visitor,
    form: &KeysForm,
    typed: &Typed,
    error: Option<anyhow::Error>,
) -> Reply {
    let viewer = &visitor.viewer;
    let (status, is_done) = match form.name {
        "telegram" => pairing::status(engine, visitor).await?,
        "notes" => (forms::about_the_notes(visitor).await?, true),
        _ => (Markup::default(), false),
    };
    let frame = super::frame(visitor, form.name, form.title).await?.with_error(error.as_ref());
    let fields = form.fields.iter().map(|field| field.shown(viewer, typed)).collect();
    let (is_locked, has_failed) = (form.fields.iter().all(|field| field.is_locked(viewer)), error.is_some());
    let is_done = is_done || (is_locked && form.name != "telegram");
    show_form(
        FormPage { frame, name: form.name, about: form.about, fields, status, is_done, is_locked, has_failed },
        has_failed,
    )
}

pub async fn open(State(web): State<Web>, Owner(visitor): Owner, Path(name): Path<String>) -> Reply {
    page(&web.engine, &visitor, named(&name)?, &Typed::new(), None).await
}

pub async fn save(
    State(web): State<Web>,
    Owner(visitor): Owner,
    Path(name): Path<String>,
    Form(typed): Form<Typed>,
) -> Reply {
    let form = named(&name)?;
    let said = match try_and_store(&web.engine, &visitor.viewer, form, &typed).await {
        Ok(said) => said,
        Err(error) => return page(&web.engine, &visitor, form, &typed, Some(error)).await,
    };
    // The bot has yet to be paired, on the same page.
    let next = if name == "telegram" { format!("/settings/{name}") } else { setup::after(&visitor, &name).await? };
    Ok(visitor.go_to(&next, Ok(said)))
}

async fn try_and_store(engine: &Engine, viewer: &Viewer, form: &'static KeysForm, typed: &Typed) -> Result<String> {
    for field in form.fields.iter().filter(|field| typed.contains_key(field.key)) {
        ensure!(
            !field.is_locked(viewer),
            Advice(format!("{} is set in the config file or .env. Change it there.", field.label))
        );
    }
    let (before, own) = (viewer.clone(), typed.clone());
    let change =
        move |stored: &mut StoredSettings| form.fields.iter().try_for_each(|field| field.store(stored, &before, &own));
    let found = verdict(&(form.check)(engine.registry.draft(change.clone()).await?).await)?;
    if let Some(part) = form.health {
        if found.is_empty() {
            engine.health.forget(part)
        } else {
            engine.health.succeeded(part);
        }
    }
    if form.fields.iter().all(|field| field.is_locked(viewer)) {
        return Ok(found);
    }
    engine.registry.change_settings(&engine.store, change).await?;
    Ok(format!("Saved. {found}").trim_end().into())
}
