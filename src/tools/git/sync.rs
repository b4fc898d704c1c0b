//! `sync_notes`.

use anyhow::{Context, Result, anyhow, bail};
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
    let steps: Vec<Vec<_>> =
        command.split([';', '&', '|', '(', ')', '\n']).map(|it| it.split_whitespace().collect()).collect();
    let is_remote_work = |step: &Vec<&str>| matches!(step[..], ["git", "pull" | "push" | "fetch", ..]);
    let workspace = &context.agent.workspace;
    // Then it may be meant for another repository.
    let leaves = |step: &Vec<&str>| match step[..] {
        ["cd", ref words @ ..] => workspace.join(words.join(" ").trim_matches(['"', '\''])) != *workspace,
        _ => false,
    };
    if !steps.iter().any(is_remote_work) || steps.iter().any(leaves) {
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
        let syncing = sync::now(context.notes.clone(), sync::Asker::Evie);
        let report = context.stop.run_until_cancelled(syncing).await.context("The turn was stopped.")??;
        Ok(report.map_err(|error| anyhow!(sync::explain(&error)))?.to_string().into())
    }
}
