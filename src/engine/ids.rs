//! Ids and names.

use serde::{Deserialize, Serialize};

/// Defines the type of a table's ids.
macro_rules! row_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, assign: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.0.to_sql(assign)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef) -> rusqlite::types::FromSqlResult<Self> {
                value.as_i64().map($name)
            }
        }
    };
}
pub(crate) use row_id;

row_id!(
    /// The number that people quote. Tasks, queued commands and undos take theirs from one counter.
    TurnId
);
row_id!(EventId);
row_id!(GrantId);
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
