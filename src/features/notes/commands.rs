//! `/note`, `/find` and `/today`. None needs the model.

use std::time::Duration;

use anyhow::Result;

use super::{query::Query, search::Limits};
use crate::{
    engine::{
        commands::{Commit, table::Call},
        config::agent::Agent,
        files::handle::Notes,
        log::message::Message,
        people,
        store::Db,
    },
    features::{calendar::events, reminders::visible::visible_schedules},
    sys::{random, timing},
};

const LIMITS: Limits = Limits { hits: 8, listed: 30, patience: Some(Duration::from_secs(5)) };

async fn agent(call: Call<'_>) -> Result<Agent> {
    let (viewer, to) = (call.commands.viewer.clone(), call.input.conversation.clone());
    call.commands.store.run(move |db: &Db| people::agent_for(db, &viewer, &to, &db.settings(&to)?).cloned()).await
}

pub async fn note(call: Call<'_>) -> Result<Commit> {
    let Call { commands, input, arguments } = call;
    if arguments.is_empty() {
        return Ok(input.say("Write the note after the command: /note buy milk"));
    }
    let (agent, text) = (agent(call).await?, arguments.to_owned());
    let act = input.act(&format!("/note {text}"));
    // A kill may come before the input counts as handled.
    let key = format!("note/{}/{}", input.conversation, input.key.clone().unwrap_or(random::hex(8)?));
    Ok(match commands.notes.run(move |notes| notes.capture(&act, key, &agent, &text)).await {
        Ok(true) => input.say(format!("Noted in {}.", commands.viewer.clone().notes.inbox.display())),
        Ok(false) => {
            input.say("I cannot write the inbox note just now. I have kept this, and add it as soon as I can.")
        }
        Err(error) => commands.report(input, "The note is not saved", &error),
    })
}

pub async fn find(call: Call<'_>) -> Result<Commit> {
    let query = match Query::parse(call.arguments) {
        Ok(query) => query,
        Err(error) => return Ok(call.input.say(error.to_string())),
    };
    let results = call.commands.notes.search(&agent(call).await?, &query, LIMITS).await?;
    let heading =
        if call.arguments.is_empty() { "To search, add words: /find boiler service\nThe latest files:\n" } else { "" };
    Ok(call.input.reply(Message::plain(format!("{heading}{}", results.brief(&query))).with_trust(results.trust)))
}

pub async fn today(call: Call<'_>) -> Result<Commit> {
    let (agent, conversation) = (agent(call).await?, call.input.conversation.clone());
    let make = move |notes: Notes| {
        let mut schedules = notes.store.run_blocking(|db| visible_schedules(db, &notes.viewer))?;
        schedules.retain(|entry| conversation.is_terminal() || entry.target.as_ref() == Some(&conversation));
        let today = timing::day(notes.store.now(), notes.viewer.zone);
        notes.agenda(&agent, &schedules, today, today, notes.store.now())
    };
    let mut agenda = call.commands.notes.run(make).await?;
    agenda.add_events(events::events(&call.commands.viewer, agenda.first, agenda.last).await);
    Ok(call.input.reply(Message::plain(agenda.text()).with_trust(agenda.trust)))
}
