//! Routes: which events each takes, and its actions.
//!
//! `written` checks a `[[route]]` and makes a `Route` of it. `router` matches each stored event, and finishes at once what
//! needs only the database, through a `Plan`. Anything slower waits for the `runner`, which takes each action as a `Step`.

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
