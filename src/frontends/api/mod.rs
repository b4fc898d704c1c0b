//! One HTTP API, on the control socket for the CLI and on `[http]` for everybody else.

pub mod body;
pub mod client;
pub mod control;
pub mod conversation;
pub mod events;
pub mod hook;
pub mod serve;
pub mod setups;
pub mod status;
pub mod stream;
#[cfg(test)]
mod tests;
pub mod wire;

use std::{path::Path, sync::Arc};

use anyhow::Result;
use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{FromRef, Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::{Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;
use tokio::sync::mpsc;

use crate::{
    engine::{
        commands::Engine,
        files::handle::NotesHandle,
        layout,
        live::{Health, Turns},
        log::conversation::Conversation,
        people::registry::Registry,
        store::Store,
    },
    sys::{random, redact, safe_fs, text, timing::Time},
};

/// Lets a handler extract only the part of the engine that it uses.
macro_rules! extract {
    ($($part:ty: $field:ident),*) => {$(
        impl FromRef<Engine> for $part {
            fn from_ref(engine: &Engine) -> Self {
                engine.$field.clone()
            }
        }
    )*};
}
extract!(Health: health, Time: started, Registry: registry, Store: store, Turns: turns);

/// The token is the owner's.
impl FromRef<Engine> for NotesHandle {
    fn from_ref(engine: &Engine) -> Self {
        engine.workspaces.owners()
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

/// An answer other than 2xx, with its reason.
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": redact::text(&self.1) }))).into_response()
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

fn bad_request(error: impl std::fmt::Display) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("{error:#}"))
}

/// The token is the owner's, and a member's chat is not.
async fn refuse_members(store: &Store, registry: &Registry, conversation: &Conversation) -> Result<(), Refusal> {
    let (owner, conversation) = (registry.owner(), conversation.clone());
    match store.run(move |db| owner.sees_chat(db, &conversation)).await? {
        true => Ok(()),
        false => Err(Refusal(StatusCode::FORBIDDEN, "that belongs to a member, and is private".into())),
    }
}

/// Whatever the content type says, since `curl -d` says "form".
fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body)
        .map_err(|error| bad_request(format!("the body is not the JSON expected here: {error}")))
}

/// A response of JSON lines. `produce` is dropped when the reader goes away.
pub fn json_lines<T, Work>(produce: impl FnOnce(mpsc::Sender<T>) -> Work) -> Response
where
    T: Serialize + Send + 'static,
    Work: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, mut items) = mpsc::channel(16);
    let work = produce(sender.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            _ = work => {}
        }
    });
    let encode = |item: T| serde_json::to_string(&item).map(|line| line + "\n");
    let lines = futures_util::stream::poll_fn(move |context| items.poll_recv(context).map(|item| item.map(encode)));
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}

/// The token in the state directory, made at the first start.
pub fn own_token(state_dir: &Path) -> Result<String> {
    let file = safe_fs::real_path(&state_dir.join(layout::API_TOKEN))?;
    if !file.exists() {
        safe_fs::write(&file, random::hex(32)?.as_bytes(), Some(0o600))?;
    }
    let token = std::fs::read_to_string(file)?.trim().to_owned();
    anyhow::ensure!(!token.is_empty(), "{} is empty; delete it, and Evie makes a new one", layout::API_TOKEN);
    redact::register(&token);
    Ok(token)
}

pub fn router(engine: Engine, token: String) -> Router {
    let private = Router::new()
        .route("/status", get(status::show))
        .route("/commands", get(conversation::commands))
        .route("/conversations", get(conversation::list))
        .route("/conversations/{conversation}", get(conversation::read))
        .route("/conversations/{conversation}/messages", post(conversation::send))
        .route("/conversations/{conversation}/stream", get(stream::follow))
        .route("/messages/{message}/buttons/{button}", post(conversation::press))
        .route("/schedules", get(control::schedules))
        .route("/schedules/{name}/{action}", post(control::act_on_schedule))
        .route("/tasks", get(control::tasks))
        .route("/tasks/{id}", get(control::task))
        .route("/tasks/{id}/undo", post(control::undo))
        .route("/events", get(events::list).post(events::emit))
        .route("/events/stream", get(events::stream))
        .route("/setups", get(setups::list))
        .route("/setups/{name}/remove", post(setups::remove))
        .route("/setups/{name}/secrets", get(setups::secrets).post(setups::enter_secret))
        .route("/sources/{name}/run", post(setups::run_source))
        .route("/sync", post(control::sync))
        .route("/imports/{plan}/{action}", post(control::import))
        .route("/reload", post(control::reload))
        .route("/web/link", post(control::web_link))
        .route("/web/revoke", post(control::sign_out))
        .layer(middleware::from_fn_with_state((engine.registry.clone(), token), authenticate));
    let unknown = async || Refusal(StatusCode::NOT_FOUND, "there is no such route".into());
    let hooks = Router::new().route("/{name}", post(hook::receive)).route("/{name}/{event}", post(hook::receive));
    let hooks = hooks.layer(Extension(Arc::new(hook::RateLimits::default())));
    Router::new()
        .nest("/v1", private)
        .nest("/hook", hooks)
        .route("/healthz", get(status::healthz))
        .fallback(unknown)
        .layer(middleware::map_response(as_refusal))
        .with_state(engine)
}

/// axum's own refusals, such as that of a malformed id, get the shape of all others.
async fn as_refusal(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), 10_000).await.unwrap_or_default();
    Refusal(status, if body.is_empty() { status.to_string() } else { text::decode(&body) }).into_response()
}

fn has_bearer(headers: &HeaderMap, secret: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(secret.as_bytes()).into()
    })
}

async fn authenticate(
    State((registry, token)): State<(Registry, String)>,
    Extension(authenticated): Extension<crate::frontends::api::serve::Authenticated>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let configured = registry.owner().config.http.as_ref().and_then(|http| http.token.clone());
    if ![token].iter().chain(&configured).any(|token| has_bearer(&head.headers, token)) {
        body::discard(body).await;
        return Err(Refusal(StatusCode::UNAUTHORIZED, "send the API token as Authorization: Bearer TOKEN".into()));
    }
    authenticated.set();
    Ok(next.run(Request::from_parts(head, body::read(body).await?.into())).await)
}
