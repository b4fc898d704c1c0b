//! pi's records, reduced to what Evie acts on.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::image_type;
use crate::task::Usage;

/// The title that marks a dialog as a request of our own extension.
const REQUEST_TITLE: &str = "evie:request";

#[derive(Debug)]
pub enum Event {
    /// pi has put a prompt, or a steering message, before the model.
    UserMessage,
    /// Text streamed before this, for instance before a retry, no longer counts.
    AnswerBegan,
    Delta(String),
    AnswerEnded(Answer),
    ToolBegan {
        name: String,
        input: Value,
    },
    Compacted(Usage),
    Request {
        id: String,
        request: Request,
    },
    Dialog {
        id: String,
        dialog: Dialog,
    },
    /// An extension has something to say.
    Notice(String),
    /// pi has not taken the prompt.
    Rejected {
        why: String,
        lacks_key: bool,
    },
    /// The turn is over. `agent_end` is not: retries and compaction follow it.
    Settled,
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    /// No tool call follows.
    pub is_final: bool,
    pub is_cut_short: bool,
    /// A provider's failure shows only here: the prompt itself has succeeded.
    pub error: Option<String>,
    pub usage: Usage,
}

/// What `extension.ts` asks of the daemon.
#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    /// May a file tool use this path? The answer is the real path, for `Read` and `Write`.
    Permit {
        tool: String,
        input: Value,
        path: PathBuf,
    },
    Read {
        path: PathBuf,
    },
    Write {
        path: PathBuf,
        content: String,
    },
    Run {
        tool: String,
        input: Value,
    },
    /// Before and after a tool that runs inside pi.
    Begin {
        id: String,
        tool: String,
        input: Value,
    },
    End {
        id: String,
    },
}

/// The answer to [`Request::Read`].
pub fn file_content(bytes: &[u8]) -> String {
    format!("{},{}", image_type(bytes).unwrap_or_default(), BASE64_STANDARD.encode(bytes))
}

/// A question from one of the user's own extensions.
#[derive(Debug)]
pub struct Dialog {
    pub text: String,
    /// Empty where any text will do.
    pub choices: Vec<String>,
    pub(super) is_confirm: bool,
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn usage(usage: &Value) -> Usage {
    Usage { tokens: usage["totalTokens"].as_i64().unwrap_or(0), cost: usage["cost"]["total"].as_f64().unwrap_or(0.0) }
}

/// JavaScript escapes half an emoji, which a stream can hold, in a way that Rust refuses.
pub(super) fn parse_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok().or_else(|| {
        let escape = regex_lite::Regex::new(r"(\\\\)|\\ud[89a-f][0-9a-f]{2}").ok()?;
        let mend =
            |found: &regex_lite::Captures| found.get(1).map_or("\u{fffd}", |backslash| backslash.as_str()).to_owned();
        serde_json::from_str(&escape.replace_all(text, mend)).ok()
    })
}

pub fn parse(record: &Value) -> Option<Event> {
    let message = &record["message"];
    let update = &record["assistantMessageEvent"];
    Some(match (record["type"].as_str()?, message["role"].as_str()) {
        ("message_end", Some("user")) => Event::UserMessage,
        ("message_start", Some("assistant")) => Event::AnswerBegan,
        ("message_update", _) if update["type"] == "text_delta" => Event::Delta(string(&update["delta"])),
        ("message_end", Some("assistant")) => Event::AnswerEnded(answer(message)),
        ("tool_execution_start", _) => {
            Event::ToolBegan { name: string(&record["toolName"]), input: record["args"].clone() }
        }
        ("compaction_end", _) if record["result"].is_object() => Event::Compacted(usage(&record["result"]["usage"])),
        ("extension_ui_request", _) => dialog(record)?,
        ("response", _) if record["success"] == false => {
            let why = string(&record["error"]);
            Event::Rejected { lacks_key: why.contains("No API key"), why }
        }
        // An extension has taken the prompt, so no run starts and none will settle.
        ("response", _) if record["data"]["disposition"] == "handled" => Event::Settled,
        ("agent_settled", _) => Event::Settled,
        ("extension_error", _) => {
            tracing::warn!("pi extension {} failed: {}", record["extensionPath"], record["error"]);
            return None;
        }
        _ => return None,
    })
}

fn answer(message: &Value) -> Answer {
    let blocks = message["content"].as_array().into_iter().flatten();
    let texts: Vec<_> =
        blocks.filter(|block| block["type"] == "text").filter_map(|block| block["text"].as_str()).collect();
    let reason = message["stopReason"].as_str().unwrap_or_default();
    Answer {
        text: texts.join("\n\n"),
        is_final: matches!(reason, "stop" | "length"),
        is_cut_short: reason == "length",
        error: matches!(reason, "error" | "aborted").then(|| message["errorMessage"].as_str().unwrap_or(reason).into()),
        usage: usage(&message["usage"]),
    }
}

fn dialog(record: &Value) -> Option<Event> {
    let id = string(&record["id"]);
    if record["title"] == REQUEST_TITLE
        && let Some(request) = parse_json(record["placeholder"].as_str().unwrap_or_default())
    {
        return Some(Event::Request { id, request });
    }
    let method = record["method"].as_str()?;
    let choices = match method {
        "notify" => return Some(Event::Notice(string(&record["message"]))),
        "confirm" => vec!["Yes".into(), "No".into()],
        "select" => record["options"].as_array()?.iter().map(string).collect(),
        "input" | "editor" => Vec::new(),
        _ => return None,
    };
    let text: Vec<_> = ["title", "message", "prefill"].iter().filter_map(|key| record[key].as_str()).collect();
    Some(Event::Dialog { id, dialog: Dialog { text: text.join("\n"), choices, is_confirm: method == "confirm" } })
}
