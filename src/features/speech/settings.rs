//! `[transcription]`.

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{Config, check::Check, feature_settings::FeatureSettings, values::http_url},
        people::profile::Membership,
    },
    sys::redact,
};

#[derive(Clone, Default)]
pub struct SpeechSettings {
    pub transcription: Option<Transcription>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    transcription: Option<TranscriptionSection>,
}

impl FeatureSettings for SpeechSettings {
    type Written = Written;

    fn check(written: Written, check: &Check, _: &mut Config) -> Self {
        Self {
            transcription: written.transcription.and_then(|section| section.validate(&check.inner("transcription"))),
        }
    }

    fn for_member(&self, _: &Membership) -> Self {
        self.clone()
    }
}

/// Speech to text, for voice notes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TranscriptionSection {
    /// An OpenAI-compatible server.
    base_url: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
    language: Option<String>,
}

#[derive(Clone)]
pub struct Transcription {
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<String>,
    pub language: Option<String>,
}

impl TranscriptionSection {
    pub fn validate(self, check: &Check) -> Option<Transcription> {
        let advice = "name an OpenAI-compatible server, such as \"https://api.openai.com/v1\"";
        check.require("base_url", &self.base_url, advice);
        let api_key = self.api_key.inspect(|key| redact::register(key));
        let base_url = check.parse("base_url", &self.base_url, http_url)?;
        // OpenAI retires whisper-1 in February 2027. Local servers keep that name.
        let usual = if base_url.host_str() == Some("api.openai.com") { "gpt-transcribe" } else { "whisper-1" };
        Some(Transcription { base_url, model: self.model.unwrap_or(usual.into()), api_key, language: self.language })
    }
}
