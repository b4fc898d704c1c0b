//! One account: its health, its login, and which of its calendars are shared.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::{
    Form,
    extract::{Path, State},
    response::Response,
};
use reqwest::Url;
use serde::Deserialize;

use super::{account_oauth, accounts::HERE, overview::Condition, told};
use crate::{
    engine::config::account::{Account, AccountTable},
    features::{
        accounts::{self, Secret},
        calendar,
        oauth::{Attempt, Login},
    },
    frontends::web::{
        Web,
        page::{Frame, Problem, Reply, show},
        visitor::Visitor,
    },
};

#[derive(Template)]
#[template(path = "settings/account.html")]
struct AccountPage {
    frame: Frame,
    id: String,
    condition: Condition,
    parts: Vec<Part>,
    has_password: bool,
    has_oauth: bool,
}

struct Part {
    name: String,
    /// Only the host, since the rest of a feed's address is a secret.
    server: String,
    is_calendar: bool,
    is_shared: bool,
}

fn find(visitor: &Visitor, id: &str) -> Reply<Account> {
    let found = accounts::own_accounts(&visitor.viewer).into_iter().find(|account| account.id == id);
    found.cloned().ok_or(Problem::not_found("You have no such account."))
}

pub async fn open(visitor: Visitor, Path(id): Path<String>) -> Reply {
    let account = find(&visitor, &id)?;
    let part = |table: &AccountTable| {
        let url = ["url", "caldav", "ics"].into_iter().find_map(|key| Url::parse(table.text(key)).ok());
        Part {
            name: table.text("name").into(),
            server: url.as_ref().and_then(Url::host_str).unwrap_or_default().into(),
            is_calendar: table.key == calendar::TABLE,
            is_shared: table.values.contains_key("shared"),
        }
    };
    show(AccountPage {
        frame: super::frame_below(&visitor, HERE, &account.title),
        condition: Condition::of(&visitor, &accounts::health_name(&account)),
        parts: account.tables.iter().map(part).collect(),
        has_password: account.tables.iter().any(|table| table.values.contains_key("password")),
        has_oauth: account.oauth.is_some(),
        id,
    })
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Try,
    Password,
    SignIn,
    Share,
    Unshare,
    Remove,
}

#[derive(Deserialize)]
pub struct Entered {
    action: Action,
    #[serde(default)]
    name: String,
    #[serde(default)]
    password: String,
}

pub async fn change(
    State(web): State<Web>,
    visitor: Visitor,
    Path(id): Path<String>,
    Form(entered): Form<Entered>,
) -> Reply {
    let (account, here) = (find(&visitor, &id)?, format!("{HERE}/{id}"));
    let done = act(&web, &visitor, account, &here, entered).await;
    Ok(done.unwrap_or_else(|error| visitor.go_to(&here, Err(told(error)))))
}

async fn act(web: &Web, visitor: &Visitor, account: Account, here: &str, entered: Entered) -> Result<Response> {
    let (engine, viewer, Entered { action, name, password }) = (&web.engine, &visitor.viewer, entered);
    let said = match action {
        Action::Try => accounts::check(engine, &account).await.map(|()| "It works.".into())?,
        Action::Password => {
            ensure!(!password.trim().is_empty() && account.oauth.is_none(), "Enter the new password.");
            accounts::replace_login(engine, viewer, &account, Secret::Password(password.trim().into())).await?;
            "Saved. It works.".into()
        }
        Action::SignIn => {
            let known = account.oauth.as_ref().and_then(|name| Login::named(&viewer.config, name).client());
            let (provider, client) =
                known.context("Its client is gone. Add the account again, under the same address.")?;
            let attempt = Attempt::begin(provider, client, &account.title)?;
            return Ok(account_oauth::go_to_consent(web, visitor, attempt, account.title.clone(), Some(account)));
        }
        Action::Share => {
            accounts::set_shared(engine, viewer, &account, &name, true).await?;
            format!("Everybody in the household can now read and change {name}.")
        }
        Action::Unshare => {
            accounts::set_shared(engine, viewer, &account, &name, false).await?;
            format!("{name} is no longer shared.")
        }
        Action::Remove => {
            accounts::remove(engine, viewer, &account).await?;
            return Ok(
                visitor.go_to(HERE, Ok(format!("{} is removed. Nothing has changed on its servers.", account.title)))
            );
        }
    };
    Ok(visitor.go_to(here, Ok(said)))
}
