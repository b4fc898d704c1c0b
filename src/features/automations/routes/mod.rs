//! TODO

pub mod action;
pub mod condition;
pub mod dry_run;
pub mod irreversible;
pub mod mistakes;
pub mod outcome;
pub mod pacing;
pub mod perform;
pub mod plan;
pub mod route;
pub mod router;
pub mod runner;
pub mod schema;
pub mod step;
pub mod store;
pub mod written;
