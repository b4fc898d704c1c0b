//! `sync_notes`.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    config::Config,
    domain::{setup::agent::Agent, trust::Trust},
    guard::policy::Effect,
    notes::git::sync,
    tools::{
        permit::Permit,
        tool::{Intent, Output, Tool, ToolContext},
    },
};

fn is_synced(config: &Config, agent: &Agent) -> bool {
    config.sync.is_some() && agent.workspace.starts_with(&config.notes_dir)
}

/// The shell has no credential, and what it pulled would be on the turn's receipt.
pub fn refuse_in_shell(context: &ToolContext, command: &str) -> Result<()> {
    static REMOTE_WORK: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"(?:^|[;&|(\n]) *git +(?:pull|push|fetch)(?:$|[ ;&|)\n])"));
    // After a `cd`, it may be meant for another repository.
    if command.contains("cd ") || !REMOTE_WORK.as_ref().is_ok_and(|pattern| pattern.is_match(command)) {
        return Ok(());
    }
    if context.agent.repo.is_some() {
        bail!("Nothing was run: the shell cannot reach the remote. Use git_pull, git_push or pull_request.");
    }
    if is_synced(&context.config, &context.agent) {
        bail!("Nothing was run: the notes are committed, pulled and pushed for you. To do it now, use sync_notes.");
    }
    Ok(())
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
        // In a task of its own, so that /stop does not leave it half done.
        let notes = context.notes.clone();
        let syncing = tokio::spawn(async move { sync::run(&notes, async {}).await });
        let report = context.stop.run_until_cancelled(syncing).await.context("The turn was stopped.")??;
        Ok(report.map_err(|error| anyhow!(sync::explain(&error)))?.to_string().into())
    }
}
