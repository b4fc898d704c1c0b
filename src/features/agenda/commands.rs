//! `/today`, which needs no model.

use anyhow::Result;

use super::days::make_agenda;
use crate::{
    engine::{
        commands::{Commit, table::Invocation},
        files::handle::Notes,
        log::message::Message,
    },
    features::{calendar, reminders::visible_schedules},
    sys::timing,
};

pub async fn today(call: Invocation<'_>) -> Result<Commit> {
    let (agent, conversation) = (call.agent().await?, call.input.conversation.clone());
    let make = move |notes: Notes| {
        let mut schedules = notes.store.run_blocking(|db| visible_schedules(db, notes.viewer))?;
        schedules.retain(|entry| conversation.is_terminal() || entry.target.as_ref() == Some(&conversation));
        let today = timing::day(notes.store.now(), notes.viewer.zone);
        make_agenda(notes, &agent, &schedules, today, today, notes.store.now())
    };
    let mut agenda = call.sender.notes.run(make).await?;
    agenda.add_events(calendar::events(&call.sender.viewer, agenda.first, agenda.last).await);
    Ok(call.input.reply(Message::plain(agenda.text()).with_trust(agenda.trust)))
}
