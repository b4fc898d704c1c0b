//! Signing in and out.

use std::time::Duration;

use askama::Template;
use axum::{
    body::Body,
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{ORIGIN, SET_COOKIE, USER_AGENT},
    },
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use reqwest::Url;

use super::{
    Web,
    exposure::{self, Exposed},
    page::{Reply, show},
    settings::setup,
    visitor::{self, COOKIE_NAME, Visitor},
};
use crate::{
    engine::{
        commands::Engine,
        config::{http::Http, stored::StoredSettings},
        people::{self, person::Person},
        store::Db,
    },
    features::sign_in::{self, Login, LoginId, add_login, all_logins, end_login, take_login_link},
    frontends::api::body,
    sys::{random, timing},
};

/// The longest that browsers allow. Evie herself ends a login that is not used.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
const WANTED_COOKIE: &str = "evie-wanted";
const MAX_FORM_BYTES: usize = 10_000;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    has_failed: bool,
    /// Nobody has claimed her yet.
    is_new: bool,
}

/// Whether this visit could claim her. It must not where strangers could read the link.
async fn is_first_visit(web: &Web, Exposed(is_exposed): Exposed) -> Reply<bool> {
    let config = web.engine.registry.owner().config;
    let is_new = web.engine.store.run(move |db| sign_in::is_unclaimed(db, &config)).await?;
    if is_new && is_exposed { Err(exposure::refusal()) } else { Ok(is_new) }
}

pub async fn form(State(web): State<Web>, exposed: Exposed) -> Reply {
    show(LoginPage { has_failed: false, is_new: is_first_visit(&web, exposed).await? })
}

pub async fn sign_in(State(web): State<Web>, exposed: Exposed, headers: HeaderMap, body: Body) -> Reply {
    let form = body::read_up_to(body, MAX_FORM_BYTES, Duration::from_secs(10)).await?;
    let is_new = is_first_visit(&web, exposed).await?;
    let link = form_urlencoded::parse(&form).find(|(name, _)| name == "link").unwrap_or_default().1;
    let code = link.rsplit('#').next().unwrap_or_default().trim().to_lowercase();
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let device = device(header(USER_AGENT));
    let owner = web.engine.registry.owner();
    let sign_in = move |db: &Db| {
        let Some(chat) = take_login_link(db, &code)? else { return Ok(None) };
        if sign_in::is_unclaimed(db, &owner.config)? {
            sign_in::claim(db)?;
            setup::begin_if_needed(db, &owner)?;
        }
        let token = random::hex(32)?;
        add_login(db, &token, &chat, &device)?;
        Ok(Some((token, people::person_of(db, &owner.config, &chat)?)))
    };
    let Some((token, person)) = web.engine.store.run(sign_in).await? else {
        return Ok((StatusCode::FORBIDDEN, show(LoginPage { has_failed: true, is_new })?).into_response());
    };
    if person == Person::Owner {
        learn_address(&web.engine, header(ORIGIN)).await;
    }
    // With Strict, a link from Telegram would arrive without it.
    let secure = if header(ORIGIN).starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE_NAME}={token}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}");
    let wanted = visitor::cookie(&headers, WANTED_COOKIE).filter(|path| is_settings_page(path)).unwrap_or("/");
    let cookies = [(SET_COOKIE, cookie), (SET_COOKIE, format!("{WANTED_COOKIE}=; Path=/login; Max-Age=0"))];
    Ok((AppendHeaders(cookies), Redirect::to(wanted)).into_response())
}

/// Evie's messages link to these.
fn is_settings_page(path: &str) -> bool {
    path.starts_with("/settings") && path.chars().all(|c| c.is_ascii_alphanumeric() || c == '/')
}

/// For a browser that has asked for the page at `path`. It comes back there, if that is among the settings.
pub fn go_to_form(path: &str) -> Response {
    let wanted = is_settings_page(path)
        .then(|| format!("{WANTED_COOKIE}={path}; Path=/login; Max-Age=900; HttpOnly; SameSite=Lax"));
    (AppendHeaders(wanted.map(|cookie| (SET_COOKIE, cookie))), Redirect::to("/login")).into_response()
}

/// Where no config names it, links go to the address at which the owner has signed in. One on localhost gives way to
/// any other, since it does not work on a phone.
async fn learn_address(engine: &Engine, origin: &str) {
    let config = engine.registry.owner().config;
    let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let is_open = |http: &Http| http.is_implied && http.public_url.as_ref().is_none_or(is_local);
    if !config.http.as_ref().is_some_and(is_open) {
        return;
    }
    let address = Some(origin.to_owned());
    let learn = move |stored: &mut StoredSettings| {
        stored.address = address;
        Ok(())
    };
    if let Err(error) = engine.registry.change_settings(&engine.store, learn).await {
        tracing::warn!("cannot store the web app's address: {error:#}");
    }
}

/// Such as "Firefox on Android". Each browser also names those that come after it here.
fn device(user_agent: &str) -> String {
    let first =
        |names: &[(&str, &'static str)]| names.iter().find(|(sign, _)| user_agent.contains(sign)).map(|it| it.1);
    let browser = first(&[("Firefox", "Firefox"), ("Edg", "Edge"), ("Chrom", "Chrome"), ("Safari", "Safari")]);
    let systems = [
        ("Android", "Android"),
        ("iPhone", "an iPhone"),
        ("Mac", "a Mac or iPad"),
        ("Windows", "Windows"),
        ("Linux", "Linux"),
    ];
    format!("{} on {}", browser.unwrap_or("A browser"), first(&systems).unwrap_or("an unknown device"))
}

pub struct Browser {
    pub id: LoginId,
    pub device: String,
    pub used: String,
    pub is_this: bool,
}

fn own_logins(db: &Db, visitor: &Visitor) -> anyhow::Result<Vec<Login>> {
    let mut own = Vec::new();
    for login in all_logins(db)? {
        own.extend((people::person_of(db, &visitor.viewer.config, &login.chat)? == visitor.person).then_some(login));
    }
    Ok(own)
}

/// Those in which the visitor is signed in.
pub fn browsers(db: &Db, visitor: &Visitor) -> anyhow::Result<Vec<Browser>> {
    let browser = |Login { id, device, used, .. }| Browser {
        id,
        device,
        used: timing::near_moment(used, db.now, visitor.viewer.zone),
        is_this: id == visitor.login.id,
    };
    Ok(own_logins(db, visitor)?.into_iter().map(browser).collect())
}

pub async fn sign_out(visitor: Visitor, Path(id): Path<LoginId>) -> Reply {
    let end = move |db: &Db, visitor: &Visitor| {
        own_logins(db, visitor)?.iter().filter(|login| login.id == id).try_for_each(|login| end_login(db, login.id))
    };
    visitor.query(end).await?;
    if id != visitor.login.id {
        return Ok(visitor.go_to("/settings", Ok("That browser is signed out.".into())));
    }
    Ok(([(SET_COOKIE, format!("{COOKIE_NAME}=; Path=/; Max-Age=0"))], Redirect::to("/login")).into_response())
}
