//! What an agent reports, and asks, during a turn.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::engine::{failure::ModelError, ids::TurnId, log::settings::OutsideRequest, queue::turn::Usage};

pub enum AgentEvent {
    /// A prompt, or a steering message, has been put before the model.
    UserMessage,
    /// Text that was streamed before this, for instance before a retry, no longer counts.
    AnswerBegan,
    Delta(String),
    AnswerEnded(ModelAnswer),
    ToolBegan {
        name: String,
        input: Value,
    },
    /// The agent is about to write a summary, and asks which requests to leave out of it.
    Summarising(Reply<Vec<OutsideRequest>>),
    Compacted {
        usage: Usage,
        /// The requests with outside content that have left the context.
        left_out: Vec<TurnId>,
        /// The last answer was cut off for lack of room, and is asked for again.
        will_retry: bool,
    },
    /// The history was compacted because the server kept refusing it.
    Forgot {
        usage: Usage,
        left_out: Vec<TurnId>,
    },
    /// How full the context is, from an agent whose usage does not tell.
    Context {
        tokens: i64,
        window: i64,
    },
    SummaryFailed(ModelError),
    /// The agent waits for permission to call the model once more in this turn.
    NextStep(Reply<()>),
    CallFailed {
        error: ModelError,
        reply: Reply<Recovery>,
    },
    Request {
        request: Request,
        reply: Reply<Result<Response>>,
    },
    Dialog {
        dialog: Dialog,
        reply: Reply<String>,
    },
    /// An extension has something to say.
    Notice(String),
    /// The agent has not taken the prompt.
    Rejected(anyhow::Error),
    /// The turn is over, with all its retries and compactions.
    TurnEnded,
}

impl AgentEvent {
    /// If the agent waits for a reply, tells it that none will come.
    pub fn refuse(self) {
        match self {
            Self::NextStep(reply) => reply.refuse(),
            Self::Summarising(reply) => reply.refuse(),
            Self::CallFailed { reply, .. } => reply.refuse(),
            Self::Request { reply, .. } => reply.refuse(),
            Self::Dialog { reply, .. } => reply.refuse(),
            _ => {}
        }
    }

    pub fn awaits_reply(&self) -> bool {
        matches!(
            self,
            Self::NextStep(_)
                | Self::Summarising(_)
                | Self::CallFailed { .. }
                | Self::Request { .. }
                | Self::Dialog { .. }
        )
    }

    /// What has just been paid for.
    pub fn usage(&self) -> Usage {
        match self {
            Self::AnswerEnded(ModelAnswer { usage, .. })
            | Self::Compacted { usage, .. }
            | Self::Forgot { usage, .. } => *usage,
            _ => Usage::default(),
        }
    }
}

/// The way back to an agent that waits. It can be used from any task.
pub struct Reply<T>(Box<dyn FnOnce(Option<T>) + Send + Sync>);

impl<T: Send + Sync + 'static> Reply<T> {
    /// With the end at which the reply arrives.
    pub fn channel() -> (Self, oneshot::Receiver<Option<T>>) {
        let (sender, receiver) = oneshot::channel();
        (Self::new(|value| _ = sender.send(value)), receiver)
    }
}

impl<T> Reply<T> {
    /// `deliver` gets `None` for a refusal.
    pub fn new(deliver: impl FnOnce(Option<T>) + Send + Sync + 'static) -> Self {
        Self(Box::new(deliver))
    }

    pub fn send(self, value: T) {
        self.0(Some(value));
    }

    pub fn refuse(self) {
        self.0(None);
    }
}

/// What one model call gave.
pub struct ModelAnswer {
    pub text: String,
    /// No tool call follows.
    pub is_final: bool,
    pub is_cut_short: bool,
    pub error: Option<ModelError>,
    pub usage: Usage,
}

/// What follows a failed model call, once the back end's own retries are used up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    /// The turn fails, and its request stays in the history, closed.
    Keep,
    /// The turn fails, and its request leaves the history.
    Discard,
    Retry,
    /// All before the request becomes a summary, and it is tried again.
    Compact,
}

/// What a tool call asks of the daemon.
#[derive(Debug)]
pub enum Request {
    /// One of Evie's own tools.
    Run {
        tool: String,
        input: Value,
    },
    /// May one of the agent's file tools use this path? The response is the real path, which a request to read, view or write
    /// the file must then name.
    OpenFile {
        tool: String,
        path: PathBuf,
        access: FileAccess,
    },
    ReadFile {
        path: PathBuf,
    },
    /// The file as the model should see it: a document as its text, from `page` on.
    ViewFile {
        /// The agent has asked for only some of its lines.
        is_partial: bool,
        path: PathBuf,
        page: usize,
    },
    WriteFile {
        path: PathBuf,
        content: String,
    },
    /// Before and after a tool that runs inside the agent, such as one of an MCP server.
    BeginForeign {
        id: String,
        tool: String,
        input: Value,
    },
    EndForeign {
        id: String,
    },
    /// Before the prompt of an agent that changes files by itself. The turn is then one call that may change anything.
    BeginUnseenWork,
    /// May that agent make a call of its own?
    Permit(OwnCall),
    /// May that agent be shown this outside content?
    ShowOutside {
        texts: Vec<String>,
    },
    /// The call could not be parsed, and still needs a response.
    Unreadable,
}

#[derive(Debug, PartialEq)]
pub enum OwnCall {
    Command(String),
    Read(Vec<PathBuf>),
    Write {
        paths: Vec<PathBuf>,
        change: String,
    },
    /// It brings in outside content.
    Fetch(String),
    Other {
        tool: String,
        input: Value,
    },
}

/// `change` is what the user is shown if they are asked.
#[derive(Debug)]
pub enum FileAccess {
    Read,
    Write {
        change: String,
    },
    /// The agent reads the file as text, and writes it back changed.
    Edit {
        change: String,
    },
}

#[derive(Debug, PartialEq)]
pub enum Response {
    Done,
    Text(String),
    /// The model reads the remark after the content.
    File {
        content: Vec<u8>,
        remark: Option<String>,
    },
}

/// A question from one of the user's own extensions.
pub struct Dialog {
    pub text: String,
    /// Empty where any text will do.
    pub choices: Vec<String>,
}
