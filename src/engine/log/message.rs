//! What Evie says, before a channel has rendered it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{ids::TurnId, policy::grant::Grant, queue::command::SessionCommand, trust::Trust},
    sys::redact,
};

/// For the welcome and `/help`.
pub const EXAMPLES: &str = "Write to me as you would to a person. For example:\n\
    • Add oat milk to the shopping list\n\
    • What did I note about the boiler?\n\
    • Remind me at five to call the dentist\n\
    • Every weekday at seven, tell me what is due\n\
    • Remember that I am vegetarian\n\
    • Tell me when this page changes: https://…\n\
    You can also send a photo, a document or a forward, and say what to do with it. Each change to your notes and \
    reminders comes with an Undo button.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub blocks: Vec<Block>,
    /// Rows of buttons.
    pub buttons: Vec<Vec<Button>>,
    pub file: Option<Attachment>,
    /// The file that it is about, under its path in the web app, which shows that in place of a copy.
    pub path: Option<String>,
    /// `None` where that is not known, as for a report that may quote anything.
    pub trust: Option<Trust>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Markdown(String),
    /// Shown exactly as it is.
    Plain(String),
    Code {
        language: String,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    /// A copy, relative to the state directory, so that a later change to the note is not sent.
    pub copy: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    pub action: Action,
}

/// What a press does. It is stored with the message; a press only says which button it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Answers the question that this message asks.
    Answer(Answer),
    /// Picks a model, a thinking level or an agent.
    Choose(SessionCommand),
    /// Asks these tasks again.
    Retry(Vec<TurnId>),
    Diff(TurnId),
    Undo {
        turn: TurnId,
        /// The user has been told that the turn overlapped with other work.
        confirmed: bool,
        /// The one file to take back, as the receipt names it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        only: Option<String>,
    },
    /// Lists a turn's files, each with an Undo of its own. The page counts from 0.
    PickFile {
        turn: TurnId,
        page: usize,
    },
    ApproveMemory {
        agent: String,
        digest: String,
    },
    /// Lets these lines of a script's output into the system prompt.
    ApprovePrompt {
        agent: String,
        lines: Vec<String>,
    },
    /// Has the agent go on with a task that reached the limit on steps.
    Continue(TurnId),
    /// Any `ButtonAction` becomes this, with `into()`.
    #[serde(untagged)]
    OfFeature(serde_json::Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve,
    /// Approves, and allows the network until `/new`.
    AllowNetwork,
    /// Approves, and never asks for this again.
    Always(Box<Grant>),
    Deny,
    /// One of the choices that an extension offered.
    Choice(String),
    /// A line of text for an extension.
    Text(String),
    Cancel,
}

impl Answer {
    /// What then stands under the question, in place of its buttons.
    pub fn outcome(&self) -> String {
        match self {
            Self::Approve => "✅ Approved".into(),
            Self::AllowNetwork => "✅ Network allowed until /new".into(),
            Self::Always(_) => "✅ Allowed from now on. /grants takes that back.".into(),
            Self::Deny => "❌ Denied".into(),
            Self::Choice(choice) => format!("Answered: {choice}"),
            Self::Text(_) => "Answered".into(),
            Self::Cancel => "Cancelled".into(),
        }
    }
}

impl Action {
    pub fn undo(turn: TurnId) -> Self {
        Self::Undo { turn, confirmed: false, only: None }
    }
}

impl Button {
    pub fn new(label: impl Into<String>, action: impl Into<Action>) -> Self {
        Self { label: label.into(), action: action.into() }
    }
}

impl Block {
    pub fn text(&self) -> &str {
        let (Self::Markdown(text) | Self::Plain(text) | Self::Code { text, .. }) = self;
        text
    }
}

impl Message {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { blocks: vec![Block::Plain(text.into())], ..Self::default() }
    }

    pub fn markdown(text: impl Into<String>) -> Self {
        Self { blocks: vec![Block::Markdown(text.into())], ..Self::default() }
    }

    pub fn and_plain(mut self, text: impl Into<String>) -> Self {
        self.blocks.push(Block::Plain(text.into()));
        self
    }

    pub fn and_code(mut self, language: &str, text: impl Into<String>) -> Self {
        self.blocks.push(Block::Code { language: language.into(), text: text.into() });
        self
    }

    pub fn and_buttons(mut self, row: impl IntoIterator<Item = Button>) -> Self {
        self.buttons.push(row.into_iter().collect());
        self.buttons.retain(|row| !row.is_empty());
        self
    }

    pub fn with_trust(self, trust: Trust) -> Self {
        Self { trust: Some(trust), ..self }
    }

    pub fn trust(&self) -> Trust {
        self.trust.unwrap_or(Trust::Outside)
    }

    /// Buttons are numbered across rows, from 0.
    pub fn all_buttons(&self) -> impl Iterator<Item = &Button> {
        self.buttons.iter().flatten()
    }

    pub fn text(&self) -> String {
        self.blocks.iter().map(Block::text).collect::<Vec<_>>().join("\n\n")
    }

    pub fn redacted(mut self) -> Self {
        for Block::Markdown(text) | Block::Plain(text) | Block::Code { text, .. } in &mut self.blocks {
            *text = redact::text(text);
        }
        for button in self.buttons.iter_mut().flatten() {
            button.label = redact::text(&button.label);
        }
        if let Some(file) = &mut self.file {
            file.name = redact::text(&file.name);
        }
        self
    }
}
