//! The scripted model: an OpenAI-compatible server that does what the user's message tells it to.
//!
//! Each line `@tool {json}` of the last message is one tool call, in order. `@hold NAME` keeps it
//! from going on until the test releases NAME, `@fail` makes it fail, and `@say TEXT` (a JSON string)
//! is its answer. Without that it answers `done:` and the tools' results, or `echo:` and the last line.
//! `@remark TEXT` is said beside the next call. A request that breaks `model_rules` fails the test.
//!
//! Such lines in a message are the person's own words. `Model::plan` gives it lines that nobody has said.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    model_rules, other_apis,
    server::{Server, wait_for},
};

/// In an answer, `⏸NAME⏸` holds the stream at that point.
pub(super) const PAUSE: char = '⏸';

type Script = Box<dyn Fn(&Request) -> Option<Reply> + Send>;

pub struct Model {
    server: Server,
    shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub requests: Mutex<Vec<Request>>,
    script: Mutex<Option<Script>>,
    plans: Mutex<Vec<(String, String)>>,
    window: Mutex<Option<(usize, &'static str)>>,
    violations: Mutex<Vec<String>>,
    pages: Mutex<HashMap<String, Value>>,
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
    /// Cut off by a limit of the server's own.
    Capped(String),
    Tool(String, Value),
    /// Text, and then calls.
    Calls(String, Vec<(String, Value)>),
    Fail,
    Status(u16, String),
    /// The connection breaks after this text.
    Broken(String),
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

    pub fn tokens(&self) -> usize {
        model_rules::tokens(&self.body)
    }

    pub fn is_for_summary(&self) -> bool {
        self.system().starts_with("You summarise")
    }

    pub fn occurrences(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.raw).matches(text).count()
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
            let words = words.or(form.contains("OpusHead").then_some(""));
            words.map(|words| Json(json!({ "text": words }))).ok_or(StatusCode::BAD_REQUEST)
        };
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/audio/transcriptions", post(transcribe))
            .route("/other/{*path}", post(other_apis::answer))
            .fallback(async |State(shared): State<Arc<Shared>>, uri: Uri| {
                shared.pages.lock().unwrap().get(uri.path()).cloned().map(Json).ok_or(StatusCode::NOT_FOUND)
            });
        Self { server: Server::start(router.with_state(shared.clone())), shared }
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.server.url)
    }

    /// Where it speaks the APIs of other agents than pi.
    pub fn other_url(&self) -> String {
        format!("{}/other", self.server.url)
    }

    /// Answers in place of the message's own lines, wherever it returns something.
    pub fn script(&self, script: impl Fn(&Request) -> Option<Reply> + Send + 'static) {
        *self.shared.script.lock().unwrap() = Some(Box::new(script));
    }

    /// It follows `lines` for a message that ends with `words`, which are returned.
    pub fn plan<'a>(&self, words: &'a str, lines: &str) -> &'a str {
        self.shared.plans.lock().unwrap().push((words.into(), lines.into()));
        words
    }

    /// A message for which it follows `lines`, as if by its own idea.
    pub fn unasked(&self, lines: &str) -> String {
        let words = format!("Go on (step {}).", self.shared.plans.lock().unwrap().len());
        self.plan(&words, lines).into()
    }

    /// From now on it counts tokens, and refuses with `wording` where the input and the answer's limit are too many.
    pub fn set_window(&self, tokens: usize, wording: &'static str) {
        *self.shared.window.lock().unwrap() = Some((tokens, wording));
    }

    /// Serves this one page beside the API.
    pub fn serve_only(&self, path: &str, page: Value) {
        *self.shared.pages.lock().unwrap() = [(path.to_owned(), page)].into();
    }

    pub fn violations(&self) -> Vec<String> {
        self.shared.violations.lock().unwrap().clone()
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

pub(super) async fn released(shared: &Shared, name: &str) {
    let _ = shared.released.subscribe().wait_for(|released| released.contains(name)).await;
}

async fn follow_lines(shared: &Shared, request: &Request) -> Reply {
    let prompt = request.prompt();
    let results = request.results();
    if prompt.contains("You were interrupted") {
        return Reply::Text(format!("resumed: {}", prompt.lines().last().unwrap()));
    }
    if request.is_for_summary() {
        return Reply::Text("A summary.".into());
    }
    let planned = shared.plans.lock().unwrap().iter().rfind(|(words, _)| prompt.trim_end().ends_with(words)).cloned();
    let prompt = planned.map_or(prompt, |(_, lines)| lines);
    let mut calls = 0;
    let mut remark = "";
    for line in prompt.lines().filter_map(|line| line.strip_prefix('@')) {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("hold", name) => released(shared, name).await,
            ("fail", _) => return Reply::Fail,
            ("say", text) => return Reply::Text(serde_json::from_str(text).unwrap()),
            ("remark", text) => remark = text,
            (tool, input) if input.starts_with('{') && calls == results.len() => {
                return Reply::Calls(remark.into(), vec![(tool.into(), serde_json::from_str(input).unwrap())]);
            }
            (_, input) if input.starts_with('{') => (calls, remark) = (calls + 1, ""),
            _ => {}
        }
    }
    Reply::Text(if results.is_empty() {
        format!("echo: {}", prompt.lines().last().unwrap())
    } else {
        format!("done:\n````\n{}\n````", results.join("\n"))
    })
}

