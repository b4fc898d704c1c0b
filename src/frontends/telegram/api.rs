//! Calls to the Bot API.
//!
//! teloxide's `Bot` and payloads make each call, but the answer is read here: teloxide sleeps ten
//! seconds inside a call that gets a 5xx, and drops the status that tells a refusal from an outage.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use reqwest::{RequestBuilder, multipart::Form};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use teloxide::{
    Bot,
    payloads::{GetFile, GetMe},
    requests::Payload,
    types::{ChatId, File, FileId, ResponseParameters, User},
};

use crate::{
    engine::config::telegram::Telegram,
    sys::{blocking, http, proxy::Proxy, redact, safe_fs},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_TIMEOUT: Duration = Duration::from_secs(300);
pub const MAX_DOWNLOAD_BYTES: usize = 20 << 20;
/// Far above a poll of 100 long messages.
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// For a 429.
const MIN_WAIT: Duration = Duration::from_secs(1);
const USUAL_WAIT: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Api {
    bot: Bot,
    is_self_hosted: bool,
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
    /// A self-hosted server keeps the file in this folder, where Evie cannot read it.
    NotMounted(PathBuf),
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
            Self::NotMounted(folder) => write!(
                f,
                "Your Bot API server keeps its files in {}, which I cannot read. Mount that folder for me, read-only \
                 and at the same path, and send the file again.",
                folder.display()
            ),
            Self::BadToken => write!(
                f,
                "Telegram rejected the bot token; copy it again from @BotFather, into Settings or TELEGRAM_BOT_TOKEN \
                 (in Docker, then run `docker compose up -d`)"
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

impl Api {
    pub async fn new(telegram: &Telegram, token: &str, proxy: &Proxy) -> Result<Self> {
        let bot = Bot::with_client(token, http::client(proxy).await?).set_api_url(telegram.api_url.parse()?);
        Ok(Self { bot, is_self_hosted: telegram.is_self_hosted() })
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

    /// Calls Telegram, and reads the answer as one of teloxide's types.
    pub async fn get<T: DeserializeOwned>(&self, payload: &(impl Payload + Serialize)) -> Result<T, Failure> {
        let answer = self.call(payload).await?;
        serde_json::from_value(answer).map_err(|error| Failure::Outage(format!("its answer makes no sense: {error}")))
    }

    /// teloxide's `Me` needs fields that an older self-hosted server does not send.
    pub async fn me(&self) -> Result<User, Failure> {
        self.get(&GetMe::new()).await
    }

    pub async fn upload(&self, method: &str, form: Form) -> Result<Value, Failure> {
        answer(self.bot.client().post(self.url("bot", method)).multipart(form).timeout(FILE_TIMEOUT)).await
    }

    pub async fn download(&self, file_id: &str) -> Result<Vec<u8>, Failure> {
        let File { path, .. } = self.get(&GetFile::new(FileId(file_id.into()))).await?;
        // In local mode a server serves no files, and names their place on its disk instead.
        if self.is_self_hosted && path.starts_with('/') {
            let path = PathBuf::from(path);
            let read = blocking::run(move || read_local(&path)).await;
            return read.map_err(|error| Failure::Outage(error.to_string()))?;
        }
        let response = self.bot.client().get(self.url("file/bot", &path)).timeout(FILE_TIMEOUT).send().await?;
        if !response.status().is_success() {
            return Err(failure(response.status().as_u16(), &Value::Null));
        }
        http::body(response, MAX_DOWNLOAD_BYTES).await?.ok_or(Failure::TooLarge)
    }
}

/// `path` is `FOLDER/TOKEN/KIND/FILE`. Only the folder may be named, since the rest holds the token.
fn read_local(path: &Path) -> Result<Vec<u8>, Failure> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_DOWNLOAD_BYTES as u64) {
        return Err(Failure::TooLarge);
    }
    let read = safe_fs::real_path(path).and_then(|real| safe_fs::read(&real, MAX_DOWNLOAD_BYTES as u64));
    read.map_err(|_| Failure::NotMounted(path.ancestors().nth(3).unwrap_or(Path::new("/")).into()))
}

async fn answer(request: RequestBuilder) -> Result<Value, Failure> {
    let response = request.send().await?;
    let status = response.status().as_u16();
    let bytes = http::body(response, MAX_ANSWER_BYTES).await?.unwrap_or_default();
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
    match (code, ResponseParameters::deserialize(&body["parameters"]).ok()) {
        (_, Some(ResponseParameters::MigrateToChatId(chat))) => Failure::MovedTo(chat),
        (429, Some(ResponseParameters::RetryAfter(wait))) => Failure::Wait(wait.duration().clamp(MIN_WAIT, MAX_WAIT)),
        (429, None) => Failure::Wait(USUAL_WAIT),
        (401 | 404, _) if !body.is_null() => Failure::BadToken,
        (409, _) => Failure::Conflict(why),
        (400, _) if why.contains("file is too big") => Failure::TooLarge,
        (400 | 403 | 404 | 413, _) => Failure::Refused { code, why },
        _ => Failure::Outage(why),
    }
}
