//! Tools that run inside pi: those of MCP servers and of the user's extensions.

use anyhow::Result;
use serde_json::Value;

use super::Toolbox;
use crate::guard::policy::{Call, Effect};

/// These only find or call other tools, and each of those calls comes here by itself.
const GATEWAYS: [&str; 2] = ["codemode", "tool_search"];

impl Toolbox {
    pub(super) async fn begin_foreign(&mut self, id: String, tool: &str, input: &Value) -> Result<String> {
        let subject = input.to_string();
        if GATEWAYS.contains(&tool) {
            self.authorise_lookup(tool, &subject).await?;
        } else {
            let terms = self
                .authorise(Call { tool, subject: &subject, effect: Effect::Foreign }, &format!("{tool} {input:#}"))
                .await?;
            let call = self.begin_changes(terms.marked).await?;
            self.foreign.insert(id, call);
        }
        Ok(String::new())
    }

    pub(super) async fn end_foreign(&mut self, id: &str) -> Result<String> {
        if let Some(call) = self.foreign.remove(id) {
            self.end_changes(call).await;
        }
        Ok(String::new())
    }
}
