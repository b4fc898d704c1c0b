//! Asks a `base_url` server how large its context really is. Each server tells it in another place.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Finding, Verdict};
use crate::{
    config::{self, Config, Endpoint, MIN_CONTEXT_WINDOW},
    sys::http,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 10_000_000;

struct Place {
    /// From the server's root.
    path: &'static str,
    /// The list of models, and the field that names each; `None` where the server has only one.
    list: Option<(&'static str, &'static str)>,
    /// A JSON pointer.
    size: &'static str,
}

/// Those of Ollama, llama.cpp, LM Studio and vLLM.
const PLACES: [Place; 4] = [
    Place { path: "api/ps", list: Some(("models", "name")), size: "/context_length" },
    Place { path: "props", list: None, size: "/default_generation_settings/n_ctx" },
    Place { path: "api/v0/models", list: Some(("data", "id")), size: "/loaded_context_length" },
    Place { path: "v1/models", list: Some(("data", "id")), size: "/max_model_len" },
];

pub async fn context(config: Arc<Config>) -> Vec<Finding> {
    let Some(model) = &config.default_agent.model else { return Vec::new() };
    let named = config.named_models.get(model);
    let (endpoint, model) = named.map_or((&config.pi.endpoint, model), |named| (&named.endpoint, &named.id));
    let Some(endpoint) = endpoint else { return Vec::new() };
    let mut real = None;
    for place in &PLACES {
        if real.is_none() {
            real = fetch(&config, endpoint, place.path).await.and_then(|answer| place.read(&answer, model));
        }
    }
    let assumed = i64::from(endpoint.context_window);
    let set = |real| format!("set EVIE_CONTEXT_WINDOW or pi.context_window to {real}");
    let (verdict, text) = match real {
        None => (
            Verdict::Warn,
            format!(
                "the server does not tell its size; make sure that it is at least {assumed} tokens, or {}",
                set("its size".to_owned())
            ),
        ),
        Some(real) if real < MIN_CONTEXT_WINDOW.into() => (Verdict::Fail, config::window_too_small(real)),
        Some(real) if real < assumed => (
            Verdict::Fail,
            format!("the server's is {real} tokens, but Evie assumes {assumed}; {}", set(real.to_string())),
        ),
        Some(real) => (Verdict::Pass, format!("the server's is {real} tokens, and Evie uses up to {assumed}")),
    };
    vec![Finding::new("Context", verdict, text)]
}

async fn fetch(config: &Config, endpoint: &Endpoint, path: &str) -> Option<Value> {
    let root = endpoint.base_url.as_str().trim_end_matches('/').trim_end_matches("/v1");
    let mut request = http::client(&config.proxy).await.ok()?.get(format!("{root}/{path}")).timeout(TIMEOUT);
    if let Some(key) = &endpoint.api_key {
        request = request.bearer_auth(key);
    }
    serde_json::from_slice(&http::body(request.send().await.ok()?, MAX_ANSWER_BYTES).await.ok()??).ok()
}

impl Place {
    fn read(&self, answer: &Value, model: &str) -> Option<i64> {
        let entry = match self.list {
            None => answer,
            Some((list, name)) => {
                let is_it = |entry: &&Value| entry[name] == model || entry[name] == format!("{model}:latest");
                answer[list].as_array()?.iter().find(is_it)?
            }
        };
        entry.pointer(self.size)?.as_i64().filter(|size| *size > 0)
    }
}
