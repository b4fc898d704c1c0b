//! Google's and Microsoft's sign-in, and Google's CalDAV in front of Radicale. They refuse what the real ones refuse.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::*};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::{
    home_servers::PASSWORD,
    json,
    quirks::{Asked, Quirk, http_proxy},
    server::Server,
};

pub const NAMES: [&str; 5] = [
    "oauth2.googleapis.com",
    "apidata.googleusercontent.com",
    "imap.gmail.com",
    "login.microsoftonline.com",
    "outlook.office365.com",
];
pub const CLIENT: &str = "client-of-the-household";
pub const CLIENT_SECRET: &str = "GOCSPX-secret-of-the-client";

pub struct Providers {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Each with its query, and the scopes that were agreed to.
    codes: HashMap<String, HashMap<String, String>>,
    /// Each with the address that it is for.
    pub refresh_tokens: HashMap<String, String>,
    pub access_tokens: HashMap<String, String>,
    pub issued: usize,
}

fn fields(text: &str) -> HashMap<String, String> {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

fn refusal(error: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({ "error": error }))).into_response()
}

impl State {
    fn token(&mut self, form: HashMap<String, String>, is_google: bool) -> Response {
        let secret = form.get("client_secret").map(String::as_str);
        if form["client_id"] != CLIENT || secret != is_google.then_some(CLIENT_SECRET) {
            return refusal("invalid_client");
        }
        let (address, scope, gives_refresh_token) = if form["grant_type"] == "refresh_token" {
            // Microsoft replaces it at each use.
            let known = if is_google {
                self.refresh_tokens.get(&form["refresh_token"]).cloned()
            } else {
                self.refresh_tokens.remove(&form["refresh_token"])
            };
            let Some(address) = known else { return refusal("invalid_grant") };
            (address, None, !is_google)
        } else {
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
            let fits = |asked: &HashMap<_, String>| {
                asked["code_challenge"] == challenge && asked["redirect_uri"] == form["redirect_uri"]
            };
            let Some(asked) = self.codes.remove(&form["code"]).filter(fits) else { return refusal("invalid_grant") };
            let lasts =
                asked.get("access_type").is_some_and(|it| it == "offline") || asked["scope"].contains("offline_access");
            (asked["login_hint"].clone(), Some(asked["scope"].clone()), lasts)
        };
        self.issued += 1;
        let (access, refresh) = (format!("access-token-{}", self.issued), format!("refresh-token-{}", self.issued));
        self.access_tokens.insert(access.clone(), address.clone());
        let mut answer = json!({ "access_token": access, "expires_in": 3599, "token_type": "Bearer", "scope": scope });
        if gives_refresh_token {
            self.refresh_tokens.insert(refresh.clone(), address);
            answer["refresh_token"] = refresh.into();
        }
        Json(answer).into_response()
    }

    fn caldav(&self, asked: &mut Asked) -> Quirk {
        let bearer = asked.headers.get("authorization").and_then(|it| it.to_str().unwrap().strip_prefix("Bearer "));
        if !bearer.is_some_and(|token| self.access_tokens.contains_key(token)) {
            return Quirk::Answer(StatusCode::UNAUTHORIZED.into_response());
        }
        if asked.headers.contains_key("if-none-match") || asked.body.contains("VTODO") {
            return Quirk::Answer(StatusCode::FORBIDDEN.into_response());
        }
        asked.headers.insert(
            "authorization",
            format!("Basic {}", BASE64_STANDARD.encode(format!("me:{PASSWORD}"))).parse().unwrap(),
        );
        if asked.path.starts_with("/caldav/v2/me%40gmail.com/user") {
            asked.path = "/".into();
        }
        Quirk::Pass
    }
}

impl Providers {
    pub fn start(radicale: u16) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let own = state.clone();
        let answer = move |asked: &mut Asked| {
            let mut state = own.lock().unwrap();
            match (asked.headers["host"].to_str().unwrap(), asked.path.as_str()) {
                ("oauth2.googleapis.com", "/token") => Quirk::Answer(state.token(fields(&asked.body), true)),
                ("login.microsoftonline.com", "/common/oauth2/v2.0/token") => {
                    Quirk::Answer(state.token(fields(&asked.body), false))
                }
                ("apidata.googleusercontent.com", _) => state.caldav(asked),
                (_, "/introspect") => {
                    let address = state.access_tokens.get(&fields(&asked.body)["token"]);
                    Quirk::Answer(
                        Json(json!({ "active": address.is_some().to_string(), "email": address.map_or("", |it| it) }))
                            .into_response(),
                    )
                }
                _ => Quirk::Answer(StatusCode::NOT_FOUND.into_response()),
            }
        };
        Self { server: http_proxy(radicale, answer), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Follows the link on `page`, agrees to the scopes that lack `unticked`, and returns where the browser ends up.
    pub fn agree(&self, page: &str, unticked: &str) -> String {
        let link =
            page.split("href=\"").find(|rest| rest.contains("code_challenge")).expect(page).split('"').next().unwrap();
        let mut asked = fields(Url::parse(link).unwrap().query().unwrap());
        assert_eq!((&*asked["response_type"], &*asked["code_challenge_method"]), ("code", "S256"));
        let scopes = Vec::from_iter(asked["scope"].split(' ').filter(|scope| !scope.contains(unticked))).join(" ");
        asked.insert("scope".into(), scopes);
        let code = format!("4/code-{}", self.state().issued);
        let end =
            Url::parse_with_params(&asked["redirect_uri"], [("state", &asked["state"]), ("code", &code)]).unwrap();
        self.state().codes.insert(code, asked);
        end.into()
    }
}
