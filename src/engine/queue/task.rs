//! A task: one prompt for the agent, from one person, in one conversation.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::turn::{Lane, State, TurnKind};
use crate::{
    engine::{ids::TurnId, log::conversation::Conversation, people::person::Person, trust::Trust},
    sys::{redact, text, timing::Time},
};

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TurnId,
    pub conversation: Conversation,
    pub person: Person,
    pub origin: Origin,
    pub prompt: String,
    /// The part of the prompt that the person has typed or spoken, and not only passed on.
    pub words: String,
    /// Of the prompt, and of all that the model has read for it since.
    pub trust: Trust,
    /// The first of the unanswered tasks that this one repeats.
    pub repeats: Option<TurnId>,
    pub lane: Lane,
    pub state: State,
    pub tries: u32,
    /// An earlier try got as far as running a tool.
    pub tools_began: bool,
    /// The answer or, while it runs, what the agent has said so far.
    pub result: Option<String>,
    pub created: Time,
    /// How often it has been put off for lack of a model.
    pub postponed: usize,
}

/// A task before it is queued.
#[derive(Clone, Debug)]
pub struct NewTask {
    pub conversation: Conversation,
    pub person: Person,
    pub origin: Origin,
    pub prompt: String,
    pub words: String,
    pub trust: Trust,
    pub repeats: Option<TurnId>,
}

impl NewTask {
    /// A plain text that `person` wrote.
    pub fn message(conversation: &Conversation, person: &Person, text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            conversation: conversation.clone(),
            person: person.clone(),
            origin: Origin::Message { images: Vec::new(), is_skill: false, is_in_inbox: false },
            words: text.clone(),
            prompt: text,
            trust: person.rights().trust,
            repeats: None,
        }
    }
}

/// Where a task comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Message {
        /// Paths in the agent's workspace.
        images: Vec<PathBuf>,
        /// The prompt starts with the name of a skill or a prompt template.
        is_skill: bool,
        /// It repeats a message that failed, which put its text in the inbox note.
        is_in_inbox: bool,
    },
    /// A feature has queued it, and its answer goes to the chat.
    Job(Box<Job>),
    /// One model call without tools. The answer goes back to the feature that has asked.
    Call {
        name: String,
        /// What caused it, in plain words.
        cause: String,
        /// How many events led to it.
        hops: u32,
        model: Option<String>,
        picture: Option<PathBuf>,
        system_prompt: Option<String>,
        agent: Option<String>,
    },
    /// Another agent handed it over, and gets the answer.
    Delegate {
        agent: String,
        /// The task at the top, whose receipt lists the changes.
        root: TurnId,
        /// The agents above this one, from the top.
        callers: Vec<String>,
        is_attended: bool,
        grants: JobRights,
        hops: u32,
        /// For a sub-agent.
        #[serde(skip_serializing_if = "Option::is_none")]
        copy: Option<Subagent>,
    },
    /// Another agent handed it over, and has gone on. The answer goes to the chat.
    Background { agent: String, callers: Vec<String>, asked_in: TurnId },
}

/// A task that a feature has queued, and that no person waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// One word for its sort, which the API shows as its origin.
    pub kind: String,
    pub name: String,
    /// What caused it, in plain words.
    pub cause: String,
    /// The same for each run of a job that recurs. What the user allows for good then holds for that job alone.
    pub key: Option<String>,
    /// The agent can change its prompt, so a grant holds only for this one.
    pub prompt_may_change: bool,
    /// The message that asked for it.
    pub asked_in: Option<TurnId>,
    pub overrides: Overrides,
    pub rights: JobRights,
    /// How many events led to the one that has set it off, if one has.
    pub hops: Option<u32>,
    /// Of the jobs that wait in a chat, the one with the highest goes first.
    pub priority: i32,
    pub picture: Option<PathBuf>,
    /// Stands above the answer, such as that it is late.
    pub heading: Option<String>,
    /// A note that also gets the answer.
    pub save_to: Option<PathBuf>,
    /// Somebody has pressed a button for this very run.
    pub by_hand: bool,
    /// What the report of a failure quotes, where the prompt holds more than what was asked.
    pub quote: Option<String>,
}

impl Job {
    /// As much of what was asked as the report of a failure shows.
    pub fn quote_of(asked: &str) -> String {
        text::clip(&redact::text(asked), 1000)
    }
}

/// A sub-agent is a copy of its caller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    /// Among those of one call, from 1.
    pub number: usize,
    pub of: Overrides,
}

/// What a job uses in place of its conversation's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    pub agent: Option<String>,
    pub model: Option<String>,
    /// A session of its own. It is thrown away afterwards, unless `lasting_session` names its file.
    pub fresh_session: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lasting_session: Option<String>,
    /// It works in a clone of its own, and its prompt goes to the skill `job`.
    #[serde(default)]
    pub in_clone: bool,
}

/// What the config lets a job do without asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRights {
    pub network: bool,
    pub may_schedule: bool,
}

/// What the model remembers while it works on a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionUse {
    /// The conversation's session, which then holds this task too.
    Shared,
    /// A copy of it, because a job holds the session itself.
    Copy,
    Fresh,
}

