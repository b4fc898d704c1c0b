//! What a route can do that has no undo, and the rule that keeps a model's answer from setting it off.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, Url, header::HeaderMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    action::{Fields, RouteEffect, templates_in},
    route::Route,
    written::fields,
};
use crate::{
    engine::{
        config::{
            agent::Agent,
            check::Check,
            values::{TextOr, Verbatim, headers, http_url},
        },
        events::event::Pattern,
    },
    sys::template::Template,
};

type WrittenBody = TextOr<BTreeMap<String, Value>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MqttSetup {
    /// The name of the mqtt source whose broker gets it.
    source: Option<String>,
    /// A template.
    topic: Option<String>,
    /// A template, or a table that is sent as JSON.
    payload: Option<WrittenBody>,
    /// The broker keeps it for later subscribers.
    retain: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSetup {
    /// What follows the host is a template.
    url: Option<String>,
    /// The default is POST.
    method: Option<String>,
    headers: Option<BTreeMap<String, Verbatim>>,
    /// A template, or a table that is sent as JSON.
    body: Option<WrittenBody>,
}

#[derive(Clone)]
pub struct MqttPublish {
    pub source: String,
    pub topic: Template,
    pub payload: Option<Body>,
    pub retain: bool,
}

#[derive(Clone)]
pub struct HttpRequest {
    /// The scheme, the host and the port, which no event can change.
    pub origin: Url,
    pub url: Template,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Option<Body>,
}

#[derive(Clone)]
pub enum Body {
    Text(Template),
    Json(Fields),
}

impl Body {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Text(template) => vec![template],
            Self::Json(fields) => templates_in(fields).collect(),
        }
    }
}

impl MqttSetup {
    pub fn check(&self, check: &Check) -> Option<MqttPublish> {
        check.require("source", &self.source, "name the mqtt source whose broker gets it");
        check.require("topic", &self.topic, "name the topic on that broker");
        let (topic, payload) =
            (check.parse("topic", &self.topic, Template::parse), body(check, "payload", &self.payload));
        Some(MqttPublish { source: self.source.clone()?, topic: topic?, payload, retain: self.retain == Some(true) })
    }
}

impl HttpSetup {
    pub fn check(&self, check: &Check) -> Option<HttpRequest> {
        check.require("url", &self.url, "name the address");
        let method = check.parse("method", &self.method, method).unwrap_or(Method::POST);
        let (headers, body) = (headers(check, &self.headers), body(check, "body", &self.body));
        let origin = check.parse("url", &self.url, fixed_origin)?;
        Some(HttpRequest { origin, url: check.parse("url", &self.url, Template::parse)?, method, headers, body })
    }
}

fn body(check: &Check, key: &str, written: &Option<WrittenBody>) -> Option<Body> {
    match written.clone()? {
        TextOr::Text(text) => check.ok(key, Template::parse(&text)).map(Body::Text),
        TextOr::Table(table) => Some(Body::Json(fields(&check.inner(key), &Some(table)))),
    }
}

fn method(text: &str) -> Result<Method> {
    let usual = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
    let found = usual.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(text));
    found.context("must be GET, POST, PUT, PATCH or DELETE")
}

fn fixed_origin(template: &str) -> Result<Url> {
    let origin = Vec::from_iter(template.split(['/', '?']).take(3)).join("/");
    ensure!(!origin.contains('{'), "the host must be written out; only what follows it can be a template");
    http_url(&origin)
}

/// The routes that do what has no undo, whose match can rest on a model's answer, and that do not say so.
///
/// An answer comes from a route's `call`, or from an agent that publishes or writes shared state. It travels on in
/// the events that such a route publishes, and in the state that it sets.
pub fn decided_by_a_model<'a>(routes: &'a [Route], agents: &[&Agent]) -> Vec<&'a Route> {
    let mut topics: Vec<Pattern> = agents.iter().flat_map(|agent| agent.events.reached_topics()).collect();
    let mut keys: Vec<&String> = agents.iter().flat_map(|agent| &agent.events.state).collect();
    for route in routes.iter().filter(|route| route.has_call()) {
        topics.extend(route.published_topics());
    }
    let mut open: Vec<_> = routes.iter().collect();
    let mut reached = Vec::new();
    loop {
        let follows_model = |route: &mut &Route| {
            route.on.iter().any(|own| topics.iter().any(|topic| topic.overlaps(own)))
                || route.when.iter().any(|test| test.tests_state(|tested| keys.iter().any(|key| *key == tested)))
        };
        let found: Vec<_> = open.extract_if(.., follows_model).collect();
        if found.is_empty() {
            break;
        }
        topics.extend(found.iter().flat_map(|route| route.published_topics()));
        keys.extend(found.iter().flat_map(|route| route.state_keys()));
        reached.extend(found);
    }
    // Its own answer can choose what a route sends.
    reached.extend(open.into_iter().filter(|route| route.has_call()));
    reached.retain(|route| route.has_effect(|effect| effect == RouteEffect::Irreversible) && !route.model_may_decide);
    reached
}
