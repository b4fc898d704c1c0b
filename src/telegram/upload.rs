//! Sends a file, as a photo where Telegram takes it as one.

use std::path::PathBuf;

use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::client::{Client, Failure};
use crate::{
    ids::{ChatId, Conversation},
    message::Attachment,
};

const MAX_PHOTO_BYTES: u64 = 10_000_000;
const PHOTO_ENDINGS: [&str; 4] = [".jpg", ".jpeg", ".png", ".webp"];

struct Upload<'a> {
    chat: ChatId,
    topic: Option<i32>,
    name: &'a str,
    path: PathBuf,
    caption: &'a str,
    is_photo: bool,
}

pub async fn send_file(client: &Client, to: &Conversation, file: &Attachment, caption: &str) -> Result<Value, Failure> {
    let path = client.app.config().state_dir.join(&file.copy);
    let is_photo = PHOTO_ENDINGS.iter().any(|ending| file.name.to_lowercase().ends_with(ending))
        && tokio::fs::metadata(&path).await.is_ok_and(|copy| copy.len() <= MAX_PHOTO_BYTES);
    let mut upload = Upload { chat: to.chat_id(), topic: to.topic(), name: &file.name, path, caption, is_photo };
    loop {
        match client.persist(upload.chat, || upload.send(client)).await {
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
        let content = tokio::fs::File::open(&self.path).await.map_err(gone)?;
        let length = content.metadata().await.map_err(gone)?.len();
        let mut form = Form::new().percent_encode_noop().text("chat_id", self.chat.to_string());
        if let Some(topic) = self.topic {
            form = form.text("message_thread_id", topic.to_string());
        }
        if !self.caption.is_empty() {
            form = form.text("caption", self.caption.to_owned());
        }
        let (method, field) = if self.is_photo { ("sendPhoto", "photo") } else { ("sendDocument", "document") };
        let file = Part::stream_with_length(content, length).file_name(self.name.to_owned());
        client.upload(method, form.part(field, file)).await
    }
}
