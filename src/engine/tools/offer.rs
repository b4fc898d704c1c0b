//! Which tools a task gets.

use serde_json::Value;

use super::{tool::Audience, tool_type::ToolType};
use crate::{
    engine::{
        backend::launch::ToolSpec,
        config::agent::Agent,
        people::viewer::Viewer,
        queue::task::{Origin, Task},
        trust::Trust,
    },
    sys::text,
};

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

    pub fn includes(self, tool: &ToolType) -> bool {
        matches!((self, tool.audience), (Self::Full, _) | (Self::ReadOnly, Audience::Everybody))
    }

    /// Evie's own tools.
    pub fn specs(self, viewer: &Viewer, agent: &Agent) -> Vec<ToolSpec> {
        viewer
            .config
            .features
            .tools()
            .filter(|tool| self.includes(tool))
            .filter_map(|tool| tool.spec(viewer, agent))
            .collect()
    }

    /// Patterns of the only tools that the model gets, the back end's included. `None` is all.
    pub fn patterns(self, viewer: &Viewer, agent: &Agent) -> Option<Vec<String>> {
        let own = viewer.config.features.tools().filter(|tool| self.includes(tool)).map(|tool| tool.name);
        match self {
            Self::Full => agent.tools.clone(),
            Self::ReadOnly => Some(["read"].into_iter().chain(own).map(Into::into).collect()),
            Self::Empty => Some(Vec::new()),
        }
    }
}

/// A short line for the tool at work.
pub fn activity(tool: &str, input: &Value) -> String {
    let subject = ["command", "url", "path", "query", "agent", "name"].iter().find_map(|key| input[key].as_str());
    text::one_line(&format!("{tool} {}", subject.unwrap_or_default()), 60)
}
