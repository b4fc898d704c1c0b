//! The Telegram stand-in. It refuses what Telegram refuses, and fails in the ways that Telegram fails.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    bot_rules,
    server::{Server, wait_for},
};

pub const TOKEN: &str = "7000001:AAH-stand-in-token-0123456789abcdef";
pub const BOT: i64 = 7000001;
pub const OWNER: i64 = 4242;

pub enum Fault {
    RetryAfter(u64),
    BadGateway,
    /// The connection ends before anything is done.
    Reset,
    /// The call is carried out, and the connection ends before the answer.
    LoseAnswer,
    Hang,
    Refuse(u16, &'static str),
    MovedTo(i64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub body: Value,
    pub at: Instant,
}

/// A message of the bot's, as the chat shows it now.
#[derive(Clone, Debug)]
pub struct Shown {
    pub id: i64,
    pub chat: i64,
    pub method: String,
    pub text: String,
    /// The last call that made or changed it.
    pub body: Value,
    pub is_deleted: bool,
    pub answer_was_lost: bool,
    pub at: Instant,
}

type Faults = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Inner {
    /// Not yet confirmed.
    pub updates: Vec<Value>,
    pub next_update: i64,
    pub calls: Vec<Call>,
    pub shown: Vec<Shown>,
    /// What Evie should never have tried.
    pub violations: Vec<String>,
    next_message: i64,
    files: HashMap<String, Vec<u8>>,
    /// From when, and until when, a chat must not be called.
    pub quiet: HashMap<i64, (Instant, Instant)>,
    faults: Option<Faults>,
}

#[derive(Default)]
struct Shared {
    inner: Mutex<Inner>,
    arrived: watch::Sender<()>,
}

pub struct Telegram {
    server: Server,
    shared: Arc<Shared>,
}

impl Shown {
    pub fn buttons(&self) -> Vec<(&str, &str)> {
        let rows = self.body["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
        rows.flat_map(|row| row.as_array().unwrap())
            .map(|button| (button["text"].as_str().unwrap(), button["callback_data"].as_str().unwrap()))
            .collect()
    }

    /// A preview is the only message that is sent silently.
    pub fn is_preview(&self) -> bool {
        self.method == "preview"
    }
}

pub fn chat(id: i64) -> Value {
    json!({ "id": id, "type": if id > 0 { "private" } else { "supergroup" } })
}

pub fn user(id: i64) -> Value {
    json!({ "id": id, "is_bot": id == BOT, "first_name": format!("User{id}") })
}

impl Telegram {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        shared.inner.lock().unwrap().next_update = 900_000;
        let router = Router::new().route("/{bot}/{method}", post(call)).route("/file/{bot}/{path}", get(download));
        Self { server: Server::start(router.with_state(shared.clone())), shared }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn inner(&self) -> MutexGuard<'_, Inner> {
        self.shared.inner.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// `faults` sees every call, and may fail it.
    pub fn faults(&self, faults: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        self.inner().faults = Some(Box::new(faults));
    }

    /// Fails the first call that `which` picks.
    pub fn fail_once(&self, fault: Fault, which: impl Fn(&Call) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.faults(move |call| fault.take_if(|_| which(call)));
    }

    pub fn update(&self, kind: &str, content: Value) {
        let mut inner = self.inner();
        inner.next_update += 1;
        let update = json!({ "update_id": inner.next_update, kind: content });
        inner.updates.push(update);
        self.shared.arrived.send_replace(());
    }

    /// A message from `from` in `chat`, with `fields` added.
    pub fn message(&self, from: i64, chat_id: i64, fields: Value) -> Value {
        let mut inner = self.inner();
        inner.next_message += 1;
        let mut message = json!({ "message_id": inner.next_message, "date": chrono::Utc::now().timestamp(), "from": user(from), "chat": chat(chat_id) });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        message
    }

    pub fn post(&self, from: i64, chat: i64, fields: Value) {
        self.update("message", self.message(from, chat, fields));
    }

    /// Text in a private chat.
    pub fn write(&self, from: i64, text: &str) {
        self.post(from, from, json!({ "text": text }));
    }

    pub fn press_as(&self, from: i64, message: &Shown, label: &str) {
        let (_, data) = *message
            .buttons()
            .iter()
            .find(|(text, _)| text.starts_with(label))
            .unwrap_or_else(|| panic!("no button {label} on {message:?}"));
        let under = json!({ "message_id": message.id, "date": 1, "chat": chat(message.chat) });
        self.update(
            "callback_query",
            json!({ "id": "1", "from": user(from), "chat_instance": "1", "message": under, "data": data }),
        );
    }

    pub fn press(&self, message: &Shown, label: &str) {
        self.press_as(OWNER, message, label);
    }

    /// Stores a file, and returns the fields that a message names it by.
    pub fn file(&self, content: &[u8]) -> Value {
        let mut inner = self.inner();
        let id = format!("file{}", inner.files.len());
        inner.files.insert(id.clone(), content.into());
        json!({ "file_id": id, "file_unique_id": id, "file_size": content.len() })
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.inner().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// What stays in a chat, without previews.
    pub fn shown(&self, chat: i64) -> Vec<Shown> {
        self.inner()
            .shown
            .iter()
            .filter(|shown| shown.chat == chat && !shown.is_deleted && !shown.is_preview())
            .cloned()
            .collect()
    }

    pub fn texts(&self, chat: i64) -> Vec<String> {
        self.shown(chat).into_iter().map(|shown| shown.text).collect()
    }

    pub fn count(&self, chat: i64, text: &str) -> usize {
        self.texts(chat).iter().filter(|shown| shown.contains(text)).count()
    }

    /// Waits for the `nth` message, from 1, that holds `text`.
    #[track_caller]
    pub fn nth(&self, nth: usize, chat: i64, text: &str) -> Shown {
        wait_for(&format!("{text:?} in chat {chat}"), || {
            self.shown(chat).into_iter().filter(|shown| shown.text.contains(text)).nth(nth - 1)
        })
    }

    #[track_caller]
    pub fn sees(&self, chat: i64, text: &str) -> Shown {
        self.nth(1, chat, text)
    }
}

fn refusal(code: u16, description: &str, parameters: Value) -> Response {
    let body = json!({ "ok": false, "error_code": code, "description": description, "parameters": parameters });
    (StatusCode::from_u16(code).unwrap(), Json(body)).into_response()
}

fn reset() -> Response {
    Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("reset"))])).into_response()
}

