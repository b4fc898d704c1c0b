//! What has come of a turn, and how it ended.

use super::answer::CleanAnswer;
use crate::engine::{
    backend::{Model, event::ModelAnswer},
    failure::{ModelError, ModelFailure},
    queue::turn::Usage,
};

pub enum End {
    Answered,
    /// Evie has answered by herself, without the agent.
    Replied(String),
    Stopped,
    Failed(anyhow::Error),
    /// By a shutdown. The task stays in the queue.
    Interrupted,
}

#[derive(Default)]
pub struct Record {
    /// What the model has said beside its tool calls.
    pub remarks: Vec<String>,
    /// The message that ended the model's work.
    pub final_answer: Option<CleanAnswer>,
    pub is_cut_short: bool,
    pub began_in_reasoning: Option<bool>,
    /// That of the last model call.
    pub error: Option<ModelError>,
    pub notices: Vec<String>,
    pub tools: Vec<String>,
    /// Model calls that did not fail.
    pub steps: u32,
    pub usage: Usage,
    pub context_tokens: Option<i64>,
    /// The model that the turn began with.
    pub model: Option<Model>,
    /// The back end has no key for any model.
    pub lacks_model: bool,
    pub fallback: Option<Fallback>,
    /// The history has been compacted because the server kept refusing it.
    pub has_forgotten: bool,
    /// The last item of pending context that the prompt carried.
    pub context_through: Option<i64>,
    /// This try has been counted.
    pub was_counted: bool,
    /// The last thing that happened was a final answer. The agent may go on to compact, which takes a while.
    pub has_answered: bool,
}

/// Another model has taken over.
#[derive(Clone)]
pub struct Fallback {
    pub model: String,
    /// How many of `pi.fallback_models` have been tried.
    pub tried: usize,
    /// What the usual model failed with.
    pub cause: ModelFailure,
}

impl Record {
    pub fn add_answer(&mut self, answer: ModelAnswer, has_tools: bool) {
        self.has_answered = answer.is_final;
        self.error = answer.error;
        if self.error.is_some() {
            return;
        }
        self.steps += 1;
        self.context_tokens = Some(answer.usage.tokens);
        self.is_cut_short = answer.is_cut_short;
        // Another extension may have had the model go on after its answer.
        self.remarks.extend(self.final_answer.take().map(|earlier| earlier.text));
        let speech = CleanAnswer::of(&answer.text, has_tools);
        if answer.is_final {
            self.began_in_reasoning = Some(speech.began_in_reasoning);
            self.final_answer = Some(speech);
        } else {
            self.remarks.push(speech.text);
        }
    }

    pub fn add_compaction(&mut self, will_retry: bool) {
        if will_retry && std::mem::take(&mut self.is_cut_short) {
            self.final_answer = None;
            self.has_answered = false;
        }
        self.context_tokens = Some(0);
        let notice = "Our conversation filled the model's context, so I compacted it into a summary.".to_owned();
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// All that the model has said to the user.
    pub fn said(&self) -> String {
        let all = self.remarks.iter().chain(self.final_answer.as_ref().map(|speech| &speech.text));
        let mut all: Vec<_> = all.map(|text| text.trim_end()).filter(|text| !text.is_empty()).collect();
        // A model that loops says the same at each step.
        all.dedup();
        all.join("\n\n")
    }

    /// The model ended with the silence marker and nothing else.
    pub fn is_silent(&self) -> bool {
        self.final_answer.as_ref().is_some_and(|speech| speech.wants_silence && speech.text.is_empty())
    }
}
