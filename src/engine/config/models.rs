//! `[models.NAME]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    check::Check,
    pi::{Endpoint, tokens},
    values::http_url,
};
use crate::sys::redact;

/// A name for a model, which any `model` key can then use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSection {
    /// provider/model-id or, with base_url, that server's plain id.
    model: Option<String>,
    /// An OpenAI-compatible server.
    base_url: Option<String>,
    /// That server's key.
    api_key: Option<String>,
    /// The model's context in tokens. The default is what the server tells.
    #[schemars(with = "Option<u32>")]
    context_window: Option<String>,
    /// Whether the model takes images. The default is what the server tells.
    images: Option<bool>,
}

#[derive(Clone)]
pub struct NamedModel {
    pub id: String,
    /// Without it, `id` names one of pi's providers.
    pub endpoint: Option<Endpoint>,
}

impl ModelSection {
    pub fn validate(self, check: &Check, name: &str) -> Option<NamedModel> {
        if name.is_empty() || name == "default" || !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
        {
            check.table_problem("a model's name is a to z, digits, - and _, and not \"default\"");
        }
        check.require("model", &self.model, "name the model as its server or provider does");
        let api_key = self.api_key.inspect(|key| redact::register(key));
        if api_key.is_some() || self.context_window.is_some() || self.images.is_some() {
            check.require("base_url", &self.base_url, "api_key, context_window and images describe that server");
        } else if self.model.as_ref().is_some_and(|id| !id.contains('/')) {
            check.require("base_url", &self.base_url, "name the model's server, or write model as provider/model-id");
        }
        let context_window = check.parse("context_window", &self.context_window, tokens);
        let base_url = check.parse("base_url", &self.base_url, http_url);
        let endpoint = base_url.map(|base_url| Endpoint { base_url, api_key, context_window, images: self.images });
        Some(NamedModel { id: self.model?, endpoint })
    }
}
