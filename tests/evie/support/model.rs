//! The scripted model: an OpenAI-compatible server that does what the user's message tells it to.
//!
//! Each line `@tool {json}` of the last message is one tool call, in order. `@hold NAME` keeps it
//! from going on until the test releases NAME, `@fail` makes it fail, and `@say TEXT` (a JSON string)
//! is its answer. Without that it answers `done:` and the tools' results, or `echo:` and the last line.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::server::{Server, wait_for};

/// In an answer, `⏸NAME⏸` holds the stream at that point.
const PAUSE: char = '⏸';

type Script = Box<dyn Fn(&Request) -> Option<Reply> + Send>;

pub struct Model {
    server: Server,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Request>>,
    script: Mutex<Option<Script>>,
    released: watch::Sender<HashSet<String>>,
}

#[derive(Clone)]
pub struct Request {
    pub body: Arc<Value>,
    pub raw: Bytes,
    pub authorization: String,
}

pub enum Reply {
    Text(String),
    Tool(String, Value),
    Fail,
    /// An answer that reports this many tokens of context.
    Sized(String, u64),
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn system(&self) -> String {
        self.messages()
            .iter()
            .filter(|message| message["role"] == "system" || message["role"] == "developer")
            .map(text_of)
            .collect()
    }

    /// The last message of the user.
    pub fn prompt(&self) -> String {
        self.messages().iter().rfind(|message| message["role"] == "user").map(text_of).unwrap_or_default()
    }

    /// The results of the tools since then.
    pub fn results(&self) -> Vec<String> {
        let since = self.messages().rsplit(|message| message["role"] == "user").next().unwrap();
        since.iter().filter(|message| message["role"] == "tool").map(text_of).collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }

    /// Whether this is `earlier`, byte for byte, with more messages. Only then do providers' caches hit.
    pub fn extends(&self, earlier: &Self) -> bool {
        let earlier = String::from_utf8_lossy(&earlier.raw);
        let this = String::from_utf8_lossy(&self.raw);
        earlier
            .split_once(r#"],"stream""#)
            .is_some_and(|(messages, rest)| this.starts_with(messages) && this.ends_with(rest))
    }

    pub fn contains(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.raw).contains(text)
    }
}

impl Model {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let transcribe = async |body: Bytes| {
            let form = String::from_utf8_lossy(&body);
            let words = form.split_once("spoken: ").and_then(|(_, rest)| rest.lines().next());
            words.map(|words| Json(json!({ "text": words }))).ok_or(StatusCode::BAD_REQUEST)
        };
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/audio/transcriptions", post(transcribe));
        Self { server: Server::start(router.with_state(shared.clone())), shared }
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.server.url)
    }

    /// Answers in place of the message's own lines, wherever it returns something.
    pub fn script(&self, script: impl Fn(&Request) -> Option<Reply> + Send + 'static) {
        *self.shared.script.lock().unwrap() = Some(Box::new(script));
    }

    pub fn release(&self, name: &str) {
        self.shared.released.send_modify(|released| drop(released.replace(name.into())));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn forget(&self) {
        self.shared.requests.lock().unwrap().clear();
    }

    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model was never called")
    }

    /// Waits for a request whose prompt holds `text`.
    #[track_caller]
    pub fn asked(&self, text: &str) -> Request {
        wait_for(&format!("the model to be asked {text:?}"), || {
            self.requests().into_iter().find(|request| request.prompt().contains(text))
        })
    }
}

async fn released(shared: &Shared, name: &str) {
    let _ = shared.released.subscribe().wait_for(|released| released.contains(name)).await;
}

async fn follow_lines(shared: &Shared, request: &Request) -> Reply {
    let prompt = request.prompt();
    let results = request.results();
    if prompt.contains("You were interrupted") {
        return Reply::Text(format!("resumed: {}", prompt.lines().last().unwrap()));
    }
    let mut calls = 0;
    for line in prompt.lines().filter_map(|line| line.strip_prefix('@')) {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("hold", name) => released(shared, name).await,
            ("fail", _) => return Reply::Fail,
            ("say", text) => return Reply::Text(serde_json::from_str(text).unwrap()),
            (tool, input) if input.starts_with('{') && calls == results.len() => {
                return Reply::Tool(tool.into(), serde_json::from_str(input).unwrap());
            }
            (_, input) => calls += usize::from(input.starts_with('{')),
        }
    }
    Reply::Text(if results.is_empty() {
        format!("echo: {}", prompt.lines().last().unwrap())
    } else {
        format!("done:\n````\n{}\n````", results.join("\n"))
    })
}

async fn complete(State(shared): State<Arc<Shared>>, headers: HeaderMap, raw: Bytes) -> Response {
    let authorization = headers.get("authorization").map_or("", |value| value.to_str().unwrap()).into();
    let request = Request { body: Arc::new(serde_json::from_slice(&raw).unwrap()), raw, authorization };
    shared.requests.lock().unwrap().push(request.clone());
    let scripted = shared.script.lock().unwrap().as_ref().and_then(|script| script(&request));
    let reply = match scripted {
        Some(reply) => reply,
        None => follow_lines(&shared, &request).await,
    };
    let chunk = |delta: Value| json!({ "choices": [{ "index": 0, "delta": delta }] });
    let tokens = if let Reply::Sized(_, tokens) = reply { tokens } else { 100 };
    // Each step is a name to wait for, or a chunk.
    let (mut steps, reason): (Vec<Result<Value, String>>, _) = match reply {
        Reply::Fail => {
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": { "message": "the scripted model refuses" } })))
                .into_response();
        }
        Reply::Tool(name, input) => {
            let call = json!({ "index": 0, "id": format!("call{}", request.messages().len()), "type": "function", "function": { "name": name, "arguments": input.to_string() } });
            (vec![Ok(chunk(json!({ "tool_calls": [call] })))], "tool_calls")
        }
        Reply::Text(text) | Reply::Sized(text, _) => {
            let step = |(index, piece): (usize, &str)| {
                if index % 2 == 0 { Ok(chunk(json!({ "content": piece }))) } else { Err(piece.into()) }
            };
            (text.split(PAUSE).enumerate().map(step).collect(), "stop")
        }
    };
    let usage = json!({ "prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10 });
    steps.push(Ok(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage })));
    let events = stream::iter(steps).then(move |step| {
        let shared = shared.clone();
        async move {
            if let Err(name) = &step {
                released(&shared, name).await;
            }
            step.map_or(": pause\n\n".into(), |chunk| format!("data: {chunk}\n\n"))
        }
    });
    let events = events.chain(stream::iter(["data: [DONE]\n\n".to_owned()])).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}
