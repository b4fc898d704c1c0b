//! What a person has allowed for good.

use askama::Template;
use axum::{Form, extract::Query};
use serde::Deserialize;

use crate::{
    engine::ids::GrantId,
    features::grants,
    frontends::web::{
        automations,
        page::{Frame, Paged, Paging, Reply, show},
        visitor::Visitor,
    },
};

const HERE: &str = "/automations/grants";

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage {
    frame: Frame,
    list: Paged<(GrantId, String)>,
}

pub async fn list(visitor: Visitor, Query(paging): Query<Paging>) -> Reply {
    let all = visitor.query(|db, visitor| grants::in_force(db, &visitor.sender.viewer)).await?;
    show(GrantsPage { frame: automations::frame(&visitor, HERE), list: paging.of(all) })
}

#[derive(Deserialize)]
pub struct Revoked {
    id: GrantId,
}

pub async fn revoke(visitor: Visitor, Form(Revoked { id }): Form<Revoked>) -> Reply {
    let outcome = visitor.query(move |db, visitor| grants::revoke(db, &visitor.person, id)).await;
    Ok(visitor.go_to(HERE, outcome.map(|message| message.text())))
}
