//! The scripted model, in the APIs that other agents than pi speak. Each request is recorded as OpenAI's chat has it.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json,
    body::{Body, Bytes},
    extract::{Path, State},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::model::{PAUSE, Reply, Request, Shared, refusal, released, reply_to};

pub const KEY: &str = "the-agents-own-key";
/// The answer to a request without tools.
const TITLE: &str = "A title";
/// What the agents add to a conversation in the user's name.
const ASIDES: [&str; 3] = ["<system-reminder", "<environment_context", "<session_context"];

#[derive(Clone, Copy)]
enum Api {
    Anthropic,
    Chat,
    Gemini,
    Responses,
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(text_of)).join("\n"),
        Value::Object(fields) => {
            let keys = ["text", "content", "output", "functionResponse", "response", "error"];
            keys.iter().find_map(|key| fields.get(*key)).map(text_of).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// The user's texts and the tools' results.
fn messages(body: &Value) -> Vec<Value> {
    let mut messages = Vec::new();
    for message in ["messages", "contents", "input"].iter().filter_map(|key| body[key].as_array()).flatten() {
        if message["role"] == "tool" || message["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")) {
            messages.push(json!({ "role": "tool", "content": text_of(message) }));
        } else if message["role"] == "user" {
            let content = message.get("content").unwrap_or(&message["parts"]);
            let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
            for part in parts {
                let text = text_of(part);
                if part["type"] == "tool_result" || part.get("functionResponse").is_some() {
                    messages.push(json!({ "role": "tool", "content": text }));
                } else if !text.trim().is_empty() && !ASIDES.iter().any(|aside| text.trim().starts_with(aside)) {
                    messages.push(json!({ "role": "user", "content": text }));
                }
            }
        }
    }
    messages
}

pub(super) async fn answer(
    State(shared): State<Arc<Shared>>,
    Path(path): Path<String>,
    headers: HeaderMap,
    raw: Bytes,
) -> Response {
    let (api, header) = match path.rsplit(['/', ':']).next().unwrap() {
        "messages" => (Api::Anthropic, "x-api-key"),
        "completions" => (Api::Chat, "authorization"),
        "responses" => (Api::Responses, "authorization"),
        "streamGenerateContent" => (Api::Gemini, "x-goog-api-key"),
        "count_tokens" | "countTokens" => {
            return Json(json!({ "input_tokens": 10, "totalTokens": 10 })).into_response();
        }
        _ => return refusal(404, "no such route"),
    };
    let authorization: String = headers.get(header).map_or("", |value| value.to_str().unwrap()).into();
    if !authorization.ends_with(KEY) {
        return refusal(401, "invalid API key");
    }
    let body: Value = serde_json::from_slice(&raw).unwrap();
    let model = body.get("model").cloned().unwrap_or(path.into());
    let request =
        Request { body: Arc::new(json!({ "model": model, "messages": messages(&body) })), raw, authorization };
    let reply = if body["tools"].as_array().is_none_or(Vec::is_empty) && !request.contains("additional_tools") {
        Reply::Text(TITLE.into())
    } else {
        shared.requests.lock().unwrap().push(request.clone());
        reply_to(&shared, &request).await
    };
    let id = format!("id{}", shared.requests.lock().unwrap().len());
    let (text, call) = match reply {
        Reply::Text(text) => (text, None),
        Reply::Tool(name, arguments) => (String::new(), Some((name, arguments))),
        Reply::Calls(_, mut calls) => (String::new(), calls.pop()),
        _ => return refusal(400, "the scripted model refuses"),
    };

    let (before, after) = frame(api, &id, &model, &text.split(PAUSE).step_by(2).collect::<String>(), call.as_ref());
    let pieces = text.split(PAUSE).enumerate().filter(|(_, piece)| !piece.is_empty());
    let pieces = pieces.map(|(at, piece)| if at % 2 == 0 { Ok(delta(api, &id, piece)) } else { Err(piece.to_owned()) });
    let steps = Vec::from_iter(before.into_iter().map(Ok).chain(pieces).chain(after.into_iter().map(Ok)));
    let events = stream::iter(steps).then(move |step| {
        let shared = shared.clone();
        async move {
            match step {
                Ok(event) if event["type"].is_null() => format!("data: {event}\n\n"),
                Ok(event) => format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()),
                Err(name) => {
                    released(&shared, &name).await;
                    String::new()
                }
            }
        }
    });
    let done = matches!(api, Api::Chat).then(|| "data: [DONE]\n\n".to_owned());
    let events = events.chain(stream::iter(done)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

fn delta(api: Api, id: &str, text: &str) -> Value {
    match api {
        Api::Anthropic => {
            json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } })
        }
        Api::Chat => {
            json!({ "id": id, "choices": [{ "index": 0, "delta": { "role": "assistant", "content": text } }] })
        }
        Api::Gemini => json!({ "candidates": [{ "content": { "role": "model", "parts": [{ "text": text }] } }] }),
        Api::Responses => json!({ "type": "response.output_text.delta", "item_id": id, "delta": text }),
    }
}

