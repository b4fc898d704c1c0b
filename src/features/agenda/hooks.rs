//! Rings the checkboxes whenever the notes have been looked at, and learns who has written them.

use anyhow::Result;

use super::{authors, ringing};
use crate::{
    engine::{
        files::handle::Notes,
        hooks::{Hooks, PendingWrite},
        people::person::Person,
    },
    sys::timing::Time,
};

pub struct AgendaHooks;

impl Hooks for AgendaHooks {
    fn shared_note_edited(&self, person: &Person, old: &str, new: &str) -> Option<PendingWrite> {
        let (added, person) = (authors::added_checkboxes(old, new), person.clone());
        Some(Box::new(move |db| {
            added.iter().try_for_each(|(text, alarm)| authors::set_checkbox_author(db, text, *alarm, &person))
        }))
    }

    fn after_indexing(&self, notes: Notes) -> Result<Option<Time>> {
        ringing::ring(notes, notes.store.now())
    }
}
