//! Adding an account: its address, then its servers and password, then what to use of it.

use std::collections::HashMap;

use askama::Template;
use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{
    accounts::{self as list, HERE, Typed},
    show_form,
};
use crate::{
    engine::failure::Advice,
    features::{
        accounts::{self, Choice, Connected, Failure, Secret, Servers, Service, Wanted},
        calendar,
    },
    frontends::web::{
        Web,
        page::{Frame, Reply},
        visitor::Visitor,
    },
    sys::tls::Untrusted,
};

const SERVERS: &str = "/settings/accounts/servers";
const MAIL_CERTIFICATE: &str = "mail_certificate";
const CALENDAR_CERTIFICATE: &str = "calendar_certificate";
pub const CHOICES: &str = "/settings/accounts/choose";

/// For a page whose draft is gone.
pub fn start_again(visitor: &Visitor) -> Response {
    visitor.go_to(HERE, Err(Advice("That was left for too long, or I was restarted. Start again here.".into()).into()))
}

pub async fn find(State(web): State<Web>, visitor: Visitor, Form(typed): Form<Typed>) -> Reply {
    match accounts::find_servers(&visitor.viewer, &typed.address).await {
        Ok(servers) => {
            web.drafts.clear(&visitor);
            web.drafts.put(&visitor, servers);
            Ok(Redirect::to(SERVERS).into_response())
        }
        Err(error) => list::page(&visitor, typed, Some(error)).await,
    }
}

#[derive(Template)]
#[template(path = "settings/account_servers.html")]
struct ServersPage {
    frame: Frame,
    servers: Servers,
    entered: Entered,
    /// The password of the last try is kept.
    has_password: bool,
    /// The fields that trust a certificate, each with its fingerprint.
    trusted: Vec<(&'static str, String)>,
    /// The same for one that a server has just shown.
    untrusted: Option<(&'static str, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entered {
    imap: String,
    caldav: String,
    username: String,
    password: String,
    mail_certificate: String,
    calendar_certificate: String,
}

#[derive(Clone)]
struct LastPassword(String);

pub async fn servers(State(web): State<Web>, visitor: Visitor) -> Reply {
    let Some(servers) = web.drafts.get::<Servers>(&visitor) else { return Ok(start_again(&visitor)) };
    let Servers { imap, caldav, username, .. } = servers.clone();
    let entered = Entered { imap, caldav, username, ..Entered::default() };
    let frame = super::frame_below(&visitor, HERE, &servers.address);
    show_form(ServersPage { frame, servers, entered, has_password: false, trusted: Vec::new(), untrusted: None }, false)
}

/// In words that say what to do on the page.
pub fn explain(Failure { service, error }: Failure) -> anyhow::Error {
    let what = if service == Service::Mail { "The mail" } else { "The calendar" };
    match error.downcast_ref::<Untrusted>() {
        Some(Untrusted { why, .. }) => anyhow::anyhow!("{what} does not work: its server's certificate {why}"),
        None => error.context(format!("{what} does not work")),
    }
}

pub async fn connect(State(web): State<Web>, visitor: Visitor, Form(entered): Form<Entered>) -> Reply {
    let Some(servers) = web.drafts.get::<Servers>(&visitor) else { return Ok(start_again(&visitor)) };
    // Taken for a secret, the address would be blanked in every message.
    let is_address = entered.password.trim().eq_ignore_ascii_case(&servers.address);
    if !entered.password.trim().is_empty() && !is_address {
        web.drafts.put(&visitor, LastPassword(entered.password.trim().into()));
    }
    let password = web.drafts.get::<LastPassword>(&visitor);
    let wanted = Wanted {
        address: servers.address.clone(),
        username: entered.username.clone(),
        secret: Secret::Password(password.clone().map(|LastPassword(password)| password).unwrap_or_default()),
        imap: entered.imap.clone(),
        caldav: entered.caldav.clone(),
        mail_certificate: entered.mail_certificate.clone(),
        calendar_certificate: entered.calendar_certificate.clone(),
    };
    let mut untrusted = None;
    let error = if is_address {
        anyhow::anyhow!("That is your address. Enter its password.")
    } else if password.is_none() || entered.username.trim().is_empty() {
        anyhow::anyhow!("Enter the username and the password.")
    } else if entered.imap.trim().is_empty() && entered.caldav.trim().is_empty() {
        anyhow::anyhow!("Enter at least one of the two servers. Your provider's help pages name them.")
    } else {
        match accounts::connect(&web.engine.registry, &visitor.viewer, &wanted).await {
            Ok(connected) => {
                web.drafts.put(&visitor, connected);
                return Ok(Redirect::to(CHOICES).into_response());
            }
            Err(failure) => {
                let field = if failure.service == Service::Mail { MAIL_CERTIFICATE } else { CALENDAR_CERTIFICATE };
                let fingerprint = failure.error.downcast_ref::<Untrusted>().and_then(|it| it.fingerprint);
                untrusted = fingerprint.map(|fingerprint| (field, fingerprint.to_string()));
                let error = explain(failure);
                match untrusted {
                    Some(_) => anyhow::anyhow!(
                        "{error}. If the server is yours, tick the box below the password, and try again"
                    ),
                    None => error,
                }
            }
        }
    };
    let frame = super::frame_below(&visitor, HERE, &servers.address).with_error(Some(&error));
    let mut trusted =
        vec![(MAIL_CERTIFICATE, wanted.mail_certificate), (CALENDAR_CERTIFICATE, wanted.calendar_certificate)];
    trusted.retain(|(field, fingerprint)| {
        !fingerprint.is_empty() && untrusted.as_ref().is_none_or(|(new, _)| new != field)
    });
    show_form(ServersPage { frame, servers, entered, has_password: password.is_some(), trusted, untrusted }, true)
}

#[derive(Template)]
#[template(path = "settings/account_choices.html")]
struct ChoicesPage {
    frame: Frame,
    offers: Vec<Offer>,
}

struct Offer {
    title: String,
    is_calendar: bool,
}

fn choices_page(visitor: &Visitor, Connected { account, titles }: Connected, error: Option<anyhow::Error>) -> Reply {
    let offers = account
        .tables
        .iter()
        .zip(titles)
        .map(|(table, title)| Offer { title, is_calendar: table.key == calendar::TABLE });
    let frame = super::frame_below(visitor, HERE, &account.title).with_error(error.as_ref());
    show_form(ChoicesPage { frame, offers: offers.collect() }, error.is_some())
}

pub async fn choices(State(web): State<Web>, visitor: Visitor) -> Reply {
    web.drafts
        .get(&visitor)
        .map_or_else(|| Ok(start_again(&visitor)), |connected| choices_page(&visitor, connected, None))
}

pub async fn save(State(web): State<Web>, visitor: Visitor, Form(ticked): Form<HashMap<String, String>>) -> Reply {
    let Some(connected) = web.drafts.get::<Connected>(&visitor) else { return Ok(start_again(&visitor)) };
    let choice = |number| match ["use", "share"].map(|what| ticked.contains_key(&format!("{what}-{number}"))) {
        [false, _] => Choice::Leave,
        [true, false] => Choice::Use,
        [true, true] => Choice::Share,
    };
    let choices = Vec::from_iter((0..connected.titles.len()).map(choice));
    match accounts::add(&web.engine, &visitor.viewer, &connected, &choices).await {
        Ok(account) => {
            web.drafts.clear(&visitor);
            Ok(visitor.go_to(HERE, Ok(format!("{} is connected.", account.title))))
        }
        Err(error) => choices_page(&visitor, connected, Some(error)),
    }
}
