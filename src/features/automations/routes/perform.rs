//! A route's actions that have no undo: `mqtt`, `http` and `run`.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;

use super::{
    irreversible::{Body, HttpRequest, MqttPublish},
    plan::fill,
    route::Route,
};
use crate::{
    engine::{events::event, fetch::Network, layout, log::conversation::Conversation, people::viewer::Viewer},
    features::automations::{
        mqtt::{self, Outgoing},
        settings::Automations,
    },
    prompt_script::{self, PromptContext, Trigger},
    sys::scratch,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns what was done, in words.
pub async fn mqtt(viewer: &Viewer, route: &Route, publish: &MqttPublish, context: &Value) -> Result<String> {
    let message = outgoing(publish, context)?;
    let done = format!("published {} to {}", message.topic, publish.source);
    let broker = viewer.settings::<Automations>().broker(&publish.source)?;
    mqtt::publish(broker, Network::of(viewer, route.setup.is_some()).private_hosts, message).await?;
    Ok(done)
}

/// Returns what was done, in words.
pub async fn script(viewer: &Viewer, script: &Path, target: &Conversation, context: &Value) -> Result<String> {
    let (file, script_context) = for_script(viewer, target, context).await?;
    prompt_script::perform(script, &script_context, file.reopen()?).await?;
    Ok("ran its script".into())
}

/// A script finds the event in this file, which must outlive it.
pub async fn for_script(
    viewer: &Viewer,
    target: &Conversation,
    context: &Value,
) -> Result<(tempfile::NamedTempFile, PromptContext)> {
    let file =
        scratch::file(viewer.config.state_dir.join(layout::CACHE), "tmp-event-", context.to_string().into()).await?;
    let mut script_context = viewer.prompt_context(Trigger::Event, Some(target));
    script_context.env.push(("EVIE_EVENT_FILE".into(), file.path().to_string_lossy().into()));
    Ok((file, script_context))
}

fn render(body: &Option<Body>, context: &Value) -> Result<String> {
    match body {
        None => Ok(String::new()),
        Some(Body::Text(template)) => template.render(context),
        Some(Body::Json(fields)) => Ok(Value::from(fill(fields, context)?).to_string()),
    }
}

pub fn outgoing(publish: &MqttPublish, context: &Value) -> Result<Outgoing> {
    let topic = publish.topic.render_with(context, event::level)?;
    let gaps = |topic: &str| topic.split('/').filter(|level| level.is_empty()).count();
    ensure!(
        gaps(&topic) <= gaps(publish.topic.source()),
        "the topic comes out as {topic:?}: the event lacks a value for it"
    );
    Ok(Outgoing { topic, payload: render(&publish.payload, context)?, retain: publish.retain })
}

/// The rest of the address may hold a secret.
pub fn host(request: &HttpRequest) -> &str {
    request.origin.host_str().unwrap_or_default()
}

/// Returns what was done, in words.
pub async fn http(viewer: &Viewer, route: &Route, request: &HttpRequest, context: &Value) -> Result<String> {
    let network = Network::of(viewer, route.setup.is_some());
    // Even when it is encoded, `..` would lead up the path.
    let escape = |text: &str| match text {
        "." | ".." => "_".into(),
        _ => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
    };
    let url = Url::parse(&request.url.render_with(context, escape)?).ok();
    let url =
        url.filter(|url| url.origin() == request.origin.origin()).context("url does not come out as an address")?;
    let mut headers = request.headers.clone();
    if let Some(body) = &request.body {
        let kind = if let Body::Json(_) = body { "application/json" } else { "text/plain; charset=utf-8" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
    }
    let call =
        network.request(request.method.clone(), &url).await?.headers(headers).body(render(&request.body, context)?);
    let sent = call.timeout(TIMEOUT).send().await.map_err(reqwest::Error::without_url);
    let status = sent.with_context(|| format!("{} does not answer", host(request)))?.status();
    ensure!(status.is_success(), "{} answered {status}", host(request));
    Ok(format!("sent a {} to {}", request.method, host(request)))
}
