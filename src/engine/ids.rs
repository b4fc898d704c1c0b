//! Ids and names.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! row_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

row_id!(
    /// The number that people quote. Tasks, queued commands and undos take theirs from one counter.
    TurnId
);
row_id!(ScheduleId);
row_id!(EventId);
row_id!(GrantId);
row_id!(LoginId);
row_id!(AdditionId);
row_id!(
    /// An entry in a conversation's log.
    MessageId
);

impl AdditionId {
    /// The name of all that is kept for the addition holds this, so that all can go with it.
    pub fn prefix(self) -> String {
        format!("set-up.{self}.")
    }
}

/// A channel's own id for a message. Only that channel knows what it means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalId(pub String);

/// Whether `text` can stand as it is in a URL path, a topic and a file name.
pub fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.chars().count()) && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}