fn parse_form(boundary: &str, body: &[u8]) -> Value {
    let field = |part: &str| {
        let (head, content) = part.split_once("\r\n\r\n")?;
        let quoted = |key: &str| Some(head.split_once(key)?.1.split_once('"')?.0.to_owned());
        let content = content.strip_suffix("\r\n")?;
        let value = quoted("filename=\"").map_or(content.parse::<i64>().map_or(json!(content), Value::from), |name| {
            json!(format!("{name}:{content}"))
        });
        Some((quoted(" name=\"")?, value))
    };
    String::from_utf8_lossy(body).split(&format!("--{boundary}")).filter_map(field).collect()
}

async fn fail(fault: Fault, chat: Option<i64>, shared: &Shared) -> Response {
    match fault {
        Fault::RetryAfter(seconds) => {
            // A call that was under way at this moment could not know.
            let period = (Instant::now() + Duration::from_millis(700), Instant::now() + Duration::from_secs(seconds));
            shared.inner.lock().unwrap().quiet.extend(chat.map(|chat| (chat, period)));
            refusal(429, "Too Many Requests", json!({ "retry_after": seconds }))
        }
        Fault::BadGateway => (StatusCode::BAD_GATEWAY, "<html>502 Bad Gateway</html>").into_response(),
        Fault::Reset | Fault::LoseAnswer => reset(),
        Fault::Hang => std::future::pending().await,
        Fault::Refuse(code, why) => refusal(code, why, json!({})),
        Fault::MovedTo(chat) => refusal(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({ "migrate_to_chat_id": chat }),
        ),
    }
}

