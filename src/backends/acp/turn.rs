//! An agent's updates during one prompt, as the events that pi would give.

use std::collections::HashMap;

use serde_json::Value;
use tokio::sync::watch;

use super::own_calls::ReportedCall;
use crate::{
    engine::{
        backend::event::{AgentEvent, ModelAnswer, Reply},
        queue::turn::Usage,
    },
    sys::json_rpc::RpcError,
};

const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_OPEN_CALLS: usize = 1000;

pub struct Turn {
    /// The id of the prompt.
    pub request: u64,
    /// Why Evie last said no. The protocol has no place for that.
    pub last_refusal: watch::Sender<Option<String>>,
    /// What it has said since its last call.
    text: String,
    open_calls: HashMap<String, ReportedCall>,
    has_called: bool,
    context: Option<AgentEvent>,
    session_cost: Option<f64>,
    has_failed: bool,
}

fn answer(text: String, is_final: bool) -> ModelAnswer {
    ModelAnswer { text, is_final, is_cut_short: false, error: None, usage: Usage::default() }
}

impl Turn {
    pub fn new(request: u64) -> Self {
        Self {
            request,
            last_refusal: watch::Sender::new(None),
            text: String::new(),
            open_calls: HashMap::new(),
            has_called: false,
            context: None,
            session_cost: None,
            has_failed: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_called && self.text.trim().is_empty()
    }

    /// Adds to what is known of a call.
    pub fn note(&mut self, update: &Value) -> &ReportedCall {
        if self.open_calls.len() > MAX_OPEN_CALLS {
            self.open_calls.clear();
        }
        self.has_called = true;
        let call = self.open_calls.entry(update["toolCallId"].as_str().unwrap_or_default().into()).or_default();
        call.update(update);
        call
    }

    pub fn update(&mut self, update: &Value) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" if self.text.len() < MAX_ANSWER_BYTES => {
                let delta = update["content"]["text"].as_str().unwrap_or_default();
                self.text += delta;
                events.push(AgentEvent::Delta(delta.into()));
            }
            kind @ ("tool_call" | "tool_call_update") => {
                // Calls that are open together have come from one call of the model.
                if kind == "tool_call" && (self.open_calls.is_empty() || !self.text.is_empty()) {
                    let remark = answer(std::mem::take(&mut self.text), false);
                    events.extend([
                        AgentEvent::NextStep(Reply::new(drop)),
                        AgentEvent::AnswerEnded(remark),
                        AgentEvent::AnswerBegan,
                    ]);
                }
                let call = self.note(update);
                if kind == "tool_call" {
                    events.push(AgentEvent::ToolBegan { name: call.tool().into(), input: call.input().clone() });
                }
                self.open_calls.retain(|_, call| !call.is_over());
            }
            "session_info_update" => {
                self.has_failed |= update["_meta"]["codex"]["threadStatus"]["type"] == "systemError"
            }
            "usage_update" => {
                let number = |key: &str| update[key].as_i64().unwrap_or(0);
                self.context = Some(AgentEvent::Context { tokens: number("used"), window: number("size") });
                let cost = if update["cost"]["currency"] == "USD" { update["cost"]["amount"].as_f64() } else { None };
                self.session_cost = cost.or(self.session_cost);
            }
            _ => {}
        }
        events
    }

    /// Codex says its model's error as if it were the answer, and ends the turn as usual.
    pub fn outcome(&self, result: Result<Value, RpcError>) -> Result<Value, RpcError> {
        if self.has_failed && result.is_ok() { Err(RpcError::internal(self.text.trim())) } else { result }
    }

    /// `cost` is the session's, which is brought up to date.
    pub fn end(mut self, result: Result<Value, RpcError>, cost: &mut f64) -> Vec<AgentEvent> {
        // Claude also says an error as if it were an answer.
        if result.as_ref().is_err_and(|refusal| refusal.to_string().contains(self.text.trim())) {
            self.text.clear();
        }
        let is_final = result.as_ref().is_ok_and(|result| !self.is_empty() || result["stopReason"] != "end_turn");
        let result = result.unwrap_or_default();
        let before = std::mem::replace(cost, self.session_cost.unwrap_or(*cost));
        let tokens = result["usage"]["totalTokens"].as_i64().unwrap_or(0).max(0);
        let counts_anew = self.session_cost.is_some_and(|total| total < before || (total == before && tokens > 0));
        let usage = Usage { tokens, cost: if counts_anew { cost.max(0.0) } else { *cost - before } };
        let reason = result["stopReason"].as_str().unwrap_or_default();
        let text = match self.last_refusal.borrow().as_ref() {
            _ if !self.text.trim().is_empty() || !is_final => self.text,
            // Codex and OpenCode end their turn at a refusal.
            Some(why) => format!(
                "I stopped, because a call was refused. {}",
                why.trim_start_matches("Blocked. ").replace(" Do not try another way.", "")
            ),
            None if reason == "refusal" => "The model has refused to answer that.".into(),
            None => self.text,
        };
        let last = ModelAnswer { usage, is_cut_short: reason.starts_with("max_"), ..answer(text, is_final) };
        [AgentEvent::AnswerEnded(last)].into_iter().chain(self.context).collect()
    }
}
