//! The list of a person's accounts, from which they add one.

use askama::Template;
use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::{account_steps, overview::Condition, show_form};
use crate::{
    engine::{config::account::Holder, people::person::Person},
    features::{accounts, calendar::CalendarSettings, mail::MailSettings},
    frontends::web::{
        Web,
        page::{Frame, Reply},
        visitor::Visitor,
    },
};

pub const HERE: &str = "/settings/accounts";

#[derive(Template)]
#[template(path = "settings/accounts.html")]
struct AccountsPage {
    frame: Frame,
    own: Vec<Own>,
    /// What they can use and not change here: each with its name, and where it comes from.
    others: Vec<(String, &'static str)>,
    can_add: bool,
    is_member: bool,
    is_done: bool,
    typed: Typed,
}

struct Own {
    id: String,
    title: String,
    names: String,
    condition: Condition,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Typed {
    pub address: String,
    name: String,
    link: String,
}

pub async fn page(visitor: &Visitor, typed: Typed, error: Option<anyhow::Error>) -> Reply {
    let viewer = &visitor.viewer;
    let own = accounts::own_accounts(viewer);
    let source = |holder: &Holder, is_shared: bool| match &holder.account {
        Some(id) if own.iter().any(|account| account.id == *id) => None,
        None if visitor.is_owner() => Some("Locked: the config file sets it"),
        _ if is_shared => Some("Shared with the household"),
        _ => Some("The owner's"),
    };
    let mailboxes = viewer.settings::<MailSettings>().mailboxes.iter().map(|it| (&it.name, source(&it.holder, false)));
    let calendars =
        viewer.settings::<CalendarSettings>().calendars.iter().map(|it| (&it.name, source(&it.holder, it.is_shared)));
    let others = mailboxes.chain(calendars).filter_map(|(name, source)| Some((name.clone(), source?))).collect();
    let own = Vec::from_iter(own.into_iter().map(|account| Own {
        id: account.id.clone(),
        title: account.title.clone(),
        names: Vec::from_iter(account.tables.iter().map(|table| table.text("name"))).join(", "),
        condition: Condition::of(visitor, &accounts::health_name(account)),
    }));
    let page = AccountsPage {
        frame: super::frame(visitor, "accounts", "Accounts").await?.with_error(error.as_ref()),
        can_add: !matches!(visitor.person, Person::User(_)),
        is_member: viewer.is_member(),
        is_done: !own.is_empty(),
        own,
        others,
        typed,
    };
    show_form(page, error.is_some())
}

pub async fn list(visitor: Visitor) -> Reply {
    page(&visitor, Typed::default(), None).await
}

pub async fn add_feed(State(web): State<Web>, visitor: Visitor, Form(typed): Form<Typed>) -> Reply {
    let title = if typed.name.trim().is_empty() { "Calendar" } else { typed.name.trim() };
    match accounts::connect_feed(&web.engine.registry, &visitor.viewer, title, &typed.link).await {
        Ok(connected) => {
            web.drafts.put(&visitor, connected);
            Ok(Redirect::to(account_steps::CHOICES).into_response())
        }
        Err(error) => page(&visitor, typed, Some(error.context("That calendar cannot be read"))).await,
    }
}