async fn call(
    State(shared): State<Arc<Shared>>,
    Path((bot, method)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let boundary = headers["content-type"].to_str().unwrap().split_once("boundary=");
    let body =
        boundary.map_or_else(|| serde_json::from_slice(&body).unwrap(), |(_, boundary)| parse_form(boundary, &body));
    let call = Call { method, body: body.clone(), at: Instant::now() };
    let chat = body["chat_id"].as_i64();
    let bot =
        bot.strip_prefix("bot").and_then(|token| token.split_once(":AAH-")).and_then(|(id, _)| id.parse::<i64>().ok());
    let fault = {
        let mut inner = shared.inner.lock().unwrap();
        inner.calls.push(call.clone());
        if bot.is_none() {
            return refusal(401, "Unauthorized", json!({}));
        }
        if let Err(why) = bot_rules::check_call(&call.method, &body) {
            inner.violations.push(format!("{}: {why}: {body}", call.method));
            return refusal(400, &format!("Bad Request: {why}"), json!({}));
        }
        if chat.and_then(|chat| inner.quiet.get(&chat)).is_some_and(|(from, until)| (*from..*until).contains(&call.at))
        {
            inner.violations.push(format!("{} during a retry_after", call.method));
        }
        inner.faults.as_mut().and_then(|faults| faults(&call))
    };
    let loses_answer = match fault {
        Some(Fault::LoseAnswer) => true,
        Some(fault) => return fail(fault, chat, &shared).await,
        None => false,
    };
    let result = match call.method.as_str() {
        "getMe" => Ok(json!({ "id": bot, "is_bot": true, "first_name": "Evie", "username": "evie_bot" })),
        "getUpdates" => Ok(poll(&shared, &body).await),
        _ => shared.inner.lock().unwrap().carry_out(call, loses_answer),
    };
    match result {
        _ if loses_answer => reset(),
        Ok(result) => Json(json!({ "ok": true, "result": result })).into_response(),
        Err(why) => refusal(400, why, json!({})),
    }
}

async fn poll(shared: &Shared, body: &Value) -> Value {
    let mut arrived = shared.arrived.subscribe();
    shared.inner.lock().unwrap().updates.retain(|update| update["update_id"].as_i64() >= body["offset"].as_i64());
    let pending = || shared.inner.lock().unwrap().updates.iter().take(100).cloned().collect::<Vec<_>>();
    if pending().is_empty() {
        let _ =
            tokio::time::timeout(Duration::from_secs(body["timeout"].as_u64().unwrap_or(0)), arrived.changed()).await;
    }
    pending().into()
}

impl Inner {
    fn carry_out(&mut self, Call { method, body, at }: Call, answer_was_lost: bool) -> Result<Value, &'static str> {
        let chat_id = body["chat_id"].as_i64().unwrap_or_default();
        let text = body["text"].as_str().or(body["caption"].as_str()).unwrap_or_default().to_owned();
        match method.as_str() {
            "sendMessage" | "sendPhoto" | "sendDocument" => {
                self.next_message += 1;
                let method = if body["disable_notification"] == true { "preview".into() } else { method };
                self.shown.push(Shown {
                    id: self.next_message,
                    chat: chat_id,
                    method,
                    text,
                    body,
                    is_deleted: false,
                    answer_was_lost,
                    at,
                });
                return Ok(json!({ "message_id": self.next_message, "date": 1, "chat": chat(chat_id) }));
            }
            "editMessageText" | "deleteMessage" => {
                let found = self
                    .shown
                    .iter_mut()
                    .find(|shown| shown.id == body["message_id"] && shown.chat == chat_id && !shown.is_deleted);
                match found.ok_or("Bad Request: message not found")? {
                    shown if method == "deleteMessage" => shown.is_deleted = true,
                    shown if shown.body == body => return Err("Bad Request: message is not modified"),
                    shown => (shown.text, shown.body) = (text, body),
                }
            }
            "getFile" => {
                let content =
                    self.files.get(body["file_id"].as_str().unwrap()).ok_or("Bad Request: invalid file_id")?;
                return if content.len() > 20 << 20 {
                    Err("Bad Request: file is too big")
                } else {
                    Ok(json!({ "file_path": body["file_id"] }))
                };
            }
            _ => {}
        }
        Ok(true.into())
    }
}

async fn download(State(shared): State<Arc<Shared>>, Path((_, path)): Path<(String, String)>) -> Response {
    let (fault, content) = {
        let mut inner = shared.inner.lock().unwrap();
        let call = Call { method: "download".into(), body: Value::Null, at: Instant::now() };
        inner.calls.push(call.clone());
        (inner.faults.as_mut().and_then(|faults| faults(&call)), inner.files[&path].clone())
    };
    match fault {
        Some(fault) => fail(fault, None, &shared).await,
        None => content.into_response(),
    }
}
