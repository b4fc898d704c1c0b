//! Speech to text, through an OpenAI-compatible server.

mod settings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use self::settings::Transcription;
use crate::{
    engine::{config::feature_settings::SettingsType, feature::Feature},
    sys::{http, proxy::Proxy, text},
};

pub use self::settings::SpeechSettings;

pub const FEATURE: Feature =
    Feature { settings: Some(SettingsType::of::<settings::SpeechSettings>()), ..Feature::EMPTY };

const TIMEOUT: Duration = Duration::from_secs(180);
const MAX_TRANSCRIPT_BYTES: usize = 1_000_000;

pub struct Recording {
    /// Servers tell the format by its ending.
    pub name: String,
    pub mime: &'static str,
    pub bytes: Vec<u8>,
}

/// Empty if the server heard no words.
pub async fn transcribe(server: &Transcription, proxy: &Proxy, recording: Recording) -> Result<String> {
    let file = Part::bytes(recording.bytes).file_name(recording.name).mime_str(recording.mime)?;
    let mut form = Form::new().percent_encode_noop().text("model", server.model.clone()).part("file", file);
    if let Some(language) = &server.language {
        form = form.text(
            if server.model.starts_with("gpt-transcribe") { "languages[]" } else { "language" },
            language.clone(),
        );
    }
    let url = format!("{}/audio/transcriptions", server.base_url.as_str().trim_end_matches('/'));
    let mut request = http::client(proxy).await?.post(url).multipart(form).timeout(TIMEOUT);
    if let Some(key) = &server.api_key {
        request = request.bearer_auth(key);
    }
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("the transcription server cannot be reached")?;
    let status = response.status();
    let body = http::body(response, MAX_TRANSCRIPT_BYTES).await?.context("the transcript is over the limit of 1 MB")?;
    if !status.is_success() {
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        let words = [&error["error"]["message"], &error["error"], &error["detail"]].into_iter().find_map(Value::as_str);
        let words = text::one_line(&words.map_or_else(|| text::decode(&body), Into::into), 300);
        bail!("the transcription server answered {status}: {words}");
    }
    let answer: Value = serde_json::from_slice(&body).context("the transcription server's answer is not JSON")?;
    Ok(answer["text"].as_str().context("the transcription server's answer has no text")?.trim().into())
}
