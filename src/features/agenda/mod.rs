//! TODO

pub mod days;
pub mod ringing;
pub mod tools;
