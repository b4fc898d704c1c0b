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
row_id!(SetupId);
row_id!(
    /// An entry in a conversation's log.
    MessageId
);

impl SetupId {
    /// The names of its sessions, its routes and its sources' records hold this, so that all go with it.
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

/// Whether git takes `text` as the name of a branch. It is then also a harmless path, and no option.
pub fn is_branch(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let has_bad_sign = text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
    let has_bad_place = text.starts_with('-') || text.ends_with('.') || text.contains("..") || text.contains("@{");
    text.len() <= 250 && text != "HEAD" && text.split('/').all(is_part) && !has_bad_sign && !has_bad_place
}
