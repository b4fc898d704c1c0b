//! A route's actions that have no undo: `mqtt`, `http` and `run`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;

use super::{
    actions::fill,
    acts::{Body, HttpAct, MqttAct},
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

/// Returns what was done. The first failure ends it.
pub async fn act(viewer: &Viewer, route: &Route, target: &Conversation, context: &Value) -> Result<Vec<String>> {
    let network = Network::of(viewer, route.setup.is_some());
    let mut done = Vec::new();
    let work = async {
        if let Some(act) = &route.acts.mqtt {
            let message = outgoing(act, context)?;
            let said = format!("published {} to {}", message.topic, act.source);
            mqtt::publish(viewer.settings::<Automations>().broker(&act.source)?, network.private_hosts, message)
                .await?;
            done.push(said);
        }
        if let Some(act) = &route.acts.http {
            done.push(request(network, act, context).await?);
        }
        if let Some(script) = &route.acts.run {
            let (file, script_context) = for_script(viewer, target, context).await?;
            prompt_script::perform(script, &script_context, file.reopen()?).await?;
            done.push("ran its script".into());
        }
        anyhow::Ok(())
    };
    match work.await {
        Err(error) if !done.is_empty() => Err(error.context(format!("{}, but then", done.join("; ")))),
        result => result.map(|()| done),
    }
}

/// In words, what [`act`] would do.
pub fn describe(route: &Route, context: &Value) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    if let Some(act) = &route.acts.mqtt {
        steps.push(format!("publish {} to {}", outgoing(act, context)?.topic, act.source));
    }
    steps.extend(route.acts.http.as_ref().map(|act| format!("send a {} to {}", act.method, host(act))));
    steps.extend(route.acts.run.as_ref().map(|_| "run its script".into()));
    Ok(steps)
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

fn outgoing(act: &MqttAct, context: &Value) -> Result<Outgoing> {
    let topic = act.topic.render_with(context, event::level)?;
    let gaps = |topic: &str| topic.split('/').filter(|level| level.is_empty()).count();
    ensure!(
        gaps(&topic) <= gaps(act.topic.source()),
        "the topic comes out as {topic:?}: the event lacks a value for it"
    );
    Ok(Outgoing { topic, payload: render(&act.payload, context)?, retain: act.retain })
}

/// The rest of the address may hold a secret.
fn host(act: &HttpAct) -> &str {
    act.origin.host_str().unwrap_or_default()
}

async fn request(network: Network<'_>, act: &HttpAct, context: &Value) -> Result<String> {
    // Even when it is encoded, `..` would lead up the path.
    let escape = |text: &str| match text {
        "." | ".." => "_".into(),
        _ => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
    };
    let url = Url::parse(&act.url.render_with(context, escape)?).ok();
    let url = url.filter(|url| url.origin() == act.origin.origin()).context("url does not come out as an address")?;
    let mut headers = act.headers.clone();
    if let Some(body) = &act.body {
        let kind = if let Body::Json(_) = body { "application/json" } else { "text/plain; charset=utf-8" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
    }
    let request = network.request(act.method.clone(), &url).await?.headers(headers).body(render(&act.body, context)?);
    let sent = request.timeout(TIMEOUT).send().await.map_err(reqwest::Error::without_url);
    let status = sent.with_context(|| format!("{} does not answer", host(act)))?.status();
    ensure!(status.is_success(), "{} answered {status}", host(act));
    Ok(format!("sent a {} to {}", act.method, host(act)))
}
