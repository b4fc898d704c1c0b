//! The few things about an update that decide where it goes. Updates stay raw JSON, because
//! teloxide's types drop what is newer than they are.

use anyhow::Result;
use serde_json::Value;
use teloxide::types::{ChatId, MessageId, ThreadId};

use super::{address::Address, media};
use crate::{
    engine::{
        commands::{self, table},
        config::Config,
        log::conversation::Chat,
        people::{self, person::Person},
        store::Db,
    },
    features,
};

/// Telegram's clients cut a long paste into pieces of about 4096 units, some at a line before that.
const NEAR_LIMIT_UNITS: usize = 3800;

/// This bot.
#[derive(Clone)]
pub struct Me {
    pub id: i64,
    pub username: String,
}

#[derive(Clone, Copy)]
pub struct Update<'a>(pub &'a Value);

impl<'a> Update<'a> {
    pub fn press(self) -> Option<&'a Value> {
        self.0.get("callback_query")
    }

    pub fn is_edit(self) -> bool {
        self.0.get("edited_message").is_some()
    }

    /// The message, the edited message, or the one whose button was pressed. Else null.
    pub fn message(self) -> &'a Value {
        self.0.get("message").or(self.0.get("edited_message")).unwrap_or(&self.0["callback_query"]["message"])
    }

    pub fn sender(self) -> Option<i64> {
        self.press().unwrap_or(self.message())["from"]["id"].as_i64()
    }

    /// A guest, unless the sender is an allowed user or a member.
    pub fn person(self, db: &Db, config: &Config) -> Result<Person> {
        // A user's id is also that of their private chat.
        self.sender().map_or(Ok(Person::Guest), |id| people::person_of(db, config, &Chat::on_telegram(id)))
    }

    /// It was sent in the name of a group or a channel. Its `from` is then one id that all such senders share.
    pub fn is_anonymous(self) -> bool {
        self.press().is_none() && self.message().get("sender_chat").is_some()
    }

    /// A reply also has a thread id, but only `is_topic_message` makes it a topic.
    pub fn address(self) -> Option<Address> {
        let message = self.message();
        let topic = if message["is_topic_message"] == true { message["message_thread_id"].as_i64() } else { None };
        let topic = topic.and_then(|id| id.try_into().ok()).map(|id| ThreadId(MessageId(id)));
        Some(Address { chat: ChatId(message["chat"]["id"].as_i64()?), topic })
    }

    /// The old and the new id, if this says that a group has become a supergroup.
    pub fn migration(self) -> Option<(ChatId, ChatId)> {
        let id = |value: &Value| value.as_i64().map(ChatId);
        let message = self.message();
        let here = id(&self.message()["chat"]["id"]);
        here.zip(id(&message["migrate_to_chat_id"])).or(id(&message["migrate_from_chat_id"]).zip(here))
    }

    pub fn is_forward(self) -> bool {
        self.message().get("forward_origin").is_some()
    }

    pub fn is_album(self) -> bool {
        self.message().get("media_group_id").is_some()
    }

    pub fn has_file(self) -> bool {
        media::has_file(self.message())
    }

    pub fn text(self) -> Option<&'a str> {
        self.message()["text"].as_str()
    }

    pub fn is_long(self) -> bool {
        self.text().is_some_and(|text| text.encode_utf16().count() >= NEAR_LIMIT_UNITS)
    }

    /// Whether more of the same thought is likely on its way.
    pub fn expects_more(self) -> bool {
        self.press().is_none() && !self.is_edit() && (self.is_album() || self.is_forward() || self.is_long())
    }

    /// Whether it is one of the commands in Evie's menu.
    pub fn is_own_command(self) -> bool {
        let name = self.command().and_then(|(command, _)| Some(commands::parse(&command)?.name));
        name.is_some_and(|name| table::is_known(features::ALL, &name))
    }

    /// The command that the sender typed, without `@bot`, and the bot that it names.
    pub fn command(self) -> Option<(String, Option<&'a str>)> {
        let is_own = !self.is_forward() && self.message().get("via_bot").is_none() && self.press().is_none();
        if !is_own {
            return None;
        }
        let text = self.text()?;
        let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (name, bot) = first.split_once('@').map_or((first, None), |(name, bot)| (name, Some(bot)));
        commands::parse(name).map(|_| (format!("{name} {rest}").trim_end().to_owned(), bot))
    }

    /// In a group: whether it mentions this bot, replies to it, or is one of its commands.
    pub fn addresses(self, me: &Me) -> bool {
        let message = self.message();
        let replies = self.replied_to().is_some_and(|to| to["from"]["id"] == me.id);
        if let Some((_, bot)) = self.command() {
            return bot.map_or(self.is_own_command() || replies, |bot| bot.eq_ignore_ascii_case(&me.username));
        }
        let text = message["text"].as_str().or(message["caption"].as_str()).unwrap_or_default();
        let name = |rest: &str| rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect::<String>();
        let mentioned = text.split('@').skip(1).any(|rest| name(rest).eq_ignore_ascii_case(&me.username));
        let mut entities =
            ["entities", "caption_entities"].into_iter().filter_map(|key| message[key].as_array()).flatten();
        mentioned || entities.any(|entity| entity["user"]["id"] == me.id) || replies
    }

    /// In a topic, every message also "replies" to the topic's creation.
    pub fn replied_to(self) -> Option<&'a Value> {
        self.message().get("reply_to_message").filter(|to| to.get("forum_topic_created").is_none())
    }
}
