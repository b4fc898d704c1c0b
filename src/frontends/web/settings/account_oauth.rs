//! Signing in with Google or Microsoft: the client, and then the provider's page and the address that it leads to.

use anyhow::{Context, Result};
use askama::Template;
use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{
    account_steps::{self, start_again},
    accounts::HERE,
    show_form,
};
use crate::{
    engine::config::account::Account,
    features::{
        accounts::{self, Secret, Servers, Wanted},
        oauth::{Attempt, Client, Granted, Login, Provider},
    },
    frontends::web::{
        Web,
        page::{Frame, Reply},
        visitor::Visitor,
    },
};

#[derive(Clone)]
struct SignIn {
    attempt: Attempt,
    address: String,
    /// The account whose login it replaces.
    mends: Option<Account>,
}

#[derive(Template)]
#[template(path = "settings/oauth_client.html")]
struct ClientPage {
    frame: Frame,
    provider: &'static Provider,
    /// That of the client which they, or the owner, already sign in with.
    id: String,
}

/// One of their own, or else one of the owner's: a household needs to register only one.
fn known_client(visitor: &Visitor, provider: &Provider) -> Option<Client> {
    let config = &visitor.viewer.config;
    let owners = config.stored.accounts.iter().filter(|account| account.member.is_none());
    let names = accounts::own_accounts(&visitor.viewer).into_iter().chain(owners).filter_map(|it| it.oauth.as_ref());
    let mut clients = names.filter_map(|name| Login::named(config, name).client());
    clients.find(|(its, _)| its.id == provider.id).map(|(_, client)| client)
}

fn chosen(web: &Web, visitor: &Visitor) -> Option<(&'static Provider, String)> {
    let servers: Servers = web.drafts.get(visitor)?;
    Some((servers.oauth?, servers.address))
}

fn client_page(visitor: &Visitor, provider: &'static Provider, id: String, error: Option<anyhow::Error>) -> Reply {
    let frame =
        super::frame_below(visitor, HERE, &format!("Sign in with {}", provider.name)).with_error(error.as_ref());
    show_form(ClientPage { frame, provider, id }, error.is_some())
}

pub async fn client(State(web): State<Web>, visitor: Visitor) -> Reply {
    let Some((provider, _)) = chosen(&web, &visitor) else { return Ok(start_again(&visitor)) };
    client_page(&visitor, provider, known_client(&visitor, provider).map(|client| client.id).unwrap_or_default(), None)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entered {
    id: String,
    secret: String,
}

pub async fn begin(State(web): State<Web>, visitor: Visitor, Form(Entered { id, secret }): Form<Entered>) -> Reply {
    let Some((provider, address)) = chosen(&web, &visitor) else { return Ok(start_again(&visitor)) };
    let (id, secret) = (id.trim().to_owned(), Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty()));
    let known = known_client(&visitor, provider).filter(|known| known.id == id);
    let secret = secret.or(known.and_then(|known| known.secret));
    if id.is_empty() || (provider.has_client_secret && secret.is_none()) {
        return client_page(
            &visitor,
            provider,
            id,
            Some(anyhow::anyhow!("Fill in all that the last step has given you.")),
        );
    }
    Ok(go_to_consent(&web, &visitor, Attempt::begin(provider, Client { id, secret }, &address)?, address, None))
}

pub fn go_to_consent(
    web: &Web,
    visitor: &Visitor,
    attempt: Attempt,
    address: String,
    mends: Option<Account>,
) -> Response {
    web.drafts.put(visitor, SignIn { attempt, address, mends });
    Redirect::to("/settings/accounts/consent").into_response()
}

#[derive(Template)]
#[template(path = "settings/oauth_consent.html")]
struct ConsentPage {
    frame: Frame,
    provider: &'static str,
    link: String,
    address: String,
}

fn consent_page(visitor: &Visitor, SignIn { attempt, address, .. }: SignIn, error: Option<anyhow::Error>) -> Reply {
    let provider = attempt.provider.name;
    let frame = super::frame_below(visitor, HERE, &format!("Sign in with {provider}")).with_error(error.as_ref());
    show_form(ConsentPage { frame, provider, link: attempt.url.into(), address }, error.is_some())
}

pub async fn consent(State(web): State<Web>, visitor: Visitor) -> Reply {
    web.drafts.get(&visitor).map_or_else(|| Ok(start_again(&visitor)), |sign_in| consent_page(&visitor, sign_in, None))
}

#[derive(Deserialize)]
pub struct Pasted {
    pasted: String,
}

pub async fn finish(State(web): State<Web>, visitor: Visitor, Form(Pasted { pasted }): Form<Pasted>) -> Reply {
    let Some(sign_in) = web.drafts.get::<SignIn>(&visitor) else { return Ok(start_again(&visitor)) };
    let granted = match sign_in.attempt.finish(&visitor.viewer.config, &pasted).await {
        Ok(granted) => granted,
        Err(error) => return consent_page(&visitor, sign_in, Some(error)),
    };
    use_login(&web, &visitor, &sign_in, &granted).await.or_else(|error| {
        granted.login.remove();
        let advice =
            format!("{error:#}. Check that you chose {} there, and followed each step of the guide", sign_in.address);
        consent_page(&visitor, sign_in, Some(anyhow::Error::msg(advice)))
    })
}

async fn use_login(web: &Web, visitor: &Visitor, sign_in: &SignIn, granted: &Granted) -> Result<Response> {
    let SignIn { attempt, address, mends } = sign_in;
    let secret = Secret::OAuth(granted.login.name.clone());
    if let Some(account) = mends {
        accounts::replace_login(&web.engine, &visitor.viewer, account, secret)
            .await
            .context("That login does not work")?;
        web.drafts.clear(visitor);
        return Ok(visitor.go_to(HERE, Ok(format!("{address} works again."))));
    }
    let wanted = Wanted {
        address: address.clone(),
        username: address.clone(),
        secret,
        imap: if granted.has_mail { attempt.provider.imap.into() } else { String::new() },
        caldav: if granted.has_calendar { attempt.provider.caldav_of(address) } else { String::new() },
        mail_certificate: String::new(),
        calendar_certificate: String::new(),
    };
    let connected =
        accounts::connect(&web.engine.registry, &visitor.viewer, &wanted).await.map_err(account_steps::explain)?;
    web.drafts.put(visitor, connected);
    Ok(Redirect::to(account_steps::CHOICES).into_response())
}
