//! `[pi]`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    agent::{Agent, EventRights, EventsSetup, check_delegates},
    check::Check,
    env::Env,
    prompt::PromptSource,
    values::{WrittenPrompt, http_url},
};
use crate::sys::redact;

const MINUTE: Duration = Duration::from_secs(60);
/// In tokens. The prompt, the tools, a summary and an answer need about this much.
pub const MIN_CONTEXT_WINDOW: u32 = 8000;

/// How turns are run.
#[derive(Clone)]
pub struct SessionManagerConfig {
    pub command: PathBuf,
    pub endpoint: Option<Endpoint>,
    pub idle_timeout: Duration,
    pub turn_timeout: Duration,
    pub max_processes: usize,
    pub fallback_models: Vec<String>,
    /// Model calls in one turn.
    pub max_steps: u32,
    pub max_context_tokens: u32,
}

/// An OpenAI-compatible server.
#[derive(Clone)]
pub struct Endpoint {
    pub base_url: Url,
    pub api_key: Option<String>,
    /// Without this or the next, the server is asked.
    pub context_window: Option<u32>,
    pub images: Option<bool>,
}

/// `[pi]`: the default agent, and how pi is run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PiSection {
    /// A name on PATH, or a path.
    command: Option<String>,
    /// provider/model-id or, with base_url, that server's plain id.
    model: Option<String>,
    /// An OpenAI-compatible server.
    base_url: Option<String>,
    /// That server's key.
    api_key: Option<String>,
    /// Its models' context in tokens. The default is what the server tells.
    #[schemars(with = "Option<u32>")]
    context_window: Option<String>,
    /// Whether its models take images. The default is what the server tells.
    images: Option<bool>,
    /// Models that take over in an outage, in order.
    fallback_models: Option<Vec<String>>,
    /// The most model calls in one turn.
    max_steps: Option<u32>,
    /// The conversation is compacted at this size.
    #[schemars(with = "Option<u32>")]
    max_context_tokens: Option<String>,
    system_prompt: Option<WrittenPrompt>,
    /// The only tools that the agent gets. * is a wildcard.
    tools: Option<Vec<String>>,
    /// The agents that it may hand tasks to.
    delegates: Option<Vec<String>>,
    /// Its part in events.
    events: Option<EventsSetup>,
    /// pi is stopped after this. The conversation is kept.
    idle_timeout: Option<String>,
    /// A longer turn fails.
    turn_timeout: Option<String>,
    /// With more conversations at work, the others wait.
    max_processes: Option<u32>,
}

impl PiSection {
    pub fn default_agent(&self, check: &Check, base: Agent) -> Agent {
        let delegates = self.delegates.clone().unwrap_or_default();
        check_delegates(check, &delegates);
        let events = EventRights::check(&check.inner("events"), &self.events);
        Agent { events, model: self.model.clone(), tools: self.tools.clone(), delegates, ..base }
    }

    pub fn system_prompt(&self, check: &Check) -> PromptSource {
        check.prompt("system_prompt", &self.system_prompt).unwrap_or_else(default_system_prompt)
    }

    pub fn validate(self, check: &Check, env: &Env) -> SessionManagerConfig {
        let command = |text: &str| if text.contains('/') { check.author.path(text) } else { Ok(text.into()) };
        let max_context_tokens = check.parse("max_context_tokens", &self.max_context_tokens, tokens).unwrap_or(100_000);
        if max_context_tokens < MIN_CONTEXT_WINDOW / 2 {
            check.warn("max_context_tokens", "leaves little beside the prompt and the tools; use 4000 or more");
        }
        SessionManagerConfig {
            command: check.parse("command", &self.command, command).unwrap_or("pi".into()),
            endpoint: self.endpoint(check, env),
            idle_timeout: check.duration("idle_timeout", &self.idle_timeout).unwrap_or(15 * MINUTE),
            turn_timeout: check.duration("turn_timeout", &self.turn_timeout).unwrap_or(30 * MINUTE),
            max_processes: self.max_processes.unwrap_or(4) as usize,
            fallback_models: self.fallback_models.unwrap_or_default(),
            max_steps: self.max_steps.unwrap_or(50),
            max_context_tokens,
        }
    }

    fn endpoint(&self, check: &Check, env: &Env) -> Option<Endpoint> {
        if let Some(key) = &self.api_key {
            redact::register(key);
            let advice = "api_key is for that server. A provider's key, such as OPENAI_API_KEY, goes in .env";
            check.require("base_url", &self.base_url, advice);
        }
        let variable = |name| env.get(name).map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty());
        let context_window = self.context_window.clone().or(variable("EVIE_CONTEXT_WINDOW"));
        let context_window = check.parse("context_window", &context_window, tokens);
        let base_url = check.parse("base_url", &self.base_url, http_url)?;
        let flag = |text: &str| match text {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(anyhow!("{text:?} is not one of true, false; it comes from EVIE_IMAGES")),
        };
        let images = self.images.or_else(|| check.parse("images", &variable("EVIE_IMAGES"), flag));
        if let Some(small) = context_window.filter(|window| *window < MIN_CONTEXT_WINDOW) {
            check.warn("context_window", window_too_small(small.into()));
        }
        if self.model.is_none() {
            check.problem(
                "model",
                "is missing; with base_url, name the model as that server lists it, such as \"qwen3:8b\"",
            );
        }
        Some(Endpoint { base_url, api_key: self.api_key.clone(), context_window, images })
    }
}

pub fn window_too_small(window: i64) -> String {
    format!(
        "A context of {window} tokens cannot hold my instructions, my tools and an answer; I need \
         {MIN_CONTEXT_WINDOW} or more. Raise it on the model's server (for Ollama, with OLLAMA_CONTEXT_LENGTH), and \
         in EVIE_CONTEXT_WINDOW or pi.context_window if you have set that."
    )
}

/// `16384`, or `16k` as model cards have it. That counts as 16,000, which is never too much.
pub fn tokens(text: &str) -> Result<u32> {
    let (digits, factor) = text.strip_suffix(['k', 'K']).map_or((text, 1), |digits| (digits, 1000));
    let number = digits.parse::<u32>().ok().and_then(|number| number.checked_mul(factor));
    number.filter(|number| *number > 0).ok_or_else(|| anyhow!("{text:?} must be a number of tokens, such as 16384"))
}

pub fn default_system_prompt() -> PromptSource {
    PromptSource::Literal(include_str!("system_prompt.md").into())
}
