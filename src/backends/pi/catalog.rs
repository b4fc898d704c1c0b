//! pi's providers, their models and their logins, for the Settings pages.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::launch;
use crate::{
    engine::{failure::Advice, people::viewer::Viewer},
    sys::{
        blocking,
        process::json_lines::{JsonLines, parse_json},
        text,
    },
};

const PATIENCE: Duration = Duration::from_secs(60);

/// The providers for which a key alone is enough, each with the variable in which pi looks for it.
const KEY_VARIABLES: [(&str, &str); 8] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("google", "GEMINI_API_KEY"),
    ("openrouter", "OPENROUTER_API_KEY"),
    ("mistral", "MISTRAL_API_KEY"),
    ("deepseek", "DEEPSEEK_API_KEY"),
    ("groq", "GROQ_API_KEY"),
    ("xai", "XAI_API_KEY"),
];

#[derive(Default)]
pub struct Catalog {
    pub providers: Vec<Provider>,
    /// Those of the provider that was asked for.
    pub models: Vec<Model>,
}

#[derive(Clone, Deserialize)]
pub struct Provider {
    pub id: String,
    pub name: String,
    /// The name of the subscription with which one can log in to it.
    pub subscription: Option<String>,
    /// pi has a login for it, which it prefers to a key in a variable.
    pub is_logged_in: bool,
}

#[derive(Deserialize)]
pub struct Model {
    pub id: String,
    pub name: String,
    /// US dollars for a million tokens.
    pub input_cost: f64,
    pub output_cost: f64,
}

/// What a login wants to know.
#[derive(Clone, Deserialize)]
pub struct Question {
    pub text: String,
    /// Without any, the answer is text.
    pub choices: Vec<Choice>,
}

#[derive(Clone, Deserialize)]
pub struct Choice {
    pub id: String,
    pub label: String,
}

#[derive(Clone, Deserialize)]
pub struct Hint {
    pub text: String,
    pub link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Provider(Provider),
    Model(Model),
    Question(Question),
    Hint(Hint),
    /// With the error, if there was one.
    End(Option<String>),
}

impl Provider {
    pub fn key_variable(&self) -> Option<&'static str> {
        KEY_VARIABLES.iter().find(|(id, _)| *id == self.id).map(|(_, variable)| *variable)
    }
}

/// A pi that runs `extension/catalog.ts`. Dropping it ends pi.
pub struct Errand {
    process: JsonLines,
    /// For the answers to its questions, as JSON strings.
    pub answers: mpsc::UnboundedSender<Value>,
}

impl Errand {
    async fn start(viewer: &Viewer, action: &'static str, provider: &str) -> Result<Self> {
        if let Some(advice) = launch::missing(&viewer.config) {
            bail!(Advice(advice));
        }
        let viewer = viewer.clone();
        let mut command = blocking::run(move || launch::catalog(&viewer)).await??;
        command.env("EVIE_PI_ACTION", action).env("EVIE_PI_PROVIDER", provider);
        let (process, answers) = JsonLines::spawn("pi", &mut command, 1 << 20)?;
        Ok(Self { process, answers })
    }

    pub async fn log_in(viewer: &Viewer, provider: &str) -> Result<Self> {
        Self::start(viewer, "log-in", provider).await
    }

    /// `None` once it is done.
    pub async fn next(&mut self) -> Result<Option<Line>> {
        loop {
            match parse_json(&self.process.line().await?) {
                Some(Line::End(Some(error))) => bail!(Advice(text::one_line(&error, 400))),
                Some(Line::End(None)) => return Ok(None),
                Some(line) => return Ok(Some(line)),
                None => {}
            }
        }
    }

    async fn finish(mut self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        while let Some(line) = tokio::time::timeout(PATIENCE, self.next()).await.context("pi does not answer")?? {
            match line {
                Line::Provider(provider) => catalog.providers.push(provider),
                Line::Model(model) => catalog.models.push(model),
                _ => {}
            }
        }
        Ok(catalog)
    }
}

/// All providers, and the models of the one named.
pub async fn list(viewer: &Viewer, provider: &str) -> Result<Catalog> {
    Errand::start(viewer, "list", provider).await?.finish().await
}

pub async fn log_out(viewer: &Viewer, provider: &str) -> Result<()> {
    Errand::start(viewer, "log-out", provider).await?.finish().await.map(drop)
}
