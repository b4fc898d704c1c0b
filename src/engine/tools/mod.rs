//! The agent's tools, and the dispatcher that every call goes through.

pub mod approval;
pub mod dispatcher;
pub mod files;
pub mod offer;
pub mod own_calls;
pub mod permit;
pub mod pull;
pub mod question;
pub mod sharing;
#[cfg(test)]
pub mod tests;
pub mod tool;
pub mod tool_type;
