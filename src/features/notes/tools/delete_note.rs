//! `delete_note`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        files::{
            edit::{Editor, present::Wanted},
            handle::Notes,
            scope::Scope,
            workspace::Workspace,
        },
        tools::{
            permit::Permit,
            sharing,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes::moving::file_meant,
};

#[derive(Deserialize, JsonSchema)]
pub struct DeleteNote {
    /// Its name or path
    path: String,
}

impl Tool for DeleteNote {
    const NAME: &str = "delete_note";
    const DESCRIPTION: &str = "Delete a file.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let (agent, name) = (context.agent.clone(), self.path.trim().to_owned());
        sharing::check_reach(context, &name)?;
        let find = move |notes: Notes| {
            let scope = Scope::of(notes.viewer, &agent)?;
            let real = file_meant(notes, &scope, &name)?;
            // Everybody else has the shell for that.
            let is_members = notes.viewer.is_member() && Workspace::all(notes.viewer)?.iter().all(|it| it.root != real);
            ensure!(is_members || !real.is_dir(), "{name} is a folder. Delete its files one by one, or use bash.");
            match Workspace::holding(notes.viewer, &real)? {
                Some((_, path)) if !notes.viewer.notes.excludes(path) => Ok(scope.shown(&real)),
                _ => bail!(
                    "{name} is not in the history, so this could not be undone. If the user still wants it, use bash."
                ),
            }
        };
        let path = context.notes.run(find).await?;
        Ok(Intent::write_file(context, &path, "Delete it.").await?.sharing(None).saying(format!("delete {path}")))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let agent = context.agent.clone();
        let delete = move |editor: &Editor, real: &Path| {
            let path = Scope::of(editor.notes.viewer, &agent)?.shown(real);
            if real.is_dir() {
                editor.remove_folder(real)?;
                return Ok(format!("Deleted {path}, with all that was in it."));
            }
            ensure!(
                editor.write(real, |_| Ok(Wanted::Gone))?,
                "{path} has just been moved or deleted by somebody else."
            );
            Ok(format!("Deleted {path}."))
        };
        Ok(permit.edit(context, delete).await?.into())
    }
}
