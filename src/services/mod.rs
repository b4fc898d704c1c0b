//! Clients of other services. They know nothing of chats.

pub mod browser;
pub mod calendar;
pub mod fetch;
pub mod forge;
pub mod git;
pub mod mail;
pub mod mcp;
pub mod model_server;
pub mod mqtt;
pub mod search;
pub mod transcription;
