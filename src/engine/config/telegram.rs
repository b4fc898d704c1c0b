//! `[telegram]`.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    check::Check,
    env::read_text,
    security::{duration, parsed},
    values::http_url,
};
use crate::engine::log::conversation::Chat;

const OFFICIAL_API: &str = "https://api.telegram.org";

/// The bot. Without this section, Evie serves only the terminal and HTTP.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Telegram {
    // Without one Evie runs and is unhealthy: a container with no token must not crash in a loop.
    /// From @BotFather.
    pub token: Option<String>,
    /// A file that holds the token.
    pub token_file: Option<PathBuf>,
    /// User ids; the first is the owner. While it is empty, Evie pairs.
    #[serde(deserialize_with = "users")]
    #[schemars(with = "Vec<i64>")]
    pub allowed_users: Vec<Chat>,
    /// Group ids, which are negative.
    #[serde(deserialize_with = "groups")]
    #[schemars(with = "Vec<i64>")]
    pub allowed_groups: Vec<Chat>,
    /// In a group, answer only a mention, a reply or a command.
    pub require_mention: bool,
    /// Also answer the other members of those groups, read-only.
    pub group_guests: bool,
    /// Another Bot API server.
    #[serde(deserialize_with = "url")]
    pub api_url: String,
    /// The length of a long poll.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub poll_timeout: Duration,
}

impl Default for Telegram {
    fn default() -> Self {
        Self {
            token: None,
            token_file: None,
            allowed_users: Vec::new(),
            allowed_groups: Vec::new(),
            require_mention: true,
            group_guests: false,
            api_url: OFFICIAL_API.into(),
            poll_timeout: Duration::from_secs(30),
        }
    }
}

impl Telegram {
    pub fn validate(mut self, check: &Check) -> Self {
        self.token_file =
            self.token_file.and_then(|file| check.ok("token_file", check.author.path(&file.to_string_lossy())));
        match (&self.token, &self.token_file) {
            (Some(_), Some(_)) => check.problem("token_file", "give either token or token_file, not both"),
            (None, Some(file)) => {
                let text = check.ok("token_file", read_text(file).with_context(|| file.display().to_string()));
                self.token = text.map(|text| text.trim().to_owned()).filter(|token| !token.is_empty());
            }
            (_, None) => {}
        }
        if let Some(token) = &self.token {
            check.author.keep_secret(token);
            // The half after the colon is the secret, and a URL may spell the colon differently.
            check.author.keep_secret(token.rsplit(':').next().unwrap_or(token));
        }
        self
    }

    pub fn is_self_hosted(&self) -> bool {
        self.api_url.trim_end_matches('/') != OFFICIAL_API
    }
}

fn url<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    parsed(value, http_url).map(String::from)
}

fn users<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Chat>, D::Error> {
    chats(value, i64::is_positive, "a user's id is a positive number, not a name")
}

fn groups<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Chat>, D::Error> {
    chats(value, i64::is_negative, "a group's id is a negative number")
}

/// Also takes `"1, 2"`, which is how a list comes out of a variable.
fn chats<'de, D: Deserializer<'de>>(value: D, is_right: fn(i64) -> bool, help: &str) -> Result<Vec<Chat>, D::Error> {
    let chat = |text: &str| match text.parse() {
        Ok(id) if is_right(id) => Ok(Chat::on_telegram(id)),
        _ => Err(D::Error::custom(format!("{text:?} will not do: {help}. Write to the bot, and the log shows it"))),
    };
    let texts = Vec::<String>::deserialize(value)?;
    texts.iter().flat_map(|text| text.split([',', ' '])).filter(|id| !id.is_empty()).map(chat).collect()
}
