//! What has come of a turn, and how it ended.

use crate::{
    message::Message,
    pi::{Answer, Event, Model},
    store::Settings,
    task::Usage,
};

pub enum End {
    Answered,
    /// A command is done, with this reply and this change to the conversation.
    Command(Message, Box<dyn Fn(&mut Settings) + Send + Sync>),
    Stopped,
    Failed(anyhow::Error),
    /// By a shutdown. The task stays in the queue.
    Interrupted,
}

#[derive(Default)]
pub struct Record {
    pub answers: Vec<String>,
    /// Text beside a tool call. It stands in if no answer follows.
    pub remark: String,
    pub error: Option<String>,
    pub notices: Vec<String>,
    pub tools: Vec<String>,
    pub usage: Usage,
    pub context_tokens: Option<i64>,
    pub model: Option<Model>,
    /// The last aside that the prompt carried.
    pub asides_through: i64,
    pub was_counted: bool,
    /// The last thing that happened was a final answer. pi may go on to compact, which takes a while.
    pub has_answered: bool,
}

impl Record {
    /// Also for what pi does while it is being stopped, which is paid for all the same.
    pub fn add_usage(&mut self, event: &Event) {
        if let Event::AnswerEnded(Answer { usage, .. }) | Event::Compacted(usage) = event {
            self.usage += *usage;
        }
    }

    pub fn add_answer(&mut self, answer: Answer) {
        self.has_answered = answer.is_final;
        self.error = answer.error;
        if self.error.is_some() {
            return;
        }
        self.context_tokens = Some(answer.usage.tokens);
        if answer.is_cut_short {
            self.notices.push("The model stopped at its length limit. Ask me to go on.".into());
        }
        if answer.is_final {
            self.answers.push(answer.text);
        } else if !answer.text.trim().is_empty() {
            self.remark = answer.text;
        }
    }

    pub fn add_compaction(&mut self) {
        self.context_tokens = Some(0);
        self.notices.push("Our conversation filled the model's context, so I compacted it into a summary.".into());
    }
}
