//! pi's records, reduced to what Evie acts on.

use anyhow::anyhow;
use serde_json::Value;

use super::{launch::NO_MODEL, requests, rpc::PiInput};
use crate::{
    backends::errors::model_error,
    engine::{
        backend::event::{AgentEvent, ModelAnswer},
        failure::Advice,
        ids::TurnId,
        queue::turn::Usage,
    },
};

const SUMMARY_FAILED: &str = "evie:summary-failed";

pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn usage(usage: &Value) -> Usage {
    Usage { tokens: usage["totalTokens"].as_i64().unwrap_or(0), cost: usage["cost"]["total"].as_f64().unwrap_or(0.0) }
}

/// As `extension/compaction.ts` reports it.
pub fn left_out(compaction: &Value) -> Vec<TurnId> {
    compaction["details"]["leftOut"].as_array().into_iter().flatten().filter_map(Value::as_i64).map(TurnId).collect()
}

pub fn parse(record: &Value, input: &PiInput) -> Option<AgentEvent> {
    let message = &record["message"];
    let update = &record["assistantMessageEvent"];
    Some(match (record["type"].as_str()?, message["role"].as_str()) {
        ("message_end", Some("user")) => AgentEvent::UserMessage,
        ("message_start", Some("assistant")) => AgentEvent::AnswerBegan,
        ("message_update", _) if update["type"] == "text_delta" => AgentEvent::Delta(string(&update["delta"])),
        ("message_end", Some("assistant")) => AgentEvent::AnswerEnded(answer(message)),
        ("tool_execution_start", _) => {
            AgentEvent::ToolBegan { name: string(&record["toolName"]), input: record["args"].clone() }
        }
        ("compaction_end", _) if record["result"].is_object() => AgentEvent::Compacted {
            usage: usage(&record["result"]["usage"]),
            left_out: left_out(&record["result"]),
            will_retry: record["willRetry"] == true,
        },
        ("entry_appended", _) if record["entry"]["type"] == "compaction" => {
            AgentEvent::Forgot { usage: usage(&record["entry"]["usage"]), left_out: left_out(&record["entry"]) }
        }
        ("extension_ui_request", _) if record["statusKey"] == SUMMARY_FAILED => {
            AgentEvent::SummaryFailed(model_error(string(&record["statusText"])))
        }
        ("extension_ui_request", _) => requests::parse(record, input)?,
        ("response", _) if record["success"] == false => {
            let why = string(&record["error"]);
            AgentEvent::Rejected(match why.contains("No API key") {
                true => anyhow!(why).context(Advice(NO_MODEL.into())),
                false => anyhow!("pi refused the prompt: {why}"),
            })
        }
        // An extension has taken the prompt, so no run starts and none will settle.
        ("response", _) if record["data"]["disposition"] == "handled" => AgentEvent::TurnEnded,
        // `agent_end` is not the end: retries and compaction follow it.
        ("agent_settled", _) => AgentEvent::TurnEnded,
        ("extension_error", _) => {
            tracing::warn!("pi extension {} failed: {}", record["extensionPath"], record["error"]);
            return None;
        }
        _ => return None,
    })
}

fn answer(message: &Value) -> ModelAnswer {
    let blocks = message["content"].as_array().into_iter().flatten();
    let texts: Vec<_> =
        blocks.filter(|block| block["type"] == "text").filter_map(|block| block["text"].as_str()).collect();
    let reason = message["stopReason"].as_str().unwrap_or_default();
    // A provider's failure shows only here: the prompt itself has succeeded.
    let has_failed = matches!(reason, "error" | "aborted");
    ModelAnswer {
        text: texts.join("\n\n"),
        is_final: matches!(reason, "stop" | "length"),
        is_cut_short: reason == "length",
        error: has_failed.then(|| model_error(message["errorMessage"].as_str().unwrap_or(reason).into())),
        usage: usage(&message["usage"]),
    }
}
