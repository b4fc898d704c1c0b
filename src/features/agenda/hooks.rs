//! Rings the checkboxes whenever the notes have been looked at, learns who has written them, and adds the day to a brief.

use anyhow::Result;
use async_trait::async_trait;

use super::{authors, commands, ringing};
use crate::{
    engine::{
        files::handle::{Notes, NotesHandle},
        hooks::{Hooks, PendingWrite},
        log::conversation::Conversation,
        people::person::Person,
        tools::tool::Output,
    },
    sys::timing::Time,
};

pub struct AgendaHooks;

#[async_trait]
impl Hooks for AgendaHooks {
    async fn briefing(&self, notes: &NotesHandle, conversation: &Conversation) -> Result<Option<Output>> {
        let agenda = commands::of_today(notes, notes.viewer().default_agent.clone(), conversation.clone()).await?;
        Ok(Some(Output { text: format!("On today:\n{}", agenda.text()), trust: agenda.trust }))
    }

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
