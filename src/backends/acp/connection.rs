//! JSON-RPC in lines, with one running agent.

use std::fmt;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{process::Command, sync::mpsc};

use crate::backends::{child::Child, json::parse_json};

const UNKNOWN_METHOD: i64 = -32601;

pub struct Connection {
    child: Child,
    pub input: Input,
    requests: u64,
}

/// An agent that is gone shows on its output, so nothing here reports a failure.
#[derive(Clone)]
pub struct Input(mpsc::UnboundedSender<Value>);

impl Input {
    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.0.send(message);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub fn answer(&self, id: Value, result: Value) {
        self.send(json!({ "id": id, "result": result }));
    }

    /// Evie offers neither files nor terminals: the agent has its own, inside its sandbox.
    pub fn decline(&self, id: Value) {
        self.send(json!({ "id": id, "error": { "code": UNKNOWN_METHOD, "message": "Evie does not offer that" } }));
    }
}

pub enum Incoming {
    Answer { id: u64, result: Result<Value, Refusal> },
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
}

/// The agent has answered a request with an error.
#[derive(Debug)]
pub struct Refusal {
    code: i64,
    text: String,
}

impl Refusal {
    pub fn saying(text: &str) -> Self {
        Self { code: 0, text: text.into() }
    }

    pub fn wants_login(&self) -> bool {
        // The second is how Codex says it.
        self.code == -32000 || self.text.contains("API_KEY is not set")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}

impl Connection {
    pub fn open(command: &mut Command) -> Result<Self> {
        let (child, input) = Child::spawn("the agent", command)?;
        Ok(Self { child, input: Input(input), requests: 0 })
    }

    /// Returns the id that its answer will have.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.input.send(json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    /// For use between turns: whatever else comes meanwhile, such as a session's past, is dropped.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        let asked = self.ask(method, params);
        loop {
            match self.receive().await? {
                Incoming::Answer { id, result } if id == asked => return Ok(result?),
                Incoming::Request { id, .. } => self.input.decline(id),
                _ => {}
            }
        }
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Incoming> {
        loop {
            let line = self.child.line().await?;
            // Some agents print a banner.
            let Some(mut message) = parse_json::<Value>(&line).filter(Value::is_object) else { continue };
            let (id, params) = (message["id"].take(), message["params"].take());
            return Ok(match (message["method"].as_str().map(String::from), id.as_u64()) {
                (Some(method), _) if id.is_null() => Incoming::Notification { method, params },
                (Some(method), _) => Incoming::Request { id, method, params },
                (None, Some(id)) if message["error"].is_null() => {
                    Incoming::Answer { id, result: Ok(message["result"].take()) }
                }
                (None, Some(id)) => Incoming::Answer { id, result: Err(refusal(&message["error"])) },
                (None, None) => continue,
            });
        }
    }

    pub async fn close(self) {
        self.child.stop().await;
    }
}

fn refusal(error: &Value) -> Refusal {
    let details =
        Some(&error["data"]).filter(|data| !data.is_null()).map(|data| format!(" {data}")).unwrap_or_default();
    let text = error["message"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("Internal error")
        .trim_start_matches([':', ' ']);
    Refusal { code: error["code"].as_i64().unwrap_or(0), text: format!("{text}{details}") }
}
