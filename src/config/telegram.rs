//! `[telegram]` and `[transcription]`, and the keys that name a chat.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use reqwest::Url;

use super::{env::read_text, reader::Section};
use crate::{
    ids::{ChatId, Conversation},
    redact,
};

const OFFICIAL_API: &str = "https://api.telegram.org";

#[derive(Clone)]
pub struct Telegram {
    /// `None` leaves Evie running and unhealthy: a container with no token must not crash in a loop.
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    pub allowed_users: Vec<i64>,
    pub allowed_groups: Vec<i64>,
    pub require_mention: bool,
    pub group_guests: bool,
    pub api_url: String,
    pub poll_timeout: Duration,
}

pub struct Transcription {
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<String>,
    pub language: Option<String>,
}

impl Telegram {
    pub(super) fn read(mut section: Section) -> Self {
        let mut token = section.secret("token");
        let token_file = section.path("token_file");
        match (&token, token_file.as_deref().map(|file| read_text(file).with_context(|| file.display().to_string()))) {
            (Some(_), Some(_)) => section.problem("token_file", "give either token or token_file, not both"),
            (None, Some(Err(error))) => section.problem("token_file", error),
            (None, Some(Ok(text))) => token = Some(text.trim().to_owned()).filter(|token| !token.is_empty()),
            (_, None) => {}
        }
        // The half after the colon is the secret, and a URL may spell the colon differently.
        token
            .iter()
            .flat_map(|token| [token, token.rsplit(':').next().unwrap_or(token)])
            .for_each(|part| section.keep_secret(part));
        Self {
            allowed_users: ids(&mut section, "allowed_users", 1, "a user's id is a positive number, not a name"),
            allowed_groups: ids(&mut section, "allowed_groups", -1, "a group's id is a negative number"),
            require_mention: section.flag("require_mention").unwrap_or(true),
            group_guests: section.flag("group_guests").unwrap_or(false),
            api_url: section.url("api_url").map_or(OFFICIAL_API.into(), String::from),
            poll_timeout: section.duration("poll_timeout").unwrap_or(Duration::from_secs(30)),
            token,
            token_file,
        }
    }
}

/// Also takes `"1, 2"`, which is how a list comes out of a variable.
fn ids(section: &mut Section, key: &'static str, sign: i64, help: &str) -> Vec<i64> {
    let one = |id: &str| {
        let parsed = id.parse().ok().filter(|id: &i64| id.signum() == sign);
        parsed.with_context(|| format!("{id:?} will not do: {help}. Write to the bot, and the log shows it"))
    };
    let several = |text: &str| text.split([',', ' ']).filter(|id| !id.is_empty()).map(one).collect::<Result<Vec<_>>>();
    section.list(key, several).unwrap_or_default().concat()
}

impl Transcription {
    pub(super) fn read(mut section: Section) -> Option<Self> {
        section.require("base_url", "name an OpenAI-compatible server, such as \"https://api.openai.com/v1\"");
        let model = section.string("model").unwrap_or("whisper-1".into());
        let api_key = section.string("api_key").inspect(|key| redact::register(key));
        let language = section.string("language");
        Some(Self { base_url: section.url("base_url")?, model, api_key, language })
    }
}

impl Section<'_> {
    /// `chat_id` and `topic`.
    pub fn target(&mut self) -> Option<Conversation> {
        if self.has("topic") {
            self.require("chat_id", "a topic belongs to a chat");
        }
        let topic = self.parsed("topic", |text| text.parse().ok().context("must be the topic's number"));
        let id = |text: &str| text.parse().ok().filter(|id| *id != 0).context("must be the chat's number");
        // Telegram refuses the id of the General topic, which is 1.
        Some(Conversation::Chat { chat: ChatId(self.parsed("chat_id", id)?), topic: topic.filter(|topic| *topic != 1) })
    }
}
