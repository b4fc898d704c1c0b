//! TODO

pub mod acp;
pub mod errors;
pub mod mcp;
pub mod model_server;
pub mod pi;
