//! Set-ups: the one serde description of each schedule, source, route, agent, skill and MCP server.
//!
//! The config file, the agent's proposals, the database and the JSON Schema all use these. Each has a `check`,
//! which makes the type that the rest of Evie works with. What a set-up may say depends on its [`Author`].
//! The doc comments on their fields are what editors show.

pub mod acting;
pub mod add_on;
pub mod agent;
mod author;
mod check;
pub mod route;
pub mod schedule;
pub mod source;
pub mod stored;
mod values;
pub mod words;

pub use author::{Author, Proposal};
pub use check::{Check, Finding};
pub use values::{ScriptPath, TextOr, Verbatim, WrittenPrompt, http_url};
