//! Lines for the scripted model, and pieces of config.

use base64::Engine;
use serde_json::{Value, json};

/// A line that makes the scripted model call a tool.
pub fn tool(name: &str, input: Value) -> String {
    format!("@{name} {input}\n")
}

pub fn bash(command: &str) -> String {
    tool("bash", json!({ "command": command }))
}

pub fn write(path: &str, content: &str) -> String {
    tool("write", json!({ "path": path, "content": content }))
}

/// A line that makes the scripted model answer `text`.
pub fn say(text: &str) -> String {
    format!("@say {}\n", Value::from(text))
}

/// A schedule that only fires when it is run by hand, or its cursor is set back.
pub fn yearly(name: &str, keys: &str) -> String {
    format!("[[schedule]]\nname = '{name}'\ncron = '0 0 1 1 *'\n{keys}\n")
}

/// The smallest picture.
pub fn pixel() -> Vec<u8> {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    base64::prelude::BASE64_STANDARD.decode(png).unwrap()
}

/// A call of a deferred tool, which the model has to find first.
pub fn deferred(name: &str, input: Value) -> String {
    tool("tool_search", json!({ "query": name })) + &tool(name, input)
}
