//! The Telegram stand-in's server. It refuses what Telegram refuses, and fails in the ways that Telegram fails.

use std::{
    sync::Arc,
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

use super::{
    bot_rules,
    telegram::{Call, Fault, Inner, Shared, Shown, TOKEN, chat},
};

pub fn router(shared: Arc<Shared>) -> Router {
    Router::new().route("/{bot}/{method}", post(call)).route("/file/{bot}/{path}", get(download)).with_state(shared)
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
    let pending = || {
        let inner = shared.inner.lock().unwrap();
        inner.updates.iter().take(inner.per_poll).cloned().collect::<Vec<_>>()
    };
    // Telegram sends no reactions unless they are asked for.
    if !body["allowed_updates"].to_string().contains("message_reaction") {
        shared.inner.lock().unwrap().updates.retain(|update| update.get("message_reaction").is_none());
    }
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
                    let folder =
                        self.local_files.as_ref().map_or(String::new(), |dir| format!("{dir}/{TOKEN}/documents/"));
                    let id = body["file_id"].as_str().unwrap();
                    Ok(
                        json!({ "file_id": id, "file_unique_id": id, "file_size": content.len(), "file_path": folder + id }),
                    )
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
