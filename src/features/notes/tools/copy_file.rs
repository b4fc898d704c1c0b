//! `copy_file`, for members. Everybody else has the shell.

use anyhow::{Result, ensure};
use rustix::fs::OFlags;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::agent::Agent,
        files::{edit::present::Wanted, handle::Notes, scope::Scope},
        people::viewer::Viewer,
        tools::{
            permit::Permit,
            sharing,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes::moving::file_meant,
    sys::safe_fs,
};

#[derive(Clone, Deserialize, JsonSchema)]
pub struct CopyFile {
    /// Its name or path
    from: String,
    /// New path, or folder/
    to: String,
}

impl Tool for CopyFile {
    const NAME: &str = "copy_file";
    const DESCRIPTION: &str = "Copy a file, such as into or out of the shared folder.";
    const RESULT: Trust = Trust::Own;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        viewer.member().map(|_| Self::DESCRIPTION.into())
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        [&self.from, &self.to].into_iter().try_for_each(|path| sharing::check_reach(context, path.trim()))?;
        let (call, agent) = (self.clone(), context.agent.clone());
        let find = move |notes: Notes| {
            let scope = Scope::of(notes.viewer, &agent)?;
            let from = file_meant(notes, &scope, call.from.trim())?;
            ensure!(from.is_file(), "{} is a folder. Copy its files one by one.", call.from);
            let mut to = scope.base.join(call.to.trim());
            if call.to.ends_with('/') || to.is_dir() {
                to.extend(from.file_name());
            }
            Ok((scope.shown(&from), scope.shown(&to)))
        };
        let (from, to) = context.notes.run(find).await?;
        let writing = Intent::write_file(context, &to, &format!("A copy of {from}")).await?;
        Ok(Intent::read_file(context, &from).await?.and(writing.saying(format!("copy {from} to {to}"))))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let (agent, to) = (context.agent.clone(), permit.path()?.to_owned());
        let open = move |notes: Notes| {
            let scope = Scope::of(notes.viewer, &agent)?;
            let from = file_meant(notes, &scope, self.from.trim())?;
            Ok((safe_fs::open(&from, OFlags::RDONLY)?, notes.outside_files()?.trust_of(&from), scope.shown(&to)))
        };
        let (file, trust, to) = context.notes.run(open).await?;
        // The copy then counts as outside content too.
        context.lower_trust(trust).await?;
        permit.create(context, Wanted::Copy { of: file, mode: None }).await?;
        Ok(format!("Copied to {to}.").into())
    }
}
