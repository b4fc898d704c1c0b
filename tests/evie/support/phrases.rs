//! Lines for the scripted model, and pieces of config.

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
