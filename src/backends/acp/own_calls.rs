//! What an agent's request for permission is about. Each agent puts that in other fields.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::tool_server;
use crate::engine::{backend::event::OwnCall, ids::is_name};

/// All that the agent has said of one call so far.
#[derive(Default)]
pub struct ReportedCall {
    fields: Map<String, Value>,
    /// Kimi gives a call's arguments only as its first text.
    arguments_as_text: Option<Value>,
}

impl ReportedCall {
    pub fn update(&mut self, update: &Value) {
        let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
        let news = update.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value));
        self.fields.extend(news.map(|(key, value)| (key.clone(), value.clone())));
        let text = update["content"][0]["content"]["text"].as_str();
        self.arguments_as_text =
            text.and_then(|text| serde_json::from_str(text).ok()).or(self.arguments_as_text.take());
    }

    fn field(&self, key: &str) -> &Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    fn title(&self) -> &str {
        self.field("title").as_str().unwrap_or("tool")
    }

    /// A title may be a whole command.
    pub fn tool(&self) -> &str {
        let word = Some(self.title()).filter(|title| is_name(title));
        self.field("name").as_str().or(word).or(self.field("kind").as_str()).unwrap_or("tool")
    }

    pub fn input(&self) -> &Value {
        self.fields.get("rawInput").or(self.arguments_as_text.as_ref()).unwrap_or(&Value::Null)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.field("status").as_str(), Some("completed" | "failed"))
    }

    /// Whether it calls one of Evie's `tools`. Such a call is judged when it arrives.
    pub fn is_for(&self, mut tools: impl Iterator<Item = &'static str>) -> bool {
        let server = tool_server::NAME;
        if self.field("_meta")["is_mcp_tool_call"] == true {
            return self.input()["server"] == server;
        }
        // A command's title is the command, and so anything that the model likes.
        let is_titled = |tool| {
            [format!("mcp__{server}__{tool}"), format!("{server}_{tool}"), format!("{tool} ({server} MCP Server)")]
                .contains(&self.title().into())
        };
        matches!(self.field("kind").as_str(), None | Some("other")) && tools.any(is_titled)
    }

    fn diffs(&self) -> impl Iterator<Item = &Value> {
        self.field("content").as_array().into_iter().flatten().filter(|block| block["type"] == "diff")
    }

    fn paths(&self) -> Vec<PathBuf> {
        let locations = self.field("locations").as_array().into_iter().flatten();
        let named = locations
            .chain(self.diffs())
            .chain([self.input()])
            .filter_map(|it| it["path"].as_str().or(it["file_path"].as_str()));
        let mut paths: Vec<PathBuf> = Vec::new();
        for path in named {
            if !paths.iter().any(|known| known.ends_with(path)) {
                paths.push(path.into());
            }
        }
        paths
    }

    pub fn meaning(&self) -> OwnCall {
        let (paths, input) = (self.paths(), self.input());
        match self.field("kind").as_str().unwrap_or_default() {
            "execute" if self.field("_meta")["is_mcp_tool_call"] != true => OwnCall::Command(match &input["command"] {
                Value::String(command) => command.clone(),
                Value::Array(words) => Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" "),
                _ => self.title().into(),
            }),
            "read" | "search" if !paths.is_empty() => OwnCall::Read(paths),
            "edit" | "delete" | "move" if !paths.is_empty() => {
                let signed = |sign: &str, text: &Value| {
                    String::from_iter(text.as_str().unwrap_or_default().lines().map(|line| format!("{sign} {line}\n")))
                };
                let change: String =
                    self.diffs().map(|diff| signed("-", &diff["oldText"]) + &signed("+", &diff["newText"])).collect();
                OwnCall::Write {
                    paths,
                    change: if change.is_empty() { format!("{} {input:#}", self.title()) } else { change },
                }
            }
            "fetch" => OwnCall::Fetch(format!("{} {input}", self.title())),
            _ => OwnCall::Other { tool: self.tool().into(), input: json!({ "what": self.title(), "input": input }) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(updates: &[Value]) -> ReportedCall {
        let mut call = ReportedCall::default();
        updates.iter().for_each(|update| call.update(update));
        call
    }

    fn text(text: &str) -> Value {
        json!([{ "type": "content", "content": { "type": "text", "text": text } }])
    }

    #[test]
    fn a_command_is_found_wherever_an_agent_puts_it() {
        let spellings = [
            vec![
                json!({ "kind": "execute", "title": "Bash", "content": text(r#"{"command": "rm a"}"#) }),
                json!({ "content": text("Requesting approval") }),
            ],
            vec![
                json!({ "kind": "execute", "rawInput": { "command": "rm a" } }),
                json!({ "title": "Terminal", "rawInput": {} }),
            ],
            vec![json!({ "kind": "execute", "rawInput": { "command": ["rm", "a"] } })],
            vec![json!({ "kind": "execute", "title": "rm a", "content": text("[current working directory /]") })],
        ];
        spellings.iter().for_each(|updates| assert_eq!(call(updates).meaning(), OwnCall::Command("rm a".into())));
    }

    #[test]
    fn no_command_passes_for_one_of_evies_tools() {
        let is_evies = |update| call(&[update]).is_for(["agenda"].into_iter());
        assert!(is_evies(json!({ "kind": "other", "title": "mcp__evie__agenda" })));
        assert!(is_evies(
            json!({ "kind": "execute", "rawInput": { "server": "evie" }, "_meta": { "is_mcp_tool_call": true } })
        ));
        assert!(!is_evies(json!({ "kind": "execute", "title": "mcp__evie__agenda" })));
        assert!(!is_evies(json!({ "kind": "execute", "rawInput": { "server": "evie", "command": "rm a" } })));
        assert!(!is_evies(json!({ "kind": "other", "title": "mcp__evie__agenda_2" })));
    }
}
