//! Which tools a task gets, and how the model sees them.

use anyhow::Result;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    TOOLS,
    dispatcher::{Allowed, Dispatcher},
    tool::{Audience, Tool},
};
use crate::{
    backends::ToolSpec,
    config::Config,
    domain::{
        setup::agent::Agent,
        task::{Origin, Task},
        trust::Trust,
    },
    sys::text,
};

/// A tool in the list, with its type erased.
pub(super) struct Listed {
    pub name: &'static str,
    pub audience: Audience,
    pub spec: fn(&Config, &Agent) -> Option<ToolSpec>,
    pub allow: for<'a> fn(&'a mut Dispatcher, Value) -> BoxFuture<'a, Result<Allowed>>,
}

pub(super) const fn tool<T: Tool>() -> Listed {
    Listed {
        name: T::NAME,
        audience: T::AUDIENCE,
        spec: spec::<T>,
        allow: |dispatcher, input| Box::pin(dispatcher.allow_tool::<T>(input)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Toolset {
    /// The agent's own.
    Full,
    ReadOnly,
    Empty,
}

impl Toolset {
    pub fn of(task: &Task) -> Self {
        match (&task.origin, task.trust) {
            (Origin::Call { .. }, _) => Self::Empty,
            (_, Trust::Untrusted) => Self::ReadOnly,
            _ => Self::Full,
        }
    }

    pub(super) fn includes(self, tool: &Listed) -> bool {
        matches!((self, tool.audience), (Self::Full, _) | (Self::ReadOnly, Audience::Everybody))
    }

    /// Evie's own tools.
    pub fn specs(self, config: &Config, agent: &Agent) -> Vec<ToolSpec> {
        TOOLS.iter().filter(|tool| self.includes(tool)).filter_map(|tool| (tool.spec)(config, agent)).collect()
    }

    /// Patterns of the only tools that the model gets, the back end's included. `None` is all.
    pub fn patterns(self, agent: &Agent) -> Option<Vec<String>> {
        let own = TOOLS.iter().filter(|tool| self.includes(tool)).map(|tool| tool.name);
        match self {
            Self::Full => agent.tools.clone(),
            Self::ReadOnly => Some(["read"].into_iter().chain(own).map(Into::into).collect()),
            Self::Empty => Some(Vec::new()),
        }
    }
}

fn spec<T: Tool>(config: &Config, agent: &Agent) -> Option<ToolSpec> {
    let description = T::description(config, agent)?;
    // An agent with a list of tools may have no `tool_search`.
    let is_deferred = T::IS_DEFERRED && agent.tools.is_none();
    Some(ToolSpec { name: T::NAME, description, parameters: parameters::<T>(), is_deferred })
}

/// The derived schema, cut down to what every provider takes.
pub(super) fn parameters<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let mut properties: Map<_, _> = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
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

/// A short line for the tool at work.
pub fn activity(tool: &str, input: &Value) -> String {
    let subject = ["command", "url", "path", "query", "agent", "name"].iter().find_map(|key| input[key].as_str());
    text::one_line(&format!("{tool} {}", subject.unwrap_or_default()), 60)
}
