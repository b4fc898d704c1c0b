//! TODO

pub mod clone;
pub mod forge;
pub mod jobs;
pub mod settings;
pub mod tools;
