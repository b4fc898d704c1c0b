//! TODO

pub mod change;
pub mod client;
pub mod discovery;
pub mod download;
pub mod edit;
pub mod events;
pub mod expand;
pub mod rule;
pub mod saved;
pub mod settings;
pub mod standing;
#[cfg(test)]
mod tests;
pub mod tools;
pub mod zones;
