//! Who a request is from. A handler that takes a [`Visitor`] runs only for somebody who is signed in.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use axum::{
    extract::FromRequestParts,
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT, COOKIE},
        request::Parts,
    },
    response::{IntoResponse, Redirect, Response},
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Web,
    page::{self, Frame, Problem, Reply},
};
use crate::{
    engine::{
        commands::{Engine, Input, Sender},
        config::Config,
        journal::act::{Act, Via},
        log::conversation::Conversation,
        people::{self, person::Person, viewer::Viewer},
        store::Db,
    },
    features::sign_in::{LOGINS, Login, LoginId, find_login},
    frontends::{
        api::{self, serve::Authenticated},
        conversations,
    },
    sys::redact,
};

pub const COOKIE_NAME: &str = "evie";
/// Proxies end a stream that is silent for a minute.
const HEARTBEAT: Duration = Duration::from_secs(25);

/// For each login, what its next page says about its last form.
#[derive(Default)]
pub struct Notices(Mutex<HashMap<LoginId, Result<String, String>>>);

#[derive(Clone)]
pub struct Visitor {
    pub login: Login,
    pub person: Person,
    pub home: Conversation,
    /// With this person's config, notes and changes.
    pub sender: Sender,
    pub viewer: Viewer,
    token: String,
    web: Web,
}

/// A visitor who is the owner.
pub struct Owner(pub Visitor);

/// `None` once the login has ended, or its person may no longer talk to Evie.
fn identify(db: &Db, config: &Config, token: &str) -> Result<Option<(Login, Person)>> {
    let Some(login) = find_login(db, token)? else { return Ok(None) };
    let person = people::person_of(db, config, &login.chat)?;
    Ok((person != Person::Guest).then_some((login, person)))
}

pub fn cookie<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|it| it.trim().split_once('='));
    cookies.find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

impl FromRequestParts<Web> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, web: &Web) -> Reply<Self> {
        let token = cookie(&request.headers, COOKIE_NAME).unwrap_or_default().to_owned();
        let mut accepted = request.headers.get_all(ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
        let page = accepted.any(|kinds| kinds.contains("text/html")).then(|| request.uri.path().to_owned());

        let owners = &web.engine;
        let (viewer, own_token) = (owners.registry.owner(), token.clone());
        let look_up = move |db: &Db| {
            let Some((login, person)) = identify(db, &viewer.config, &own_token)? else { return Ok(None) };
            let home = conversations::home(db, &viewer.config, &person)?;
            Ok(Some((login, Input { person, conversation: home, arrived: db.now, key: None })))
        };
        let (login, at_home) = owners.store.unsynced().run(look_up).await?.ok_or(Problem::SignedOut { page })?;
        request.extensions.get::<Authenticated>().inspect(|connection| connection.set());
        let sender = owners.for_sender(&at_home).await?;
        let Input { person, conversation: home, .. } = at_home;
        Ok(Self { login, person, home, viewer: sender.viewer.clone(), sender, token, web: web.clone() })
    }
}

impl FromRequestParts<Web> for Owner {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, web: &Web) -> Reply<Self> {
        let visitor = Visitor::from_request_parts(request, web).await?;
        let refusal = Problem::Told(StatusCode::FORBIDDEN, "Only the owner can open this page.".into());
        visitor.is_owner().then_some(Self(visitor)).ok_or(refusal)
    }
}

impl Visitor {
    pub fn is_owner(&self) -> bool {
        self.person == Person::Owner
    }

    /// For what this person changes on a page.
    pub fn act(&self, cause: &str) -> Act {
        Act::by(&self.person, &self.home, Via::Page, cause)
    }

    /// One transaction.
    pub async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db, &Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let visitor = self.clone();
        self.sender.store.run(move |db| work(db, &visitor)).await
    }

    /// Fails unless the conversation is this person's own.
    pub async fn input_in(&self, conversation: Conversation) -> Reply<Input> {
        let input = Input {
            person: self.person.clone(),
            conversation: conversation.clone(),
            arrived: self.sender.store.now(),
            key: None,
        };
        let is_own =
            self.query(move |db, it| conversations::is_own(db, &it.viewer.config, &it.person, &conversation)).await?;
        is_own.then_some(input).ok_or(Problem::not_found("You have no such chat."))
    }

    fn notices(&self) -> MutexGuard<'_, HashMap<LoginId, Result<String, String>>> {
        self.web.notices.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn frame(&self, section: &'static str, title: &str) -> Frame {
        Frame {
            section,
            title: title.into(),
            tabs: Vec::new(),
            back: "/",
            step: None,
            notice: self.notices().remove(&self.login.id),
            has_terminal: self.is_owner() && self.viewer.has_terminal(),
        }
    }

    /// The answer to a form: goes to the page at `address`, which says how it went.
    pub fn go_to(&self, address: &str, outcome: Result<String>) -> Response {
        let notice = outcome.map(|text| redact::text(&text)).map_err(|error| redact::text(&page::explain(&error)));
        self.notices().insert(self.login.id, notice);
        Redirect::to(address).into_response()
    }

    /// A response of JSON lines, which ends as soon as the visitor is signed out.
    pub fn stream<Work>(&self, produce: impl FnOnce(mpsc::Sender<Value>) -> Work) -> Response
    where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        let visitor = self.clone();
        let mut response = api::json_lines(|out| {
            let work = produce(out.clone());
            async move {
                tokio::select! {
                    biased;
                    ended = visitor.signed_out() => ended,
                    ended = work => ended,
                    ended = beat(out) => ended,
                }
            }
        });
        // Or nginx would hold the lines back.
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }

    async fn signed_out(&self) -> Result<()> {
        let Engine { registry, store, .. } = &self.web.engine;
        let (mut logins, mut reloads) = (store.watch(LOGINS), registry.watch());
        loop {
            let viewer = registry.owner();
            let is_same = move |db: &Db, it: &Self| {
                Ok(identify(db, &viewer.config, &it.token)?.is_some_and(|(_, now)| now == it.person))
            };
            if !self.query(is_same).await? {
                return Ok(());
            }
            tokio::select! {
                changed = logins.changed() => changed?,
                // The browser connects again, and is then judged by the new config.
                changed = reloads.changed() => return Ok(changed?),
            }
        }
    }
}

async fn beat(out: mpsc::Sender<Value>) -> Result<()> {
    loop {
        out.send(json!({})).await?;
        tokio::time::sleep(HEARTBEAT).await;
    }
}
