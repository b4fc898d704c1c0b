//! Whose words a text or an address is. The model may have been misled by anything that it has read, so this is what
//! each way out asks.

use serde::{Deserialize, Serialize};

use super::Trust;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    /// The person has typed or spoken it.
    Own,
    /// The model has found it, and changed nothing.
    Seen(SeenIn),
    /// The model has written it, so it may hold anything from the notes.
    Composed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SeenIn {
    /// What the person has passed on, such as a forward.
    Message,
    Page,
    Search,
    Note,
    /// A schedule's prompt.
    Job,
    Mail,
    /// Any other outside content, such as an invitation.
    Elsewhere,
}

impl Provenance {
    /// Whether such an address is opened unasked. A link in a mail tells its sender that it was opened, and may act.
    pub fn is_known_address(self) -> bool {
        !matches!(self, Self::Composed | Self::Seen(SeenIn::Mail | SeenIn::Elsewhere))
    }
}

impl SeenIn {
    /// Completes "a link from …".
    pub fn words(self) -> &'static str {
        match self {
            Self::Message => "a message that you have passed on",
            Self::Page => "a web page",
            Self::Search => "a search result",
            Self::Note => "a note",
            Self::Job => "the prompt of a job",
            Self::Mail => "a mail",
            Self::Elsewhere => "a text that somebody else has written",
        }
    }
}

/// Who has written what a turn puts in a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Writer {
    /// Also where Evie only passes it on or puts it back, as in a pull or an undo.
    Person,
    Model,
    /// A stranger, or the model after it has read one's text.
    Outside,
}

impl Writer {
    pub fn of_model(trust: Trust) -> Self {
        if trust == Trust::Own { Self::Model } else { Self::Outside }
    }
}
