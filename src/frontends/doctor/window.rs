//! Compares the context that a `base_url` server has with the one that Evie uses.

use super::{Finding, Verdict};
use crate::{
    backends::model_server::{self, Requirement},
    engine::{
        config::pi::{self, MIN_CONTEXT_WINDOW},
        people::viewer::Viewer,
    },
};

pub async fn context(viewer: Viewer) -> Vec<Finding> {
    let Some(model) = &viewer.default_agent.model else { return Vec::new() };
    let named = viewer.config.named_models.get(model);
    let (endpoint, model) = named.map_or((&viewer.config.pi.endpoint, model), |named| (&named.endpoint, &named.id));
    let Some(endpoint) = endpoint else { return Vec::new() };
    let told = model_server::ask(&viewer.config, endpoint, model, Requirement::Now).await;
    let used = told.context_window(endpoint);
    let key = "EVIE_CONTEXT_WINDOW or pi.context_window";
    let (verdict, text) = match told.context_window {
        None => (
            Verdict::Warn,
            format!(
                "the server does not tell its size; make sure that it is at least {used} tokens, or set {key} to its size"
            ),
        ),
        Some(real) if real < MIN_CONTEXT_WINDOW => (Verdict::Fail, pi::window_too_small(real.into())),
        Some(real) if real < used => {
            (Verdict::Fail, format!("the server's is {real} tokens, but the config says {used}; remove {key}"))
        }
        Some(real) => {
            let pictures = if told.takes_images(endpoint) { "gets pictures" } else { "gets no pictures" };
            (Verdict::Pass, format!("the server's is {real} tokens, and Evie uses up to {used}; the model {pictures}"))
        }
    };
    vec![Finding::new("Context", verdict, text)]
}
