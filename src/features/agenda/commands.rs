//! `/today`, which needs no model.

use anyhow::Result;

use super::days::{Agenda, make_agenda};
use crate::{
    engine::{
        commands::{Commit, table::Invocation},
        config::agent::Agent,
        files::handle::{Notes, NotesHandle},
        log::{conversation::Conversation, message::Message},
    },
    features::{calendar, reminders::visible_schedules},
    sys::timing,
};

pub async fn today(call: Invocation<'_>) -> Result<Commit> {
    let agenda = of_today(&call.sender.notes, call.agent().await?, call.input.conversation.clone()).await?;
    Ok(call.input.reply(Message::plain(agenda.text()).with_trust(agenda.trust)))
}

/// With the reminders of `conversation`.
pub async fn of_today(notes: &NotesHandle, agent: Agent, conversation: Conversation) -> Result<Agenda> {
    let make = move |notes: Notes| {
        let mut schedules = notes.store.run_blocking(|db| visible_schedules(db, notes.viewer))?;
        schedules.retain(|entry| conversation.is_terminal() || entry.target.as_ref() == Some(&conversation));
        let today = timing::day(notes.store.now(), notes.viewer.zone);
        make_agenda(notes, &agent, &schedules, today, today, notes.store.now())
    };
    let mut agenda = notes.run(make).await?;
    agenda.add_events(calendar::events(&notes.viewer(), agenda.first, agenda.last).await);
    Ok(agenda)
}
