//! What pi asks and waits for. All of it travels as dialogs: those of the user's extensions, and the requests of ours.

use std::path::PathBuf;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{event::string, rpc::PiInput};
use crate::{
    backends::errors::model_error,
    engine::backend::event::{AgentEvent, Dialog, FileAccess, Recovery, Reply, Request, Response},
    sys::{media::image_type, process::json_lines::parse_json},
};

/// The title that marks a dialog as a request of our own extension.
const REQUEST_TITLE: &str = "evie:request";

/// As `extension/daemon.ts` sends it.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Operation {
    Step,
    Outside,
    Failed { error: String },
    Run { tool: String, input: Value },
    Permit { tool: String, input: Value, path: PathBuf },
    Read { path: PathBuf },
    View { path: PathBuf, page: usize, is_partial: bool },
    Write { path: PathBuf, content: String },
    Begin { id: String, tool: String, input: Value },
    End { id: String },
}

pub fn parse(record: &Value, input: &PiInput) -> Option<AgentEvent> {
    let asker = Asker { id: string(&record["id"]), input: input.clone() };
    if record["title"] == REQUEST_TITLE { Some(request(record, asker)) } else { dialog(record, asker) }
}

/// An open dialog.
struct Asker {
    id: String,
    input: PiInput,
}

impl Asker {
    /// `encode` gives the fields of the answer.
    fn reply<T>(self, encode: impl FnOnce(T) -> Value + Send + Sync + 'static) -> Reply<T> {
        Reply::new(move |value: Option<T>| {
            let mut record = value.map_or(json!({ "cancelled": true }), encode);
            record["type"] = "extension_ui_response".into();
            record["id"] = self.id.into();
            self.input.send(record);
        })
    }

    fn reply_to_extension<T: 'static>(self, encode: fn(T) -> Result<String>) -> Reply<T> {
        self.reply(move |value| {
            let answer = match encode(value) {
                Ok(text) => json!({ "ok": text }),
                Err(error) => json!({ "error": format!("{error:#}") }),
            };
            json!({ "value": answer.to_string() })
        })
    }
}

fn request(record: &Value, asker: Asker) -> AgentEvent {
    let request = match parse_json(record["placeholder"].as_str().unwrap_or_default()) {
        Some(Operation::Step) => return AgentEvent::NextStep(asker.reply_to_extension(|()| Ok(String::new()))),
        Some(Operation::Outside) => {
            return AgentEvent::Summarising(asker.reply_to_extension(|requests| Ok(json!(requests).to_string())));
        }
        Some(Operation::Failed { error }) => {
            let reply = asker.reply_to_extension(|recovery: Recovery| Ok(format!("{recovery:?}").to_lowercase()));
            return AgentEvent::CallFailed { error: model_error(error), reply };
        }
        Some(Operation::Run { tool, input }) => Request::Run { tool, input },
        Some(Operation::Permit { tool, input, path }) => {
            Request::OpenFile { access: access(&tool, &input), tool, path }
        }
        Some(Operation::Read { path }) => Request::ReadFile { path },
        Some(Operation::View { path, page, is_partial }) => Request::ViewFile { path, page, is_partial },
        Some(Operation::Write { path, content }) => Request::WriteFile { path, content },
        Some(Operation::Begin { id, tool, input }) => Request::BeginForeign { id, tool, input },
        Some(Operation::End { id }) => Request::EndForeign { id },
        None => Request::Unreadable,
    };
    AgentEvent::Request { request, reply: asker.reply_to_extension(|result: Result<Response>| result.map(encode)) }
}

fn encode(response: Response) -> String {
    match response {
        Response::Done => String::new(),
        Response::Text(text) => text,
        Response::File { content, remark } => {
            json!({ "imageType": image_type(&content), "base64": BASE64_STANDARD.encode(&content), "remark": remark })
                .to_string()
        }
    }
}

fn access(tool: &str, input: &Value) -> FileAccess {
    let signed = |sign: &str, text: &Value| {
        text.as_str().unwrap_or_default().lines().map(|line| format!("{sign} {line}\n")).collect::<String>()
    };
    let replacement = |edit: &Value| signed("-", &edit["oldText"]) + &signed("+", &edit["newText"]);
    match (tool, input["edits"].as_array()) {
        ("read", _) => FileAccess::Read,
        ("edit", Some(edits)) => FileAccess::Edit { change: edits.iter().map(replacement).collect() },
        ("edit", None) => FileAccess::Edit { change: input.to_string() },
        _ => FileAccess::Write { change: input["content"].as_str().map_or_else(|| input.to_string(), Into::into) },
    }
}

fn dialog(record: &Value, asker: Asker) -> Option<AgentEvent> {
    let method = record["method"].as_str()?;
    let choices = match method {
        // That is a command of pi's own screen.
        "notify" => {
            return Some(AgentEvent::Notice(
                string(&record["message"])
                    .replace("Run /mcp to fix", "Check it in /setups, the config file, or `evie pi`"),
            ));
        }
        "confirm" => vec!["Yes".into(), "No".into()],
        "select" => record["options"].as_array()?.iter().map(string).collect(),
        "input" | "editor" => Vec::new(),
        _ => return None,
    };
    let text: Vec<_> = ["title", "message", "prefill"].iter().filter_map(|key| record[key].as_str()).collect();
    let reply = match method {
        "confirm" => asker.reply(|answer: String| json!({ "confirmed": answer == "Yes" })),
        _ => asker.reply(|answer: String| json!({ "value": answer })),
    };
    Some(AgentEvent::Dialog { dialog: Dialog { text: text.join("\n"), choices }, reply })
}
