//! Where people talk to Evie.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::ids::is_name;

/// The name of a conversation that was started in the web app begins with this.
pub const APP_PREFIX: &str = "web-";

/// A front end that carries messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Telegram,
    /// The command line, the HTTP API and the web app. Its readers fetch their messages, so nothing is sent.
    Terminal,
}

/// An address on a channel. Other code compares it and stores it; only the channel knows what it means.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Chat {
    pub channel: Channel,
    pub address: String,
}

/// A chat, or one topic of it. It has one history and one log of messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Conversation {
    pub chat: Chat,
    pub topic: Option<String>,
}

impl Chat {
    pub fn on_telegram(address: impl ToString) -> Self {
        Self { channel: Channel::Telegram, address: address.to_string() }
    }
}

impl From<Chat> for Conversation {
    fn from(chat: Chat) -> Self {
        Self { chat, topic: None }
    }
}

impl Conversation {
    pub fn main_terminal() -> Self {
        Chat { channel: Channel::Terminal, address: "main".into() }.into()
    }

    pub fn is_terminal(&self) -> bool {
        self.chat.channel == Channel::Terminal
    }

    pub fn was_started_in_app(&self) -> bool {
        self.topic.as_ref().unwrap_or(&self.chat.address).starts_with(APP_PREFIX)
    }

    /// The channel that carries its messages. A topic with a name in place of a number was started in the web app.
    /// It belongs to its chat's person, but nothing in it is sent to that chat.
    pub fn channel(&self) -> Channel {
        match &self.topic {
            Some(topic) if topic.starts_with(char::is_alphabetic) => Channel::Terminal,
            _ => self.chat.channel,
        }
    }

    /// Whether its readers fetch its messages, so that none is sent.
    pub fn is_fetched(&self) -> bool {
        self.channel() == Channel::Terminal
    }
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.address)
    }
}

impl fmt::Display for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.topic {
            Some(topic) => write!(f, "{}:{topic}", self.chat),
            None => self.chat.fmt(f),
        }
    }
}

/// As the API and the database write it: `main`, `4242`, `-100123:7` or `4242:web-1`. A terminal's name starts with a letter,
/// which tells the channels apart.
impl FromStr for Conversation {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let help = || format!("{text:?} is not a conversation: use a name such as main, a chat id, or CHAT:TOPIC");
        if text.starts_with(char::is_alphabetic) {
            ensure!(is_name(text), help());
            return Ok(Chat { channel: Channel::Terminal, address: text.into() }.into());
        }
        let (chat, topic) = match text.split_once(':') {
            Some((chat, topic)) if topic.starts_with(char::is_alphabetic) && is_name(topic) => {
                (chat, Some(topic.into()))
            }
            Some((chat, topic)) => (chat, Some(topic.parse::<i32>().ok().with_context(help)?.to_string())),
            None => (text, None),
        };
        let chat = chat.parse::<i64>().ok().filter(|id| *id != 0).with_context(help)?;
        Ok(Self { chat: Chat::on_telegram(chat), topic })
    }
}

impl From<Chat> for String {
    fn from(chat: Chat) -> Self {
        chat.address
    }
}

impl From<Conversation> for String {
    fn from(conversation: Conversation) -> Self {
        conversation.to_string()
    }
}

impl TryFrom<String> for Chat {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        Ok(text.parse::<Conversation>()?.chat)
    }
}

impl TryFrom<String> for Conversation {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
