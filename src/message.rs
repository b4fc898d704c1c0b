//! What Evie says, before any surface has shaped it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    ids::{ScheduleId, TaskId},
    redact,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub blocks: Vec<Block>,
    /// Rows of buttons.
    pub buttons: Vec<Vec<Button>>,
    pub file: Option<Attachment>,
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
    Answer {
        value: String,
        outcome: String,
    },
    /// Does what typing this command does.
    Command(String),
    Undo {
        task: TaskId,
        confirmed: bool,
    },
    ApproveMemory {
        agent: String,
        digest: String,
    },
    Done,
    Snooze {
        minutes: u32,
    },
    Schedule(ScheduleId, ScheduleAction),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleAction {
    Run,
    Pause,
    Resume,
    Remove,
}

impl Button {
    pub fn new(label: impl Into<String>, action: Action) -> Self {
        Self { label: label.into(), action }
    }

    pub fn command(label: impl Into<String>, command: impl Into<String>) -> Self {
        Self::new(label, Action::Command(command.into()))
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
