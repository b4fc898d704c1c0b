//! `publish`: an event or an MQTT message, on the topics that the config lists for an agent.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    mqtt::{self, Outgoing},
    settings::Automations,
};
use crate::engine::{
    config::agent::Agent,
    events::event::{self, NewEvent, Pattern},
    people::viewer::Viewer,
    policy::{Asks, Effect},
    tools::{
        permit::Permit,
        tool::{Intent, Output, Tool, ToolContext},
    },
    trust::Trust,
};

const MAX_PAYLOAD_CHARS: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
pub struct Publish {
    /// One of those, with each + or # filled in
    topic: String,
    /// JSON or text
    #[serde(default)]
    payload: String,
}

fn listed(agent: &Agent) -> String {
    Vec::from_iter(agent.events.publish.iter().chain(&agent.events.mqtt).map(Pattern::as_str)).join(", ")
}

impl Publish {
    fn is_among(&self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| pattern.matches(&self.topic))
    }
}

impl Tool for Publish {
    const NAME: &str = "publish";
    const DESCRIPTION: &str = "Send an event or an MQTT message, which has no undo. The topics:";
    const RESULT: Trust = Trust::Own;

    fn description(_: &Viewer, agent: &Agent) -> Option<String> {
        Some(listed(agent)).filter(|topics| !topics.is_empty()).map(|topics| format!("{} {topics}", Self::DESCRIPTION))
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let agent = &context.agent;
        event::check_topic(&self.topic)?;
        ensure!(
            self.is_among(&agent.events.publish) || self.is_among(&agent.events.mqtt),
            "You may only publish to: {}",
            listed(agent)
        );
        ensure!(
            self.payload.chars().count() <= MAX_PAYLOAD_CHARS,
            "A payload has at most {MAX_PAYLOAD_CHARS} characters."
        );
        let intent = Intent::new(Effect::Change(Asks::IfMarked), format!("{} {}", self.topic, self.payload));
        Ok(intent.saying(format!("publish to {}, which has no undo", self.topic)))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        if self.is_among(&context.agent.events.mqtt) {
            let (source, topic) = self.topic.split_once('/').context("The topic ends after the broker's name.")?;
            let broker = context.viewer.settings::<Automations>().broker(source)?;
            mqtt::publish(broker, None, Outgoing { topic: topic.into(), payload: self.payload, retain: false }).await?;
            return Ok("The broker has it.".into());
        }
        let new = NewEvent::new(self.topic, event::payload_of(self.payload.as_bytes()));
        let new = NewEvent { hops: context.task.origin.hops() + 1, ..new };
        context.store.run(move |db| db.publish(&new)).await.map(|_| "Published.".into())
    }
}
