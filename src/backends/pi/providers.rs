//! The config's `base_url` servers, as providers for pi.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    backends::model_server::{self, Requirement, Told},
    engine::{
        config::{Config, pi::Endpoint},
        people::viewer::Viewer,
    },
};

/// The name under which the extension registers `base_url`. That of a named model has its name added.
const PROVIDER: &str = "custom";

pub struct Provider {
    pub name: String,
    pub endpoint: Endpoint,
    /// Their ids, each with what the server has told of it.
    models: Vec<(String, Told)>,
}

/// A model of the config as pi knows it.
pub fn qualified(config: &Config, model: &str) -> String {
    match config.named_models.get(model) {
        Some(named) if named.endpoint.is_some() => format!("{PROVIDER}-{model}/{}", named.id),
        Some(named) => named.id.clone(),
        None if config.pi.endpoint.is_some() => format!("{PROVIDER}/{model}"),
        None => model.into(),
    }
}

/// Asks each server what the config leaves open. `first` is the model that pi starts with.
pub async fn all(viewer: &Viewer, first: Option<&str>) -> Vec<Provider> {
    let unnamed = viewer.models().filter(|model| !viewer.config.named_models.contains_key(*model));
    let usual = viewer.config.pi.endpoint.as_ref().map(|endpoint| (PROVIDER.to_owned(), endpoint, unnamed.collect()));
    let named = viewer.config.named_models.iter().filter_map(|(name, model)| {
        Some((format!("{PROVIDER}-{name}"), model.endpoint.as_ref()?, BTreeSet::from([model.id.as_str()])))
    });
    let mut asking = Vec::new();
    for (name, endpoint, ids) in usual.into_iter().chain(named) {
        asking.push(one(&viewer.config, name, endpoint, ids, first));
    }
    join_all(asking).await
}

async fn one(config: &Config, name: String, endpoint: &Endpoint, ids: BTreeSet<&str>, first: Option<&str>) -> Provider {
    let mut asking = Vec::new();
    for id in ids {
        let need = if first == Some(&format!("{name}/{id}")) { Requirement::Now } else { Requirement::Perhaps };
        asking.push(async move {
            let is_open = endpoint.context_window.is_none() || endpoint.images.is_none();
            (id.to_owned(), if is_open { model_server::ask(config, endpoint, id, need).await } else { Told::default() })
        });
    }
    Provider { models: join_all(asking).await, name, endpoint: endpoint.clone() }
}

impl Provider {
    /// For `registerProvider`.
    pub fn definition(&self, key_variable: &str) -> Value {
        let endpoint = &self.endpoint;
        // Only what all common servers take. OpenAI's own newer models refuse `max_tokens`, and Ollama knows no other.
        let is_openai = |host: &str| host == "api.openai.com" || host.ends_with(".azure.com");
        let limit =
            if endpoint.base_url.host_str().is_some_and(is_openai) { "max_completion_tokens" } else { "max_tokens" };
        let compat =
            json!({ "supportsStore": false, "maxTokensField": limit, "requiresAssistantAfterToolResult": true });
        let model = |(id, told): &(String, Told)| {
            json!({
                "id": id,
                "name": id,
                "reasoning": false,
                "input": if told.takes_images(endpoint) { &["text", "image"][..] } else { &["text"] },
                "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
                "contextWindow": told.context_window(endpoint),
                "maxTokens": (told.context_window(endpoint) / 4).clamp(1, 16_384),
                "compat": compat,
            })
        };
        let models = Vec::from_iter(self.models.iter().map(model));
        let base_url = endpoint.base_url.as_str().trim_end_matches('/');
        json!({ "baseUrl": base_url, "api": "openai-completions", "apiKey": format!("${key_variable}"), "models": models })
    }
}
