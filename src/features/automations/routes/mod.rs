//! TODO

pub mod acting;
pub mod actions;
pub mod acts;
pub mod changes;
pub mod condition;
pub mod mistakes;
pub mod outcome;
pub mod pacing;
pub mod route;
pub mod router;
pub mod runner;
pub mod schema;
pub mod store;
