//! What ends a turn before the model is done: the limit on steps, the budget, and a member's cap.

use std::fmt;

use anyhow::Result;

use crate::engine::{
    people::{budget, member::Cap, viewer::Viewer},
    queue::task::Task,
    store::Db,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Steps(u32),
    Budget,
    Cap(Cap),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Steps(steps) => {
                write!(f, "the work reached the limit of {steps} model calls in one turn (pi.max_steps)")
            }
            Self::Cap(cap) => {
                write!(f, "you have reached your limit of {cap}. Ask again tomorrow, or ask the owner to raise it")
            }
            Self::Budget => write!(f, "today's budget is spent; /usage shows where it went"),
        }
    }
}

impl std::error::Error for Limit {}

/// The limit that forbids another model call after `steps` of them, if one does.
pub fn reached(db: &Db, viewer: &Viewer, task: &Task, steps: u32) -> Result<Option<Limit>> {
    if let Some(cap) = budget::reached_cap(db, viewer)? {
        return Ok(Some(Limit::Cap(cap)));
    }
    if task.is_budgeted() && budget::is_spent(db, viewer)? {
        return Ok(Some(Limit::Budget));
    }
    Ok((steps >= viewer.config.pi.max_steps).then_some(Limit::Steps(viewer.config.pi.max_steps)))
}