impl Origin {
    pub fn kind(&self) -> TurnKind {
        match self {
            Self::Message { .. } => TurnKind::Message,
            Self::Job(_) => TurnKind::Job,
            Self::Call { .. } => TurnKind::Call,
            Self::Delegate { .. } => TurnKind::Delegate,
            Self::Background { .. } => TurnKind::Background,
        }
    }

    pub fn job(&self) -> Option<&Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    /// What caused the task, in plain words.
    pub fn cause(&self) -> String {
        match self {
            Self::Message { .. } => "a message".into(),
            Self::Job(job) => job.cause.clone(),
            Self::Call { cause, .. } => cause.clone(),
            Self::Delegate { agent, .. } | Self::Background { agent, .. } => format!("delegation to {agent}"),
        }
    }

    /// The name of the job, the call or the agent.
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Message { .. } => None,
            Self::Job(job) => Some(&job.name),
            Self::Call { name, .. } => Some(name),
            Self::Delegate { agent, .. } | Self::Background { agent, .. } => Some(agent),
        }
    }

    pub fn overrides(&self) -> Overrides {
        let fresh = Overrides { fresh_session: true, ..Overrides::default() };
        match self {
            Self::Message { .. } => Overrides::default(),
            Self::Job(job) => job.overrides.clone(),
            Self::Call { model, agent, .. } => Overrides { model: model.clone(), agent: agent.clone(), ..fresh },
            Self::Delegate { copy: Some(Subagent { of, .. }), .. } => {
                Overrides { agent: of.agent.clone(), model: of.model.clone(), ..fresh }
            }
            Self::Delegate { agent, .. } | Self::Background { agent, .. } => {
                Overrides { agent: Some(agent.clone()), ..fresh }
            }
        }
    }

    /// The files that the model is shown, if they are pictures.
    pub fn pictures(&self) -> &[PathBuf] {
        match self {
            Self::Message { images, .. } => images,
            Self::Job(job) => job.picture.as_slice(),
            Self::Call { picture, .. } => picture.as_slice(),
            _ => &[],
        }
    }

    pub fn job_rights(&self) -> JobRights {
        match self {
            Self::Job(job) => job.rights,
            Self::Delegate { grants, .. } => *grants,
            Self::Message { .. } | Self::Call { .. } | Self::Background { .. } => JobRights::default(),
        }
    }

    pub fn hops(&self) -> u32 {
        match self {
            Self::Job(job) => job.hops.unwrap_or(0),
            Self::Call { hops, .. } | Self::Delegate { hops, .. } => *hops,
            Self::Message { .. } | Self::Background { .. } => 0,
        }
    }

    /// The agents that have handed the task down, from the top.
    pub fn callers(&self) -> &[String] {
        match self {
            Self::Delegate { callers, .. } | Self::Background { callers, .. } => callers,
            _ => &[],
        }
    }
}

impl Task {
    pub fn kind(&self) -> TurnKind {
        self.origin.kind()
    }

    pub fn is_message(&self) -> bool {
        self.kind() == TurnKind::Message
    }

    pub fn is_subagent(&self) -> bool {
        matches!(self.origin, Origin::Delegate { copy: Some(_), .. })
    }

    pub fn is_skill(&self) -> bool {
        matches!(self.origin, Origin::Message { is_skill: true, .. }) || self.clone_id().is_some()
    }

    /// Whether a person has typed `/name`.
    pub fn is_command(&self, name: &str) -> bool {
        let typed = self.prompt.split_whitespace().next().unwrap_or_default().trim_start_matches('/');
        self.is_message() && self.is_skill() && typed.trim_start_matches("skill:") == name
    }

    /// The number of the clone that it works in, if it has one of its own. A retry keeps it.
    pub fn clone_id(&self) -> Option<TurnId> {
        self.origin.overrides().in_clone.then(|| self.repeats.unwrap_or(self.id))
    }

    pub fn session_use(&self) -> SessionUse {
        // A group's session holds what the agent has read in the owner's notes.
        let is_shut_out = self.trust == Trust::Untrusted || self.person.is_member_in_group(&self.conversation);
        if is_shut_out || self.origin.overrides().fresh_session {
            SessionUse::Fresh
        } else if matches!(self.lane, Lane::BesideJob(_)) {
            SessionUse::Copy
        } else {
            SessionUse::Shared
        }
    }

    /// Whether it becomes part of the conversation's session.
    pub fn shares_session(&self) -> bool {
        self.session_use() == SessionUse::Shared
    }

    /// Whether the model reads the conversation's session for it, or a copy of that.
    pub fn reads_session(&self) -> bool {
        self.session_use() != SessionUse::Fresh
    }

    /// Whether a person is waiting for it.
    pub fn is_attended(&self) -> bool {
        matches!(self.origin, Origin::Message { .. } | Origin::Delegate { is_attended: true, .. })
    }

    /// Whether the daily budget holds it back.
    pub fn is_budgeted(&self) -> bool {
        !self.is_attended() || self.person.rights().is_budgeted
    }

    /// The turn whose receipt lists what this task changes.
    pub fn root(&self) -> TurnId {
        match self.origin {
            Origin::Delegate { root, .. } => root,
            _ => self.id,
        }
    }

    /// What caused it, in plain words.
    pub fn cause(&self) -> String {
        self.origin.cause()
    }
}
