//! A task: one prompt for one conversation, with its origin and trust.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    failure::Advice,
    ids::{Conversation, ScheduleId, TaskId},
    redact,
    timing::Time,
};

/// How often work is begun that Evie never lives to finish.
pub const MAX_TRIES: u32 = 3;

pub fn given_up() -> Advice {
    Advice(format!("I gave up after {MAX_TRIES} tries: I was shut down each time that I worked on it."))
}

#[derive(Clone, Debug, Serialize)]
pub struct Task {
    pub id: TaskId,
    pub conversation: Conversation,
    pub origin: Origin,
    /// The schedule, route or agent that it comes from; empty for a person's message.
    pub source: String,
    pub prompt: String,
    #[serde(skip)]
    pub options: Options,
    pub state: State,
    pub tries: u32,
    /// An earlier try got as far as running a tool.
    pub tools_began: bool,
    pub result: Option<String>,
    pub error: Option<String>,
    pub usage: Usage,
    pub created: Time,
}

/// A task before it is queued.
#[derive(Clone, Debug)]
pub struct NewTask {
    pub conversation: Conversation,
    pub origin: Origin,
    pub source: String,
    pub prompt: String,
    pub options: Options,
}

impl NewTask {
    pub fn from_user(conversation: &Conversation, prompt: impl Into<String>) -> Self {
        let conversation = conversation.clone();
        let prompt = prompt.into();
        Self { conversation, origin: Origin::User, source: String::new(), prompt, options: Options::default() }
    }

    pub fn control(conversation: &Conversation, typed: impl Into<String>, control: Control) -> Self {
        Self {
            options: Options { control: Some(control), ..Options::default() },
            ..Self::from_user(conversation, typed)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    User,
    Schedule,
    Event,
    /// A route's `call`: the answer goes to the route.
    Call,
    /// The answer goes to the agent that asked.
    Delegate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Set for a command that must wait its turn in the conversation.
    pub control: Option<Control>,
    /// Paths in the agent's workspace.
    pub images: Vec<PathBuf>,
    /// A pi session of its own, thrown away afterwards.
    pub fresh: bool,
    /// Read-only tools. Implies `fresh`.
    pub untrusted: bool,
    /// The prompt, or a tool result since, holds text that the user did not write.
    pub outside: bool,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub schedule: Option<ScheduleId>,
    /// Somebody pressed Run.
    pub by_hand: bool,
    /// Stands above the answer, as "late" does.
    pub heading: Option<String>,
    /// It repeats a message that failed, and that the inbox note has already.
    pub is_retry: bool,
    pub network: bool,
    pub may_schedule: bool,
    /// The note that also gets the answer, relative to the notes.
    pub save_to: Option<PathBuf>,
    /// How many events led here.
    pub hops: u32,
    pub caller: Option<Caller>,
}

/// The turn that delegated a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// The task at the top, whose receipt lists the changes.
    pub root: TaskId,
    /// The agents above this one, from the top; `None` is the default agent.
    pub agents: Vec<Option<String>>,
    pub attended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Welcome,
    New,
    Compact,
    /// Each of these lists the choices when its argument is empty.
    Model(String),
    Thinking(String),
    Agent(String),
    Skills,
    /// On, off, or the other way.
    Plan(Option<bool>),
    /// The prompt starts with the name of a skill or prompt template.
    Invoke,
    /// Only a record: it is stored as done, and owns the changes that the undo made.
    Undo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub tokens: i64,
    /// US dollars, as pi prices them.
    pub cost: f64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost += other.cost;
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} tokens, ${:.4}", self.tokens, self.cost)
    }
}

impl Task {
    /// For showing. The result and the error are stored without secrets; the prompt cannot be.
    pub fn redacted(self) -> Self {
        Self { prompt: redact::text(&self.prompt), ..self }
    }

    pub fn is_fresh(&self) -> bool {
        self.options.fresh || self.options.untrusted
    }

    /// Whether it is something that the user asks of the agent, and not a command.
    pub fn is_asked(&self) -> bool {
        self.origin == Origin::User && matches!(self.options.control, None | Some(Control::Invoke))
    }

    /// Whether its answer goes to the chat.
    pub fn speaks(&self) -> bool {
        !matches!(self.origin, Origin::Call | Origin::Delegate)
    }

    /// Whether a person is waiting for it.
    pub fn is_attended(&self) -> bool {
        self.options.caller.as_ref().map_or(self.origin == Origin::User, |caller| caller.attended)
    }

    /// The task whose receipt lists what this one changes.
    pub fn root(&self) -> TaskId {
        self.options.caller.as_ref().map_or(self.id, |caller| caller.root)
    }

    /// What caused it, in plain words.
    pub fn cause(&self) -> String {
        match self.origin {
            Origin::User => "a message".into(),
            Origin::Schedule => format!("schedule {}", self.source),
            Origin::Event | Origin::Call => format!("route {}", self.source),
            Origin::Delegate => format!("delegation to {}", self.source),
        }
    }
}

impl State {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
