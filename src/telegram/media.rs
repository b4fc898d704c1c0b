//! Photos, documents and voice notes: fetched, then saved in the notes or transcribed.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::multipart::{Form, Part};
use serde_json::Value;
use tokio::time::Instant;

use super::client::{Client, Failure, MAX_DOWNLOAD_BYTES};
use crate::{
    config::{Agent, Transcription},
    failure, text,
    timing::Backoff,
    web,
};

/// The conversation's later messages wait behind a download, so an outage is not sat out for good.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(300);
const TRANSCRIBE_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_TRANSCRIPT_BYTES: usize = 1_000_000;

/// What came of a message's file.
#[derive(Default)]
pub struct Media {
    pub for_agent: Option<String>,
    pub for_user: Option<String>,
    pub image: Option<PathBuf>,
    /// The agent has something to work on, even without a caption.
    pub is_content: bool,
}

pub async fn take(client: &Client, agent: &Agent, message: &Value) -> Media {
    // The sizes of a photo go from the smallest up.
    let photo = message["photo"].as_array().and_then(|sizes| sizes.last()).map(|largest| ("photo", largest));
    let Some((kind, file)) =
        photo.or(["document", "voice", "audio"].into_iter().find_map(|kind| Some((kind, message.get(kind)?))))
    else {
        return Media::default();
    };
    let default_name = match kind {
        "photo" => "photo.jpg",
        "voice" => "voice.ogg",
        other => other,
    };
    let name = text::file_name(file["file_name"].as_str().unwrap_or(default_name));
    let lost = |why: String| Media {
        for_agent: Some(format!("[The user also sent {name}, which could not be fetched.]")),
        for_user: Some(format!("I could not take {name}. {why}")),
        ..Media::default()
    };
    let explain = |error: anyhow::Error| {
        let reference = format!("message {}", message["message_id"]);
        tracing::error!("{reference}: {error:#}");
        failure::explain(client.app.config().expose_errors, &error, &reference)
    };
    let bytes = match download(client, file).await {
        Ok(bytes) => bytes,
        Err(Failure::TooLarge) => {
            return lost(
                "Telegram lets a bot download 20 MB at most. Send a smaller file, or put it in the notes yourself."
                    .into(),
            );
        }
        Err(failure) => return lost(format!("Send it again. {}", explain(failure.into()))),
    };
    let config = client.app.config();
    let untranscribed = match config.transcription.as_ref().filter(|_| kind == "voice") {
        Some(endpoint) => match transcribe(endpoint, &name, bytes.clone()).await {
            Ok(words) => {
                let for_agent = Some(format!("[Transcribed from a voice note:]\n{words}"));
                let for_user = Some(format!("🎤 {words}"));
                return Media { for_agent, for_user, image: None, is_content: true };
            }
            Err(error) => Some(format!("I could not transcribe it. {}", explain(error))),
        },
        None => (kind == "voice")
            .then(|| "I cannot listen to it: add a [transcription] section to the config, or type it.".into()),
    };
    let agent = agent.clone();
    let wanted = name.clone();
    match client.app.notes(move |notes| notes.save_attachment(&agent, &wanted, &bytes)).await {
        Ok(path) => Media {
            for_agent: Some(format!("[The {kind} is saved as {}]", path.display())),
            is_content: untranscribed.is_none(),
            for_user: untranscribed.map(|why| format!("Your voice note is saved as {}. {why}", path.display())),
            image: (kind == "photo" || file["mime_type"].as_str().is_some_and(|mime| mime.starts_with("image/")))
                .then_some(path),
        },
        Err(error) => lost(explain(error)),
    }
}

async fn download(client: &Client, file: &Value) -> Result<Vec<u8>, Failure> {
    if file["file_size"].as_u64().is_some_and(|size| size > MAX_DOWNLOAD_BYTES as u64) {
        return Err(Failure::TooLarge);
    }
    let deadline = Instant::now() + DOWNLOAD_PATIENCE;
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    loop {
        match client.download(file["file_id"].as_str().unwrap_or_default()).await {
            Err(Failure::Wait(wait)) if Instant::now() + wait < deadline => tokio::time::sleep(wait).await,
            Err(failure @ Failure::Outage(_)) if Instant::now() < deadline => {
                tracing::warn!("a download failed, and is tried again: {failure}");
                backoff.pause().await;
            }
            result => return result,
        }
    }
}

async fn transcribe(endpoint: &Transcription, name: &str, audio: Vec<u8>) -> Result<String> {
    let mut form = Form::new()
        .text("model", endpoint.model.clone())
        .part("file", Part::bytes(audio).file_name(name.to_owned()).mime_str("audio/ogg")?);
    if let Some(language) = &endpoint.language {
        form = form.text("language", language.clone());
    }
    let url = format!("{}/audio/transcriptions", endpoint.base_url.as_str().trim_end_matches('/'));
    let mut request = web::client().await?.post(url);
    if let Some(key) = &endpoint.api_key {
        request = request.bearer_auth(key);
    }
    let response = request
        .multipart(form)
        .timeout(TRANSCRIBE_TIMEOUT)
        .send()
        .await
        .and_then(|response| response.error_for_status());
    let response = response.map_err(reqwest::Error::without_url).context("the transcription server failed")?;
    let body = web::body(response, MAX_TRANSCRIPT_BYTES).await?.context("the transcript is over the limit of 1 MB")?;
    let answer: Value = serde_json::from_slice(&body).context("the transcription server's answer is not JSON")?;
    let words = answer["text"].as_str().context("the transcription server's answer has no text")?.trim();
    ensure!(!words.is_empty(), "the transcription server heard no words");
    Ok(words.into())
}
