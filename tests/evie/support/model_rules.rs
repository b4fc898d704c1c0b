//! What the strictest of the common model servers refuse.

use serde_json::Value;

const FIELDS: [&str; 7] = ["model", "messages", "stream", "stream_options", "max_tokens", "tools", "reasoning_effort"];
const MESSAGE_FIELDS: [&str; 4] = ["role", "content", "tool_calls", "tool_call_id"];
const TOKENS_PER_PICTURE: usize = 800;

fn unknown_field(object: &Value, known: &[&str]) -> Result<(), String> {
    let unknown = object.as_object().unwrap().keys().find(|key| !known.contains(&key.as_str()));
    unknown.map_or(Ok(()), |key| Err(format!("unknown field {key}")))
}

/// The order of roles is Mistral's and Gemma's.
pub fn check(body: &Value) -> Result<(), String> {
    unknown_field(body, &FIELDS)?;
    let mut before = "start";
    let mut unanswered: Vec<&Value> = Vec::new();
    for message in body["messages"].as_array().unwrap() {
        unknown_field(message, &MESSAGE_FIELDS)?;
        let role = message["role"].as_str().unwrap();
        let is_in_turn = match role {
            "system" => before == "start",
            "user" => ["start", "system", "assistant"].contains(&before) && unanswered.is_empty(),
            "assistant" => ["user", "tool"].contains(&before) && unanswered.is_empty(),
            "tool" => unanswered.extract_if(.., |id| **id == message["tool_call_id"]).count() == 1,
            _ => false,
        };
        if !is_in_turn {
            return Err(format!("the role {role} cannot follow {before}"));
        }
        unanswered.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
        before = role;
    }
    if before == "assistant" || !unanswered.is_empty() { Err("nothing waits for an answer".into()) } else { Ok(()) }
}

/// A token for every three bytes, which is more than pi estimates.
pub fn tokens(value: &Value) -> usize {
    match value {
        Value::String(text) if text.starts_with("data:image/") => TOKENS_PER_PICTURE,
        Value::String(text) => text.len().div_ceil(3),
        Value::Array(items) => items.iter().map(tokens).sum(),
        Value::Object(fields) => fields.values().map(|value| 1 + tokens(value)).sum(),
        _ => 0,
    }
}
