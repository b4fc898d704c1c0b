//! Calls to the Bot API, and the silence that `retry_after` asks for.
//!
//! teloxide's `Bot` and payloads make each call, but the answer is read here: teloxide sleeps ten
//! seconds inside a call that gets a 5xx, and drops the status that tells a refusal from an outage.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use chrono::Utc;
use reqwest::{RequestBuilder, multipart::Form};
use serde::Serialize;
use serde_json::Value;
use teloxide::{Bot, payloads::GetFile, requests::Payload, types::FileId};

use crate::{
    app::App,
    ids::ChatId,
    redact,
    store::Fact,
    timing::{self, Backoff, Time},
    web,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_secs(10);
const FILE_TIMEOUT: Duration = Duration::from_secs(300);
pub const MAX_DOWNLOAD_BYTES: usize = 20 << 20;
/// Far above a poll of 100 long messages.
const MAX_ANSWER_BYTES: usize = 64 << 20;

pub struct Client {
    pub app: Arc<App>,
    bot: Bot,
    /// What the database has, so that no send waits for it twice.
    quiet_until: Mutex<HashMap<ChatId, Time>>,
}

#[derive(Debug)]
pub enum Failure {
    /// A 429.
    Wait(Duration),
    MovedTo(ChatId),
    /// Trying again will not help.
    Refused {
        code: u16,
        why: String,
    },
    /// A file that a bot may not download.
    TooLarge,
    BadToken,
    /// A 409.
    Conflict(String),
    /// The network, a 5xx, or an answer that makes no sense.
    Outage(String),
}

impl Failure {
    pub fn is_topic_gone(&self) -> bool {
        let signs = ["thread not found", "TOPIC_CLOSED", "TOPIC_DELETED"];
        matches!(self, Self::Refused { why, .. } if signs.iter().any(|sign| why.contains(sign)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Wait(_) => write!(f, "Telegram asks for a pause"),
            Self::MovedTo(chat) => write!(f, "the group is now {chat}"),
            Self::Refused { why, .. } => write!(f, "{why}"),
            Self::TooLarge => write!(f, "the file is too large"),
            Self::BadToken => write!(
                f,
                "Telegram rejected the bot token; copy it again from @BotFather into TELEGRAM_BOT_TOKEN, and \
                 restart (in Docker, with `docker compose up -d`)"
            ),
            Self::Conflict(why) => {
                write!(f, "a second poller, likely another Evie, or a webhook is using this bot token; stop it ({why})")
            }
            Self::Outage(why) => write!(f, "Telegram cannot be reached: {why}"),
        }
    }
}

impl std::error::Error for Failure {}

impl From<reqwest::Error> for Failure {
    /// Every URL holds the token.
    fn from(error: reqwest::Error) -> Self {
        Self::Outage(redact::text(&format!("{:#}", anyhow::Error::from(error.without_url()))))
    }
}

impl Client {
    pub async fn new(app: Arc<App>, token: &str, api_url: &str) -> Result<Self> {
        let bot = Bot::with_client(token, web::client().await?).set_api_url(api_url.parse()?);
        Ok(Self { app, bot, quiet_until: Mutex::default() })
    }

    fn url(&self, prefix: &str, path: &str) -> String {
        format!("{}/{prefix}{}/{path}", self.bot.api_url().as_str().trim_end_matches('/'), self.bot.token())
    }

    pub async fn call<P: Payload + Serialize>(&self, payload: &P) -> Result<Value, Failure> {
        self.call_within(CALL_TIMEOUT, payload).await
    }

    /// A connection that runs into the deadline is closed, so the next call gets a fresh one.
    pub async fn call_within<P: Payload + Serialize>(&self, deadline: Duration, payload: &P) -> Result<Value, Failure> {
        // Telegram's documents, and its proxies, start a method with a small letter.
        let method: String =
            P::NAME.chars().take(1).flat_map(char::to_lowercase).chain(P::NAME.chars().skip(1)).collect();
        answer(self.bot.client().post(self.url("bot", &method)).json(payload).timeout(deadline)).await
    }

    pub async fn upload(&self, method: &str, form: Form) -> Result<Value, Failure> {
        answer(self.bot.client().post(self.url("bot", method)).multipart(form).timeout(FILE_TIMEOUT)).await
    }

    pub async fn download(&self, file_id: &str) -> Result<Vec<u8>, Failure> {
        let file = self.call(&GetFile::new(FileId(file_id.into()))).await?;
        let url = self.url("file/bot", file["file_path"].as_str().unwrap_or_default());
        let response = self.bot.client().get(url).timeout(FILE_TIMEOUT).send().await?;
        if !response.status().is_success() {
            return Err(failure(response.status().as_u16(), &Value::Null));
        }
        web::body(response, MAX_DOWNLOAD_BYTES).await?.ok_or(Failure::TooLarge)
    }

    fn known(&self) -> MutexGuard<'_, HashMap<ChatId, Time>> {
        self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits out the chat's `retry_after`, if it has one.
    pub async fn quiet_over(&self, chat: ChatId) {
        if !self.known().contains_key(&chat) {
            let stored = self.app.store.insist(move |db| db.fact(Fact::QuietUntil(chat))).await;
            self.known().entry(chat).or_insert(stored.unwrap_or_default());
        }
        let pending = || self.known().get(&chat).copied().filter(|until| *until > Utc::now());
        while let Some(until) = pending() {
            timing::sleep_until(Some(until)).await;
        }
    }

    /// Makes `call` once the chat may be called again. A call during a `retry_after` lengthens the ban.
    pub async fn in_chat(
        &self,
        chat: ChatId,
        call: impl Future<Output = Result<Value, Failure>>,
    ) -> Result<Value, Failure> {
        self.quiet_over(chat).await;
        let result = call.await;
        if let Err(Failure::Wait(wait)) = result {
            let until = Utc::now() + wait;
            self.known().insert(chat, until);
            tracing::warn!("Telegram asks for {} s of quiet in chat {chat}", wait.as_secs());
            let _ = self.app.store.run(move |db| db.set_fact(Fact::QuietUntil(chat), &until)).await;
        }
        result
    }

    /// Tries until Telegram takes the call or refuses it. If an answer is lost, this sends a duplicate.
    pub async fn persist<Call>(&self, chat: ChatId, call: impl Fn() -> Call) -> Result<Value, Failure>
    where
        Call: Future<Output = Result<Value, Failure>>,
    {
        let mut backoff = Backoff::up_to(MAX_PAUSE);
        let mut is_reported = false;
        loop {
            match self.in_chat(chat, call()).await {
                Err(Failure::Wait(_)) => {}
                // The poll loop reports this one.
                Err(Failure::BadToken) => backoff.pause().await,
                Err(failure @ (Failure::Outage(_) | Failure::Conflict(_))) => {
                    if !std::mem::replace(&mut is_reported, true) {
                        tracing::warn!("a message to chat {chat} waits: {failure}");
                    }
                    backoff.pause().await;
                }
                result => return result,
            }
        }
    }
}

async fn answer(request: RequestBuilder) -> Result<Value, Failure> {
    let response = request.send().await?;
    let status = response.status().as_u16();
    let bytes = web::body(response, MAX_ANSWER_BYTES).await?.unwrap_or_default();
    let mut body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    match body.get_mut("result").map(Value::take) {
        Some(result) if body["ok"] == true => Ok(result),
        // Only Telegram itself can refuse for good: a proxy's error page is an outage.
        _ if body["ok"] != false => Err(Failure::Outage(format!("the answer (HTTP {status}) is not Telegram's"))),
        _ => Err(failure(body["error_code"].as_u64().map_or(status, |code| code as u16), &body)),
    }
}

fn failure(code: u16, body: &Value) -> Failure {
    let why = body["description"].as_str().map_or(format!("HTTP {code}"), redact::text);
    let parameter = |name: &str| body["parameters"][name].as_i64();
    match (code, parameter("migrate_to_chat_id")) {
        (_, Some(chat)) => Failure::MovedTo(ChatId(chat)),
        (429, _) => {
            Failure::Wait(Duration::from_secs(parameter("retry_after").unwrap_or(5).clamp(1, 7 * 86_400) as u64))
        }
        (401 | 404, _) if !body.is_null() => Failure::BadToken,
        (409, _) => Failure::Conflict(why),
        (400, _) if why.contains("file is too big") => Failure::TooLarge,
        (400 | 403 | 404 | 413, _) => Failure::Refused { code, why },
        _ => Failure::Outage(why),
    }
}