/// The events before the text, and those after it.
fn frame(api: Api, id: &str, model: &Value, text: &str, call: Option<&(String, Value)>) -> (Vec<Value>, Vec<Value>) {
    match api {
        Api::Anthropic => {
            // Claude asks for a title beside a turn, and chance decides which turn would pay for it.
            let (read, written) = if text == TITLE { (0, 0) } else { (100, 10) };
            let usage = json!({ "input_tokens": read, "output_tokens": 0 });
            let message = json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
            let block = call.map_or(
                json!({ "type": "text", "text": "" }),
                |(name, _)| json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            );
            let input = call.map(|(_, input)| {
                let delta = json!({ "type": "input_json_delta", "partial_json": input.to_string() });
                json!({ "type": "content_block_delta", "index": 0, "delta": delta })
            });
            let reason = if call.is_some() { "tool_use" } else { "end_turn" };
            let start = [
                json!({ "type": "message_start", "message": message }),
                json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            ];
            let end = vec![
                json!({ "type": "content_block_stop", "index": 0 }),
                json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": written } }),
                json!({ "type": "message_stop" }),
            ];
            (start.into_iter().chain(input).collect(), end)
        }
        Api::Chat => {
            let start = call.map(|(name, input)| {
                let function = json!({ "name": name, "arguments": input.to_string() });
                let calls = json!([{ "index": 0, "id": id, "type": "function", "function": function }]);
                json!({ "id": id, "choices": [{ "index": 0, "delta": { "role": "assistant", "tool_calls": calls } }] })
            });
            let reason = if call.is_some() { "tool_calls" } else { "stop" };
            let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
            let end =
                json!({ "id": id, "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage });
            (Vec::from_iter(start), vec![end])
        }
        Api::Gemini => {
            let part = call.map_or(
                json!({ "text": "" }),
                |(name, args)| json!({ "functionCall": { "name": name, "args": args } }),
            );
            let candidate = json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
            let usage = json!({ "promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110 });
            (vec![], vec![json!({ "candidates": [candidate], "usageMetadata": usage })])
        }
        Api::Responses => {
            let message =
                |content: Value| json!({ "type": "message", "id": id, "role": "assistant", "content": content });
            let item = match call {
                None => message(json!([{ "type": "output_text", "text": text }])),
                Some((name, input)) if input["raw"].is_string() => {
                    json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input["raw"] })
                }
                Some((name, input)) => {
                    let (namespace, name) =
                        name.split_once('.').map_or((None, &**name), |(space, name)| (Some(space), name));
                    json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
                }
            };
            let added =
                call.is_none().then(|| json!({ "type": "response.output_item.added", "item": message(json!([])) }));
            let usage = json!({ "input_tokens": 100, "output_tokens": 10, "total_tokens": 110 });
            let end = vec![
                json!({ "type": "response.output_item.done", "item": item }),
                json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
            ];
            ([json!({ "type": "response.created", "response": { "id": id } })].into_iter().chain(added).collect(), end)
        }
    }
}
