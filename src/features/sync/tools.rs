//! `sync_notes`.

use anyhow::{Context, Result, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

use super::run;
use crate::engine::{
    config::{Config, agent::Agent},
    policy::Effect,
    tools::{
        permit::Permit,
        tool::{Intent, Output, Tool, ToolContext},
    },
    trust::Trust,
};

pub fn is_synced(config: &Config, agent: &Agent) -> bool {
    config.sync.is_some() && agent.workspace.starts_with(&config.notes_dir)
}

#[derive(Deserialize, JsonSchema)]
pub struct SyncNotes {}

impl Tool for SyncNotes {
    const NAME: &str = "sync_notes";
    const DESCRIPTION: &str = "Sync the notes with git now: pull, commit and push. It also happens after each turn.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    fn description(config: &Config, agent: &Agent) -> Option<String> {
        is_synced(config, agent).then(|| Self::DESCRIPTION.into())
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        // It does only what the config has Evie do anyway.
        Ok(Intent::new(Effect::ChangeService, "").saying("sync the notes now".into()))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let syncing = run::now(context.notes.clone(), run::Asker::Evie);
        let report = context.stop.run_until_cancelled(syncing).await.context("The turn was stopped.")??;
        Ok(report.map_err(|error| anyhow!(run::explain(&error)))?.to_string().into())
    }
}
