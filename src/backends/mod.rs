//! The programs that run the model, and what they need: `pi`, `acp` for any other agent, and MCP servers.

pub mod acp;
pub mod errors;
pub mod mcp;
pub mod model_server;
pub mod pi;
