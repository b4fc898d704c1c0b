//! A reaction to one of Evie's messages. It starts no turn: the agent hears of it with its next one.

use anyhow::Result;
use serde_json::Value;

use super::address::external_id;
use crate::{
    engine::{
        config::Config,
        log::{Body, conversation::Chat},
        people::{self, person::Person},
        store::Db,
    },
    sys::text,
};

const MAX_QUOTE_CHARS: usize = 200;

pub fn receive(db: &Db, config: &Config, reaction: &Value) -> Result<()> {
    let is_user = match people::person_of(db, config, &Chat::on_telegram(&reaction["user"]["id"]))? {
        Person::Owner | Person::User(_) => true,
        Person::Member(_) => reaction["user"]["id"] == reaction["chat"]["id"],
        Person::Guest => false,
    };
    if !is_user {
        return Ok(());
    }
    let Some(id) = external_id(reaction) else { return Ok(()) };
    let Some(sent) = db.sent_as(&Chat::on_telegram(&reaction["chat"]["id"]), &id)? else { return Ok(()) };
    let Body::New(message) = &sent.body else { return Ok(()) };

    let emoji = |key: &str| -> String {
        reaction[key]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["emoji"].as_str().unwrap_or("(a custom emoji)"))
            .collect()
    };
    let what = match emoji("new_reaction") {
        none if none.is_empty() => format!("took back their {} on", emoji("old_reaction")),
        emoji => format!("reacted with {emoji} to"),
    };
    let news = format!("The user {what} your message: {}", text::one_line(&message.text(), MAX_QUOTE_CHARS));
    db.add_context(&sent.conversation, &news, message.trust())
}
