//! TODO

pub mod acp;
pub mod child;
pub mod errors;
pub mod json;
pub mod mcp;
pub mod model_server;
pub mod pi;