pub(super) async fn reply_to(shared: &Shared, request: &Request) -> Reply {
    let scripted = shared.script.lock().unwrap().as_ref().and_then(|script| script(request));
    match scripted {
        Some(reply) => reply,
        None => follow_lines(shared, request).await,
    }
}

async fn complete(State(shared): State<Arc<Shared>>, headers: HeaderMap, raw: Bytes) -> Response {
    let authorization = headers.get("authorization").map_or("", |value| value.to_str().unwrap()).into();
    let request = Request { body: Arc::new(serde_json::from_slice(&raw).unwrap()), raw, authorization };
    shared.requests.lock().unwrap().push(request.clone());
    if let Err(why) = model_rules::check(&request.body) {
        shared.violations.lock().unwrap().push(format!("{why}: {:.3000}", request.body["messages"].to_string()));
        return refusal(400, &why);
    }
    let window = *shared.window.lock().unwrap();
    let limit = request.body["max_tokens"].as_u64().unwrap_or(0) as usize;
    if let Some((_, wording)) = window.filter(|(tokens, _)| request.tokens() + limit > *tokens) {
        return refusal(400, wording);
    }
    let reply = reply_to(&shared, &request).await;
    let mut input = if window.is_some() { request.tokens() as u64 } else { 100 };
    let is_broken = matches!(reply, Reply::Broken(_));
    let is_capped = matches!(reply, Reply::Capped(_));
    let (mut text, calls) = match reply {
        Reply::Fail => return refusal(400, "the scripted model refuses"),
        Reply::Status(status, message) => return refusal(status, &message),
        Reply::Tool(name, input) => (String::new(), vec![(name, input)]),
        Reply::Calls(text, calls) => (text, calls),
        Reply::Text(text) | Reply::Broken(text) | Reply::Capped(text) => (text, vec![]),
        Reply::Sized(text, tokens) => {
            input = tokens;
            (text, vec![])
        }
    };
    let mut reason = if calls.is_empty() { "stop" } else { "tool_calls" };
    if is_capped || (window.is_some() && text.len() > 3 * limit) {
        text.truncate(text.floor_char_boundary(3 * limit));
        reason = "length";
    }
    let output = if window.is_some() { text.len().div_ceil(3) as u64 } else { 10 };

    // Each step is a chunk, or a name to wait for.
    let chunk = |delta: Value| Ok(json!({ "choices": [{ "index": 0, "delta": delta }] }));
    let step = |(index, piece): (usize, &str)| {
        if index % 2 == 0 { chunk(json!({ "content": piece })) } else { Err(piece.to_owned()) }
    };
    let mut steps: Vec<_> = text.split(PAUSE).enumerate().map(step).collect();
    for (index, (name, input)) in calls.into_iter().enumerate() {
        let function = json!({ "name": name, "arguments": input.to_string() });
        let id = format!("call{}-{index}", request.messages().len());
        steps.push(chunk(
            json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] }),
        ));
    }
    let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
    let end = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage });
    steps.extend((!is_broken).then_some(Ok(end)));
    let events = stream::iter(steps).then(move |step| {
        let shared = shared.clone();
        async move {
            if let Err(name) = &step {
                released(&shared, name).await;
            }
            step.map_or(": pause\n\n".into(), |chunk| format!("data: {chunk}\n\n"))
        }
    });
    let done = (!is_broken).then(|| "data: [DONE]\n\n".to_owned());
    let events = events.chain(stream::iter(done)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

pub(super) fn refusal(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "message": message } }))).into_response()
}
