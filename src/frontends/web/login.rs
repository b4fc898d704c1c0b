//! Signing in and out, and the page that lists a person's browsers.

use std::time::Duration;

use askama::Template;
use axum::{
    body::Body,
    extract::{Path, State},
    http::{
        HeaderMap, StatusCode,
        header::{ORIGIN, SET_COOKIE, USER_AGENT},
    },
    response::{IntoResponse, Redirect},
};

use super::{
    Web,
    page::{Frame, Reply, show},
    visitor::{COOKIE_NAME, Visitor},
};
use crate::{
    engine::{
        people::{self, names},
        store::Db,
    },
    features::sign_in::{Login, LoginId, add_login, all_logins, end_login, take_login_link},
    frontends::api::body,
    sys::{random, timing},
};

/// The longest that browsers allow. Evie herself ends a login that is not used.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
const MAX_FORM_BYTES: usize = 10_000;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    has_failed: bool,
}

pub async fn form() -> Reply {
    show(LoginPage { has_failed: false })
}

pub async fn sign_in(State(web): State<Web>, headers: HeaderMap, body: Body) -> Reply {
    let form = body::read_up_to(body, MAX_FORM_BYTES, Duration::from_secs(10)).await?;
    let link = form_urlencoded::parse(&form).find(|(name, _)| name == "link").unwrap_or_default().1;
    let code = link.rsplit('#').next().unwrap_or_default().trim().to_lowercase();
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let device = device(header(USER_AGENT));
    let sign_in = move |db: &Db| {
        let Some(chat) = take_login_link(db, &code)? else { return Ok(None) };
        let token = random::hex(32)?;
        add_login(db, &token, &chat, &device).map(|()| Some(token))
    };
    let Some(token) = web.engine.store.run(sign_in).await? else {
        return Ok((StatusCode::FORBIDDEN, show(LoginPage { has_failed: true })?).into_response());
    };
    // With Strict, a link from Telegram would arrive without it.
    let secure = if header(ORIGIN).starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE_NAME}={token}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}");
    Ok(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response())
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

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    frame: Frame,
    privacy: String,
    browsers: Vec<Browser>,
}

struct Browser {
    id: LoginId,
    device: String,
    used: String,
    is_this: bool,
}

fn own_logins(db: &Db, visitor: &Visitor) -> anyhow::Result<Vec<Login>> {
    let mut own = Vec::new();
    for login in all_logins(db)? {
        own.extend((people::person_of(db, &visitor.viewer.config, &login.chat)? == visitor.person).then_some(login));
    }
    Ok(own)
}

pub async fn settings(visitor: Visitor) -> Reply {
    let page = |db: &Db, visitor: &Visitor| {
        let browser = |Login { id, device, used, .. }| Browser {
            id,
            device,
            used: timing::near_moment(used, db.now, visitor.viewer.zone),
            is_this: id == visitor.login.id,
        };
        Ok(SettingsPage {
            frame: visitor.frame("settings", "Settings"),
            privacy: names::who_sees_what(db, &visitor.viewer, &visitor.home.chat)?,
            browsers: own_logins(db, visitor)?.into_iter().map(browser).collect(),
        })
    };
    show(visitor.query(page).await?)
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
