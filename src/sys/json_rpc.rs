//! JSON-RPC 2.0, which ACP and MCP speak: its messages, and a connection to a child process.

use std::fmt;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{process::Command, sync::mpsc};

use super::process::json_lines::{JsonLines, parse_json};

/// The version of MCP that Evie asks for.
pub const MCP_VERSION: &str = "2025-06-18";

pub const MAX_MCP_MESSAGE_BYTES: usize = 20_000_000;

#[derive(Debug, PartialEq)]
pub enum Message {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, result: Result<Value, RpcError> },
}

/// The other side's answer to a request that it could not serve.
#[derive(Debug, PartialEq)]
pub struct RpcError {
    pub code: i64,
    pub text: String,
}

impl RpcError {
    pub fn unknown_method() -> Self {
        Self { code: -32601, text: "Evie does not offer that".into() }
    }

    pub fn internal(text: impl Into<String>) -> Self {
        Self { code: -32603, text: text.into() }
    }

    fn read(error: &Value) -> Self {
        let details = if error["data"].is_null() { String::new() } else { format!(" {}", error["data"]) };
        let text = error["message"].as_str().unwrap_or_default();
        let text = text.trim_start_matches("Internal error").trim_start_matches([':', ' ']);
        Self { code: error["code"].as_i64().unwrap_or(0), text: format!("{text}{details}") }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for RpcError {}

impl Message {
    /// `None` for text that is no message, such as the banner that some programs print.
    pub fn parse(text: &str) -> Option<Self> {
        let mut message = parse_json::<Value>(text).filter(Value::is_object)?;
        let (id, params) = (message["id"].take(), message["params"].take());
        Some(match message["method"].as_str().map(String::from) {
            Some(method) if id.is_null() => Self::Notification { method, params },
            Some(method) => Self::Request { id, method, params },
            None if id.is_null() => return None,
            None if message["error"].is_null() => Self::Response { id, result: Ok(message["result"].take()) },
            None => Self::Response { id, result: Err(RpcError::read(&message["error"])) },
        })
    }

    pub fn into_json(self) -> Value {
        let mut message = match self {
            Self::Request { id, method, params } => json!({ "id": id, "method": method, "params": params }),
            Self::Notification { method, params } => json!({ "method": method, "params": params }),
            Self::Response { id, result: Ok(result) } => json!({ "id": id, "result": result }),
            Self::Response { id, result: Err(RpcError { code, text }) } => {
                json!({ "id": id, "error": { "code": code, "message": text } })
            }
        };
        message["jsonrpc"] = "2.0".into();
        message
    }
}

/// A child process that speaks JSON-RPC in lines. Dropping it ends the process and all that it has started.
pub struct Connection {
    child: JsonLines,
    pub input: RpcSender,
    requests: u64,
}

/// A process that is gone shows on its output, so nothing here reports a failure.
#[derive(Clone)]
pub struct RpcSender(mpsc::UnboundedSender<Value>);

impl RpcSender {
    fn send(&self, message: Message) {
        let _ = self.0.send(message.into_json());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(Message::Notification { method: method.into(), params });
    }

    pub fn answer(&self, id: Value, result: Value) {
        self.send(Message::Response { id, result: Ok(result) });
    }

    pub fn decline(&self, id: Value) {
        self.send(Message::Response { id, result: Err(RpcError::unknown_method()) });
    }
}

impl Connection {
    /// `name` stands for the process in errors and the log.
    pub fn open(name: &'static str, command: &mut Command, max_message_bytes: usize) -> Result<Self> {
        let (child, input) = JsonLines::spawn(name, command, max_message_bytes)?;
        Ok(Self { child, input: RpcSender(input), requests: 0 })
    }

    /// Sends a request, and returns the id that its response will have.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.input.send(Message::Request { id: self.requests.into(), method: method.into(), params });
        self.requests
    }

    /// Waits for the response. Meanwhile, the other side's requests are declined and its notifications dropped.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        let asked = self.ask(method, params);
        loop {
            match self.receive().await? {
                Message::Response { id, result } if id == asked => return Ok(result?),
                Message::Request { id, .. } => self.input.decline(id),
                Message::Response { .. } | Message::Notification { .. } => {}
            }
        }
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            if let Some(message) = Message::parse(&self.child.line().await?) {
                return Ok(message);
            }
        }
    }

    /// The handshake with which an MCP client begins.
    pub async fn initialize_mcp(&mut self) -> Result<()> {
        let client = json!({ "name": "evie", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": MCP_VERSION, "capabilities": {}, "clientInfo": client });
        self.request("initialize", hello).await?;
        self.input.notify("notifications/initialized", json!({}));
        Ok(())
    }

    pub async fn close(self) {
        self.child.stop().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_message_is_read_as_it_is_written_and_a_banner_is_none() {
        let all = || {
            [
                Message::Request { id: "a".into(), method: "ping".into(), params: json!([1]) },
                Message::Notification { method: "tick".into(), params: json!({}) },
                Message::Response { id: 0.into(), result: Ok(Value::Null) },
                Message::Response { id: 1.into(), result: Err(RpcError::unknown_method()) },
            ]
        };
        assert_eq!(all().map(|message| Message::parse(&message.into_json().to_string())), all().map(Some));
        assert_eq!(["Starting…", "[1]", "{}"].map(Message::parse), [None, None, None]);
    }
}
