//! Sends a file, as a photo where Telegram takes it as one.

use std::path::PathBuf;

use reqwest::multipart::{Form, Part};
use serde_json::Value;
use teloxide::types::{ChatId, ThreadId};

use super::{address::Address, api::Failure, client::Client};

const MAX_PHOTO_BYTES: u64 = 10_000_000;
const PHOTO_ENDINGS: [&str; 4] = [".jpg", ".jpeg", ".png", ".webp"];

pub enum Content {
    File(PathBuf),
    Text(String),
}

struct Upload<'a> {
    chat: ChatId,
    topic: Option<ThreadId>,
    name: &'a str,
    content: Content,
    caption: &'a str,
    is_photo: bool,
}

pub async fn send_file(
    client: &Client,
    to: Address,
    name: &str,
    content: Content,
    caption: &str,
) -> Result<Value, Failure> {
    let is_photo = match &content {
        Content::File(path) if PHOTO_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending)) => {
            tokio::fs::metadata(path).await.is_ok_and(|copy| copy.len() <= MAX_PHOTO_BYTES)
        }
        _ => false,
    };
    let mut upload = Upload { chat: to.chat, topic: to.topic, name, content, caption, is_photo };
    loop {
        match client.call_retrying(upload.chat, || upload.send(client)).await {
            Err(failure) if failure.is_topic_gone() && upload.topic.take().is_some() => {}
            // Telegram is picky about a photo's shape, and not about a document's.
            Err(Failure::Refused { code: 400, .. }) if upload.is_photo => upload.is_photo = false,
            result => return result,
        }
    }
}

impl Upload<'_> {
    async fn send(&self, client: &Client) -> Result<Value, Failure> {
        let gone = |error| Failure::Refused { code: 400, why: format!("the copy of {} is gone: {error}", self.name) };
        let file = match &self.content {
            Content::Text(text) => Part::bytes(text.clone().into_bytes()),
            Content::File(path) => {
                let content = tokio::fs::File::open(path).await.map_err(gone)?;
                let length = content.metadata().await.map_err(gone)?.len();
                Part::stream_with_length(content, length)
            }
        };
        let mut form = Form::new().percent_encode_noop().text("chat_id", self.chat.to_string());
        if let Some(topic) = self.topic {
            form = form.text("message_thread_id", topic.to_string());
        }
        if !self.caption.is_empty() {
            form = form.text("caption", self.caption.to_owned());
        }
        let (method, field) = if self.is_photo { ("sendPhoto", "photo") } else { ("sendDocument", "document") };
        client.api.upload(method, form.part(field, file.file_name(self.name.to_owned()))).await
    }
}
