//! What a route would do with an event, in words. It changes nothing, runs no script and calls no model.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    action::{RouteAction, RouteText},
    perform,
    plan::{self, Plan, Prepared},
    route::Route,
};
use crate::sys::{redact, text};

/// The state in `context` changes as the route would set it, so that the next route's description follows from it.
pub fn describe(route: &Route, context: &mut Value) -> Result<String> {
    plan::set(route, context)?;
    // What would fail for real fails here too.
    Plan::new(route, 0, context, Prepared::default())?;
    let wait = route.debounce.map(|quiet| format!("wait for {} of quiet", humantime::format_duration(quiet)));
    let mut steps = Vec::from_iter(wait);
    for action in &route.actions {
        steps.push(step(action, context)?);
    }
    Ok(format!("would {}", steps.join("; ")))
}

fn step(action: &RouteAction, context: &Value) -> Result<String> {
    Ok(match action {
        RouteAction::Set(fields) => {
            let changes = fields.keys().map(|name| format!("set {name} to {}", context["state"][name]));
            Vec::from_iter(changes).join("; ")
        }
        RouteAction::Call(_) => "call the model".into(),
        RouteAction::Mail(change, _) => format!("change the mail ({})", json!(change).as_str().unwrap_or_default()),
        RouteAction::MoveNote { from, to } => {
            format!("move {} to {}", from.render_path(context)?.display(), to.render_path(context)?.display())
        }
        RouteAction::Mqtt(publish) => {
            format!("publish {} to {}", perform::outgoing(publish, context)?.topic, publish.source)
        }
        RouteAction::Http(request) => format!("send a {} to {}", request.method, perform::host(request)),
        RouteAction::Run(_) => "run its script".into(),
        RouteAction::Publish(publish) => format!("publish {}", plan::next_event(publish, 0, context)?.topic),
        RouteAction::Message { text, .. } => format!("send {}", shown(text, context)?),
        RouteAction::Prompt(text) => format!("ask the agent {}", shown(text, context)?),
        RouteAction::Save(save) => format!("save to {}", save.path.render_path(context)?.display()),
    })
}

fn shown(written: &RouteText, context: &Value) -> Result<String> {
    Ok(match written {
        RouteText::Template(template) => {
            format!("{:?}", text::one_line(&redact::text(&template.render(context)?), 200))
        }
        RouteText::Script(_) => "what its script prints".into(),
    })
}
