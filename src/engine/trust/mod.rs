//! How far a text is trusted. It is stored with the text, and two together count as the lower: `a.min(b)`.

pub mod provenance;
pub mod said;
pub mod store;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// An event's or a guest's. Its task may only read the notes.
    Untrusted,
    /// Somebody else wrote part of it, or the model had read such text. It marks its conversation.
    Outside,
    /// A person's own, or the config's.
    #[default]
    Own,
}

impl Trust {
    /// The trust that this text has for another task that reads it. That task is marked, but keeps its tools.
    pub fn quoted(self) -> Self {
        self.max(Self::Outside)
    }
}
