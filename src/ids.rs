//! What things are called wherever they travel.

use std::{fmt, str::FromStr};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
pub use teloxide::types::ChatId;

macro_rules! row_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

row_id!(TaskId);
row_id!(ScheduleId);
row_id!(EventId);
row_id!(
    /// A row of the outbox, not Telegram's id for a message.
    MessageId
);

/// A chat, a topic in a chat, or a named terminal conversation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Conversation {
    Chat { chat: ChatId, topic: Option<i32> },
    Terminal(String),
}

impl Conversation {
    pub fn chat(id: i64) -> Self {
        Self::Chat { chat: ChatId(id), topic: None }
    }

    pub fn main_terminal() -> Self {
        Self::Terminal("main".into())
    }

    /// 0 outside Telegram.
    pub fn chat_id(&self) -> ChatId {
        match self {
            Self::Chat { chat, .. } => *chat,
            Self::Terminal(_) => ChatId(0),
        }
    }

    /// The chat that a topic is in.
    pub fn without_topic(&self) -> Self {
        match self {
            Self::Chat { chat, .. } => Self::Chat { chat: *chat, topic: None },
            Self::Terminal(_) => self.clone(),
        }
    }

    pub fn topic(&self) -> Option<i32> {
        match self {
            Self::Chat { topic, .. } => *topic,
            Self::Terminal(_) => None,
        }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    pub fn is_group(&self) -> bool {
        self.chat_id().0 < 0
    }
}

/// `4242`, `-100123:7` or `main`. A name starts with a letter, so the three never collide.
impl fmt::Display for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Chat { chat, topic: None } => write!(f, "{chat}"),
            Self::Chat { chat, topic: Some(topic) } => write!(f, "{chat}:{topic}"),
            Self::Terminal(name) => f.write_str(name),
        }
    }
}

impl FromStr for Conversation {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let help = || format!("{text:?} is not a conversation: use a name such as main, a chat id, or CHAT:TOPIC");
        if text.starts_with(char::is_alphabetic) {
            ensure!(is_name(text), help());
            return Ok(Self::Terminal(text.into()));
        }
        let (chat, topic) = text.split_once(':').map_or((text, None), |(chat, topic)| (chat, Some(topic)));
        let chat = chat.parse().ok().filter(|id| *id != 0).with_context(help)?;
        Ok(Self::Chat { chat: ChatId(chat), topic: topic.map(str::parse).transpose().ok().with_context(help)? })
    }
}

impl From<Conversation> for String {
    fn from(conversation: Conversation) -> Self {
        conversation.to_string()
    }
}

impl TryFrom<String> for Conversation {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

/// Whether `text` can stand as it is in a URL path, a topic and a file name.
pub fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.chars().count()) && text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

/// `bytes` random bytes from the kernel, in hex.
pub fn random_hex(bytes: usize) -> std::io::Result<String> {
    let mut buffer = vec![0; bytes];
    rustix::rand::getrandom(&mut buffer[..], rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(buffer))
}
