//! `sync_notes`.

use anyhow::{Context, Result, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{run, settings::SyncSettings};
use crate::engine::{
    config::agent::Agent,
    people::viewer::Viewer,
    policy::{Asks, Effect},
    tools::{
        permit::Permit,
        tool::{Intent, Output, Tool, ToolContext},
    },
    trust::Trust,
};

pub fn is_synced(viewer: &Viewer, agent: &Agent) -> bool {
    viewer.settings::<SyncSettings>().sync.is_some() && agent.workspace.starts_with(&viewer.notes_dir)
}

#[derive(Deserialize, JsonSchema)]
pub struct SyncNotes {}

impl Tool for SyncNotes {
    const NAME: &str = "sync_notes";
    const DESCRIPTION: &str = "Sync the notes with git now: pull, commit and push. It also happens after each turn.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        is_synced(viewer, agent).then(|| Self::DESCRIPTION.into())
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        // It does only what the config has Evie do anyway.
        Ok(Intent::new(Effect::Change(Asks::Never), "").saying("sync the notes now".into()))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let syncing = run::sync_now(context.notes.clone(), run::Asker::Evie);
        let report = context.stop.run_until_cancelled(syncing).await.context("The turn was stopped.")??;
        Ok(report.map_err(|error| anyhow!(run::explain(&error)))?.to_string().into())
    }
}
