//! Asks a `base_url` server which models it has, how large a model's context is, and whether it takes pictures.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    engine::config::{Config, pi::Endpoint, values::http_url},
    sys::http,
};

/// Where neither the config nor the server tells.
const USUAL_CONTEXT_WINDOW: u32 = 128_000;
const MAX_ANSWER_BYTES: usize = 10_000_000;
const LISTING_TIME: Duration = Duration::from_secs(10);
/// The model has to be loaded for its first answer anyway.
const LOADING_TIME: Duration = Duration::from_secs(90);

/// `None` is not told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Told {
    pub context_window: Option<u32>,
    pub images: Option<bool>,
}

impl Told {
    /// The config wins.
    pub fn context_window(self, endpoint: &Endpoint) -> u32 {
        endpoint.context_window.or(self.context_window).unwrap_or(USUAL_CONTEXT_WINDOW)
    }

    pub fn takes_images(self, endpoint: &Endpoint) -> bool {
        endpoint.images.or(self.images).unwrap_or(false)
    }
}

/// How much the answer is worth waiting for.
#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    /// The model is about to be called.
    Now,
    /// It may be, as a fallback. Its server may be switched off.
    Perhaps,
}

struct Server<'a> {
    client: reqwest::Client,
    endpoint: &'a Endpoint,
    model: &'a str,
    patience: Duration,
}

/// Each kind of server tells it in another place, and answers 404 at the others'.
pub async fn ask(config: &Config, endpoint: &Endpoint, model: &str, need: Requirement) -> Told {
    let Ok(client) = http::client(&config.proxy).await else { return Told::default() };
    let patience = Duration::from_millis(if need == Requirement::Now { 3000 } else { 500 });
    let server = Server { client, endpoint, model, patience };
    let (ollama, llama_cpp, lm_studio, listed) =
        tokio::join!(server.ollama(need), server.llama_cpp(), server.lm_studio(), server.listed());
    let all = Vec::from_iter([ollama, llama_cpp, lm_studio, listed].into_iter().flatten());
    Told { context_window: all.iter().find_map(|it| it.context_window), images: all.iter().find_map(|it| it.images) }
}

/// The server's address with the path that its API is under, and the ids of its models.
pub async fn list(config: &Config, typed: &str, api_key: Option<&str>) -> Result<(String, Vec<String>)> {
    let base = if typed.contains("://") { typed.into() } else { format!("http://{typed}") };
    let base = http_url(base.trim_end_matches('/').trim_end_matches("/chat/completions"))?;
    let base = base.as_str().trim_end_matches('/');
    // Ollama and LM Studio show their address without the /v1.
    for base in [base.to_owned(), format!("{base}/v1")] {
        let mut request = http::client(&config.proxy).await?.get(format!("{base}/models")).timeout(LISTING_TIME);
        if let Some(key) = api_key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(|error| {
            anyhow!(
                "The server cannot be reached ({}). From Docker, this machine is host.docker.internal, and its server \
                 must listen on more than 127.0.0.1.",
                anyhow::Error::from(error.without_url()).root_cause()
            )
        })?;
        ensure!(![401, 403].contains(&response.status().as_u16()), "The server wants a key, or another one.");
        let body = http::body(response, MAX_ANSWER_BYTES).await?.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(listed) = answer.get("data") else { continue };
        let ids = listed.as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        let ids = Vec::from_iter(ids.map(String::from));
        ensure!(!ids.is_empty(), "The server has no model yet. Download one there, as with `ollama pull`.");
        return Ok((base, ids));
    }
    bail!("That address answers, but lists no models. Give that of an OpenAI-compatible API, which mostly ends in /v1.")
}

fn tokens(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|tokens| *tokens > 0)
}

fn lists(list: &Value, word: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|it| it == word))
}

impl Server<'_> {
    fn base(&self) -> &str {
        self.endpoint.base_url.as_str().trim_end_matches('/')
    }

    fn beside_the_api(&self, path: &str) -> String {
        format!("{}/{path}", self.base().trim_end_matches("/v1"))
    }

    async fn send(&self, mut request: RequestBuilder, patience: Duration) -> Option<Value> {
        if let Some(key) = &self.endpoint.api_key {
            request = request.bearer_auth(key);
        }
        let body = async { http::body(request.send().await.ok()?, MAX_ANSWER_BYTES).await.ok()? };
        serde_json::from_slice(&timeout(patience, body).await.ok()??).ok()
    }

    async fn get(&self, url: String) -> Option<Value> {
        self.send(self.client.get(url), self.patience).await
    }

    async fn post(&self, path: &str, patience: Duration) -> Option<Value> {
        self.send(self.client.post(self.beside_the_api(path)).json(&json!({ "model": self.model })), patience).await
    }

    fn entry<'a>(&self, list: &'a Value, name: &str) -> Option<&'a Value> {
        let is_it = |entry: &&Value| entry[name] == self.model || entry[name] == format!("{}:latest", self.model);
        list.as_array()?.iter().find(is_it)
    }

    /// It knows a model's context only while that is loaded.
    async fn ollama(&self, need: Requirement) -> Option<Told> {
        let mut loaded = self.get(self.beside_the_api("api/ps")).await.filter(|it| it["models"].is_array())?;
        if self.entry(&loaded["models"], "name").is_none() && need == Requirement::Now {
            self.post("api/generate", LOADING_TIME).await;
            loaded = self.get(self.beside_the_api("api/ps")).await.unwrap_or_default();
        }
        let shown = self.post("api/show", self.patience).await.unwrap_or_default();
        Some(Told {
            context_window: self.entry(&loaded["models"], "name").and_then(|it| tokens(&it["context_length"])),
            images: lists(&shown["capabilities"], "vision"),
        })
    }

    async fn llama_cpp(&self) -> Option<Told> {
        // With several models, it would load the one that is named.
        let query = [("model", self.model), ("autoload", "false")];
        let props = self.send(self.client.get(self.beside_the_api("props")).query(&query), self.patience).await?;
        let context_window = tokens(&props["default_generation_settings"]["n_ctx"]);
        Some(Told { context_window, images: props["modalities"]["vision"].as_bool() })
    }

    async fn lm_studio(&self) -> Option<Told> {
        let models = self.get(self.beside_the_api("api/v0/models")).await?;
        let model = self.entry(&models["data"], "id")?;
        let images = model["type"].as_str().map(|kind| kind == "vlm");
        Some(Told { context_window: tokens(&model["loaded_context_length"]), images })
    }

    /// As vLLM and OpenRouter have it.
    async fn listed(&self) -> Option<Told> {
        let models = self.get(format!("{}/models", self.base())).await?;
        let model = self.entry(&models["data"], "id")?;
        Some(Told {
            context_window: tokens(&model["max_model_len"]).or(tokens(&model["context_length"])),
            images: lists(&model["architecture"]["input_modalities"], "image"),
        })
    }
}
