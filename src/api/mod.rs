//! One HTTP API, on the control socket for the CLI and on `[http]` for everybody else.

mod control;
mod conversation;
mod events;
mod hook;
mod serve;
mod status;

use std::{path::Path, sync::Arc};

use anyhow::Result;
use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use control::UndoReply;
pub use conversation::{Line, Sent, Shown};
use serde::{Serialize, de::DeserializeOwned};
pub use serve::{SocketPath, bind_socket, serve};
pub use status::Status;
use subtle::ConstantTimeEq;
use tokio::sync::mpsc;

use crate::{app::App, ids, layout, redact, safe_fs};

type Shared = State<Arc<App>>;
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

/// Whatever the content type says, since `curl -d` says "form".
fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body)
        .map_err(|error| bad_request(format!("the body is not the JSON expected here: {error}")))
}

/// A response of JSON lines. `produce` is dropped when the reader goes away.
fn json_lines<T, Work>(produce: impl FnOnce(mpsc::Sender<T>) -> Work) -> Response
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
        safe_fs::write(&file, ids::random_hex(32)?.as_bytes(), Some(0o600))?;
    }
    let token = std::fs::read_to_string(file)?.trim().to_owned();
    anyhow::ensure!(!token.is_empty(), "{} is empty; delete it, and Evie makes a new one", layout::API_TOKEN);
    redact::register(&token);
    Ok(token)
}

pub fn router(app: Arc<App>, token: String) -> Router {
    let private = Router::new()
        .route("/status", get(status::show))
        .route("/conversations/{conversation}", get(conversation::read))
        .route("/conversations/{conversation}/messages", post(conversation::send))
        .route("/conversations/{conversation}/stream", get(conversation::stream))
        .route("/messages/{message}/buttons/{button}", post(conversation::press))
        .route("/schedules", get(control::schedules))
        .route("/schedules/{name}/{action}", post(control::act_on_schedule))
        .route("/tasks", get(control::tasks))
        .route("/tasks/{id}", get(control::task))
        .route("/tasks/{id}/undo", post(control::undo))
        .route("/events", get(events::list).post(events::emit))
        .route("/events/stream", get(events::stream))
        .route("/reload", post(control::reload))
        .layer(middleware::from_fn_with_state((app.clone(), token), authenticate));
    let unknown = async || Refusal(StatusCode::NOT_FOUND, "there is no such route".into());
    let hooks = Router::new().route("/{name}", post(hook::receive)).route("/{name}/{event}", post(hook::receive));
    let hooks = hooks.layer(Extension(Arc::new(hook::Rates::default())));
    Router::new()
        .nest("/v1", private)
        .nest("/hook", hooks)
        .route("/healthz", get(status::healthz))
        .fallback(unknown)
        .layer(middleware::map_response(as_refusal))
        .with_state(app)
}

/// axum's own refusals, such as that of a malformed id, get the shape of all others.
async fn as_refusal(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 10_000).await.unwrap_or_default();
    Refusal(status, if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into() })
        .into_response()
}

fn has_bearer(headers: &HeaderMap, secret: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(secret.as_bytes()).into()
    })
}

async fn authenticate(
    State((app, token)): State<(Arc<App>, String)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let configured = app.config().http.as_ref().and_then(|http| http.token.clone());
    if ![token].iter().chain(&configured).any(|token| has_bearer(request.headers(), token)) {
        return Err(Refusal(StatusCode::UNAUTHORIZED, "send the API token as Authorization: Bearer TOKEN".into()));
    }
    Ok(next.run(request).await)
}
