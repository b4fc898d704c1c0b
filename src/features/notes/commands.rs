//! `/note` and `/find`. Neither needs the model.

use std::time::Duration;

use anyhow::Result;

use super::{
    query::Query,
    search::{SearchLimits, search},
};
use crate::{
    engine::{
        commands::{Commit, table::Invocation},
        log::message::Message,
    },
    sys::random,
};

const LIMITS: SearchLimits = SearchLimits { hits: 8, listed: 30, patience: Some(Duration::from_secs(5)) };

pub async fn note(call: Invocation<'_>) -> Result<Commit> {
    let Invocation { sender, input, arguments } = call;
    if arguments.is_empty() {
        return Ok(input.say("Write the note after the command: /note buy milk"));
    }
    let (agent, text) = (call.agent().await?, arguments.to_owned());
    let act = input.act(&format!("/note {text}"));
    // A kill may come before the input counts as handled.
    let key = format!("note/{}/{}", input.conversation, input.key.clone().unwrap_or(random::hex(8)?));
    Ok(match sender.notes.run(move |notes| notes.capture(&act, key, &agent, &text)).await {
        Ok(true) => input.say(format!("Noted in {}.", sender.viewer.notes.inbox.display())),
        Ok(false) => {
            input.say("I cannot write the inbox note just now. I have kept this, and add it as soon as I can.")
        }
        Err(error) => sender.report(input, "The note is not saved", &error),
    })
}

pub async fn find(call: Invocation<'_>) -> Result<Commit> {
    let query = match Query::parse(call.arguments) {
        Ok(query) => query,
        Err(error) => return Ok(call.input.say(error.to_string())),
    };
    let results = search(&call.sender.notes, &call.agent().await?, &query, LIMITS).await?;
    let heading =
        if call.arguments.is_empty() { "To search, add words: /find boiler service\nThe latest files:\n" } else { "" };
    Ok(call.input.reply(Message::plain(format!("{heading}{}", results.brief(&query))).with_trust(results.trust)))
}
