//! Rings the checkboxes whenever the notes have been looked at.

use anyhow::Result;

use super::ringing;
use crate::{
    engine::{files::handle::Notes, hooks::Hooks},
    sys::timing::Time,
};

pub struct AgendaHooks;

impl Hooks for AgendaHooks {
    fn after_indexing(&self, notes: Notes) -> Result<Option<Time>> {
        ringing::ring(notes, notes.store.now())
    }
}
