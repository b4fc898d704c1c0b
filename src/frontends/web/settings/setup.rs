//! The first run: which page comes next, and that it is over.

use anyhow::Result;
use axum::{
    Form,
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use crate::{
    engine::{
        people::viewer::Viewer,
        store::{Db, facts::Fact},
    },
    frontends::web::{
        page::Reply,
        visitor::{Owner, Visitor},
    },
};

/// The names of pages under `/settings/`.
const STEPS: [&str; 6] = ["model", "timezone", "notes", "telegram", "accounts", "brief"];

pub struct Step {
    pub name: &'static str,
    pub number: usize,
    pub count: usize,
    pub previous: Option<&'static str>,
}

impl Step {
    pub fn of(name: &'static str) -> Option<Self> {
        let place = STEPS.iter().position(|step| *step == name)?;
        let previous = place.checked_sub(1).and_then(|before| STEPS.get(before)).copied();
        Some(Self { name, number: place + 1, count: STEPS.len(), previous })
    }
}

fn reached() -> Fact<String> {
    Fact::new("setup/step")
}

/// Whoever has named a web address and a model in the config has set her up there.
pub fn begin_if_needed(db: &Db, owner: &Viewer) -> Result<()> {
    let is_implied = owner.config.http.as_ref().is_some_and(|http| http.is_implied);
    if is_implied || owner.default_agent.model.is_none() {
        db.set_fact(&reached(), &STEPS[0].into())?;
    }
    Ok(())
}

/// The page at which the first run was left. `None` once it is over, and for anybody but the owner.
pub fn step(db: &Db, visitor: &Visitor) -> Result<Option<String>> {
    if visitor.is_owner() { db.fact(&reached()) } else { Ok(None) }
}

/// Where to go once the page `name` is dealt with: to the next step, or else back to it.
pub async fn after(visitor: &Visitor, name: &str) -> Reply<String> {
    let name = name.to_owned();
    let advance = move |db: &Db, visitor: &Visitor| {
        let Some(place) = step(db, visitor)?.and(STEPS.iter().position(|step| *step == name)) else {
            return Ok(format!("/settings/{name}"));
        };
        match STEPS.get(place + 1) {
            Some(next) => db.set_fact(&reached(), &next.to_string()).map(|()| format!("/settings/{next}")),
            None => db.forget(&reached()).map(|()| "/chat".into()),
        }
    };
    Ok(visitor.query(advance).await?)
}

#[derive(Deserialize)]
pub struct Left {
    step: String,
}

pub async fn next(Owner(visitor): Owner, Form(Left { step }): Form<Left>) -> Reply {
    let name = STEPS.into_iter().find(|name| *name == step).unwrap_or(STEPS[0]);
    Ok(Redirect::to(&after(&visitor, name).await?).into_response())
}
