//! What a person has set up by asking, and the place where its secrets are entered.

use std::sync::Arc;

use askama::Template;
use axum::{Form, extract::Query};
use serde::Deserialize;

use crate::{
    engine::{commands::Input, ids::AdditionId, journal::act::Via, store::Db},
    features::automations::{self, LoadedSetup, Secret, SetupAction, act_on_setup, condition_of},
    frontends::web::{
        page::{Frame, Paged, Paging, Problem, Reply, show},
        visitor::Visitor,
    },
};

const HERE: &str = "/automations/setups";

#[derive(Template)]
#[template(path = "setups.html")]
struct SetupsPage {
    frame: Frame,
    list: Paged<Row>,
}

struct Row {
    id: AdditionId,
    name: String,
    condition: String,
    reach: String,
    summary: String,
    state: String,
    secrets: Vec<Secret>,
    /// Each has its label, itself as JSON, and whether it removes.
    actions: Vec<(String, String, bool)>,
}

fn at_home(visitor: &Visitor) -> Input {
    Input {
        person: visitor.person.clone(),
        conversation: visitor.home.clone(),
        arrived: visitor.sender.store.now(),
        key: None,
    }
}

pub async fn list(visitor: Visitor, Query(paging): Query<Paging>) -> Reply {
    let all = visitor.query(|db, visitor| automations::listed_setups(db, &visitor.viewer, &at_home(visitor))).await?;
    let action = |(label, action): (String, SetupAction)| {
        (label, serde_json::json!(action).to_string(), action == SetupAction::Remove)
    };
    let row = |setup: Arc<LoadedSetup>| Row {
        id: setup.stored.id,
        name: setup.stored.name.clone(),
        condition: condition_of(&setup, &visitor.sender.health),
        reach: automations::reach(&setup.stored, &at_home(&visitor)).replace("this chat", "your main chat"),
        summary: setup.shown.in_words(),
        state: automations::state_of(&setup.stored),
        secrets: setup.stored.secrets.clone(),
        actions: automations::setup_actions(&setup).into_iter().map(action).collect(),
    };
    show(SetupsPage { frame: super::frame(&visitor, HERE), list: paging.of(all.into_iter().map(row)) })
}

#[derive(Deserialize)]
pub struct Pressed {
    id: AdditionId,
    action: String,
    state: Option<String>,
}

pub async fn act(visitor: Visitor, Form(Pressed { id, action, state }): Form<Pressed>) -> Reply {
    let action = serde_json::from_str(&action).map_err(|_| Problem::not_found("There is no such button."))?;
    let outcome = visitor
        .query(move |db, visitor| {
            act_on_setup(&visitor.sender, db, &at_home(visitor), Via::Page, id, action, state.as_deref())
        })
        .await;
    Ok(visitor.go_to(HERE, outcome.map(|message| message.text())))
}

#[derive(Deserialize)]
pub struct Entered {
    id: AdditionId,
    name: String,
    value: String,
}

pub async fn enter_secret(visitor: Visitor, Form(Entered { id, name, value }): Form<Entered>) -> Reply {
    let enter = move |db: &Db, visitor: &Visitor| {
        automations::enter_secret(db, &visitor.viewer, &at_home(visitor), id, &name, &value)
    };
    Ok(visitor.go_to(HERE, visitor.query(enter).await))
}
