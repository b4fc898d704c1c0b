//! TODO

pub mod manual;
pub mod status;
