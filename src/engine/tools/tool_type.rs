//! A tool with its type erased, so that all of them fit one list and the dispatcher is compiled once.

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, future::BoxFuture};
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    permit::Permit,
    tool::{Audience, Intent, Output, Tool, ToolContext},
};
use crate::engine::{
    backend::launch::ToolSpec,
    config::agent::Agent,
    people::viewer::Viewer,
    trust::{Trust, provenance::SeenIn},
};

/// [`Tool`] says what the fields mean.
#[derive(Clone, Copy)]
pub struct ToolType {
    pub name: &'static str,
    pub audience: Audience,
    pub result: Trust,
    pub links: SeenIn,
    pub can_run_beside: bool,
    is_deferred: bool,
    description: fn(&Viewer, &Agent) -> Option<String>,
    schema: fn(&mut SchemaGenerator) -> Schema,
    deserialize: Deserialize,
}

/// Also collects the names of the arguments that the tool does not have.
type Deserialize = fn(Value, &mut Vec<String>) -> serde_json::Result<Box<dyn AnyCall>>;

/// A call of any tool, with its arguments.
pub trait AnyCall: Send + Sync {
    fn intent<'a>(&'a self, context: &'a ToolContext) -> BoxFuture<'a, Result<Intent>>;
    fn run(self: Box<Self>, context: &ToolContext, permit: Permit) -> BoxFuture<'_, Result<Output>>;
}

impl<T: Tool> AnyCall for T {
    fn intent<'a>(&'a self, context: &'a ToolContext) -> BoxFuture<'a, Result<Intent>> {
        Tool::intent(self, context).boxed()
    }

    fn run(self: Box<Self>, context: &ToolContext, permit: Permit) -> BoxFuture<'_, Result<Output>> {
        Tool::run(*self, context, permit).boxed()
    }
}

impl ToolType {
    pub const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            audience: T::AUDIENCE,
            result: T::RESULT,
            links: T::LINKS,
            can_run_beside: T::CAN_RUN_BESIDE,
            is_deferred: T::IS_DEFERRED,
            description: T::description,
            schema: T::json_schema,
            deserialize: |input, unknown| {
                let call: T = serde_ignored::deserialize(input, |name| unknown.push(name.to_string()))?;
                Ok(Box::new(call))
            },
        }
    }

    /// How the model sees it. `None` if this agent does not get it.
    pub fn spec(&self, viewer: &Viewer, agent: &Agent) -> Option<ToolSpec> {
        let description = (self.description)(viewer, agent)?;
        // An agent with a list of tools may have no `tool_search`.
        let is_deferred = self.is_deferred && agent.tools.is_none();
        Some(ToolSpec { name: self.name, description, parameters: self.parameters(), is_deferred })
    }

    /// The derived schema, cut down to what every provider takes.
    fn parameters(&self) -> Value {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let schema = (self.schema)(&mut settings.into_generator());
        let mut properties: Map<_, _> =
            schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            property.remove("default");
            property.remove("format");
            property.remove("minimum");
            // An `Option` is ["string", "null"]. It is enough that the argument is not required.
            if let Some(kind) = property.get("type").and_then(|types| types.get(0)).cloned() {
                property.insert("type".into(), kind);
            }
        }
        let mut parameters = json!({ "type": "object", "properties": properties });
        if let Some(required) = schema.get("required") {
            parameters["required"] = required.clone();
        }
        parameters
    }

    pub fn parse(&self, mut input: Value) -> Result<Box<dyn AnyCall>> {
        // Some models fill every argument, with null or an empty text where they mean none.
        if let Some(arguments) = input.as_object_mut() {
            arguments.retain(|_, value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()));
        }
        let schema = self.parameters();
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            ensure!(input.get(name).is_some(), "{name} is missing.");
        }
        let mut unknown = Vec::new();
        let call = (self.deserialize)(input, &mut unknown);
        let known =
            Vec::from_iter(schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str));
        let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
        ensure!(
            unknown.is_empty(),
            "Nothing was done: {} has no argument {}. It takes {takes}.",
            self.name,
            unknown.join(" or ")
        );
        call.context("The arguments do not fit the tool")
    }
}
