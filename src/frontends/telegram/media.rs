//! A message's file: fetched, then saved in the notes or transcribed.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use backon::Retryable;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    api::{Failure, MAX_DOWNLOAD_BYTES},
    client::Client,
};
use crate::{
    engine::{config::agent::Agent, failure, files::handle::NotesHandle, journal::act::Act},
    features::{
        notes::save_attachment,
        speech::{self, Recording, SpeechSettings},
    },
    sys::{retry, text},
};

/// The conversation's later messages wait behind a download, so an outage is not sat out for good.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(300);

struct Kind {
    /// The field of the message.
    field: &'static str,
    noun: &'static str,
    default_name: &'static str,
    /// The media type of what is spoken in place of typing.
    speech: Option<&'static str>,
}

/// An animation is also a document.
const KINDS: [Kind; 6] = [
    Kind { field: "photo", noun: "photo", default_name: "photo.jpg", speech: None },
    Kind { field: "document", noun: "document", default_name: "document", speech: None },
    Kind { field: "video", noun: "video", default_name: "video.mp4", speech: None },
    Kind { field: "audio", noun: "audio", default_name: "audio", speech: None },
    Kind { field: "voice", noun: "voice note", default_name: "voice.ogg", speech: Some("audio/ogg") },
    Kind { field: "video_note", noun: "video note", default_name: "video-note.mp4", speech: Some("video/mp4") },
];

/// Whose notes a file is saved in.
pub struct Saver {
    pub notes: NotesHandle,
    pub agent: Agent,
    pub act: Act,
}

/// What came of a message's file.
#[derive(Default)]
pub struct Media {
    pub for_agent: Option<String>,
    pub for_user: Option<String>,
    /// In the agent's workspace.
    pub saved: Option<PathBuf>,
    pub is_image: bool,
    /// What is spoken in it.
    pub transcript: Option<String>,
    /// The agent has something to work on, even without a caption.
    pub is_content: bool,
}

fn file_of(message: &Value) -> Option<(&'static Kind, &Value)> {
    let (kind, file) = KINDS.iter().find_map(|kind| Some((kind, message.get(kind.field)?)))?;
    // The sizes of a photo go from the smallest up.
    Some((kind, file.as_array().map_or(Some(file), |sizes| sizes.last())?))
}

/// For a message that is only replied to. What is spoken in it must not pass for a new request.
pub async fn take_quoted(client: &Client, saver: &Saver, message: &Value, known: Option<PathBuf>) -> Media {
    let media = take(client, saver, message, known).await;
    let is_transcript = media.is_content && media.saved.is_none();
    let for_agent = media.for_agent.map(|text| format!("[From the message that is replied to:]\n{text}\n[End of it.]"));
    let for_user = if is_transcript { None } else { media.for_user };
    Media { for_agent, for_user, ..media }
}

pub fn has_file(message: &Value) -> bool {
    file_of(message).is_some()
}

/// `known` is where this message's file was saved before.
pub async fn take(client: &Client, saver: &Saver, message: &Value, known: Option<PathBuf>) -> Media {
    let Some((kind, file)) = file_of(message) else { return Media::default() };
    let noun = kind.noun;
    let saved = |path: PathBuf| Media {
        for_agent: Some(format!("[The {noun} is saved as {}]", path.display())),
        is_image: noun == "photo" || file["mime_type"].as_str().is_some_and(|mime| mime.starts_with("image/")),
        saved: Some(path),
        is_content: true,
        ..Media::default()
    };
    if let Some(path) = known
        && tokio::fs::try_exists(saver.agent.workspace.join(&path)).await.unwrap_or(false)
    {
        return saved(path);
    }
    let name = text::file_name(file["file_name"].as_str().unwrap_or(kind.default_name));
    let lost = |why: String| Media {
        for_agent: Some(format!("[The user also sent {name}, which could not be fetched.]")),
        for_user: Some(format!("I could not take {name}. {why}")),
        ..Media::default()
    };
    let viewer = saver.notes.viewer();
    let explain = |error: anyhow::Error| {
        let reference = format!("message {}", message["message_id"]);
        tracing::error!("{reference}: {error:#}");
        failure::explain(viewer.expose_errors, &error, &reference)
    };
    let bytes = match download(client, file).await {
        Ok(bytes) => bytes,
        Err(Failure::TooLarge) => {
            return lost(
                "A bot can download 20 MB at most. Send a smaller file, or put it in the notes yourself.".into(),
            );
        }
        Err(failure @ Failure::NotMounted(_)) => return lost(failure.to_string()),
        Err(failure) => return lost(format!("Send it again. {}", explain(failure.into()))),
    };
    let untranscribed = match (kind.speech, &viewer.settings::<SpeechSettings>().transcription) {
        (Some(mime), Some(server)) => {
            let recording = Recording { name: name.clone(), mime, bytes: bytes.clone() };
            let error = match speech::transcribe(server, &viewer.config.proxy, recording).await {
                Ok(words) if words.is_empty() => anyhow!("the transcription server heard no words"),
                Ok(words) => {
                    let for_agent = Some(format!("[Transcribed from a {noun}:]\n{words}"));
                    return Media {
                        for_agent,
                        for_user: Some(format!("🎤 {words}")),
                        transcript: Some(words),
                        is_content: true,
                        ..Media::default()
                    };
                }
                Err(error) => error,
            };
            Some(format!("I could not transcribe it. {}", explain(error)))
        }
        (Some(_), None) => {
            Some("I cannot listen to it: add a [transcription] section to the config, or type it.".into())
        }
        (None, _) => None,
    };
    let (agent, act) = (saver.agent.clone(), saver.act.clone());
    let wanted = name.clone();
    match saver.notes.run(move |notes| save_attachment(notes, &act, &agent, &wanted, &bytes)).await {
        Ok(path) => Media {
            is_content: untranscribed.is_none(),
            for_user: untranscribed.map(|why| format!("Your {noun} is saved as {}. {why}", path.display())),
            ..saved(path)
        },
        Err(error) => lost(explain(error)),
    }
}

async fn download(client: &Client, file: &Value) -> Result<Vec<u8>, Failure> {
    if file["file_size"].as_u64().is_some_and(|size| size > MAX_DOWNLOAD_BYTES as u64) {
        return Err(Failure::TooLarge);
    }
    let deadline = Instant::now() + DOWNLOAD_PATIENCE;
    let pause = |failure: &Failure, usual: Option<Duration>| {
        let pause = match failure {
            Failure::Wait(wait) => Some(*wait),
            Failure::Outage(_) => usual,
            _ => None,
        };
        pause.filter(|pause| Instant::now() + *pause < deadline)
    };
    let report = |failure: &Failure, _| tracing::warn!("a download failed, and is tried again: {failure}");
    let attempt = || client.api.download(file["file_id"].as_str().unwrap_or_default());
    attempt.retry(retry::backoff(Duration::from_secs(10))).adjust(pause).notify(report).await
}
