//! `move_note`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        files::edit::Editor,
        policy::Effect,
        tools::{
            permit::Permit,
            sharing,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{Trust, provenance::Provenance},
    },
    features::notes::{
        indexing::complete_index,
        moving::{PlannedMove, move_note, plan_move},
    },
    sys::sandbox::paths::Place,
};

#[derive(Deserialize, JsonSchema)]
pub struct MoveNote {
    /// Its name or path
    from: String,
    /// New name, path or folder/
    to: String,
}

impl Tool for MoveNote {
    const NAME: &str = "move_note";
    const DESCRIPTION: &str = "Move or rename a file or folder, and mend links.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let plan = self.plan(context).await?;
        let shared = match sharing::border(context).await? {
            Some(shared) if plan.to.starts_with(&shared) && plan.from.starts_with(&shared) => {
                let keeps_name = plan.to.file_name() == plan.from.file_name();
                let new = if keeps_name { plan.to.with_file_name("") } else { plan.to.clone() };
                Some(context.said().await?.provenance(&sharing::new_part(&new, &shared)))
            }
            // All that a private file holds would be shared.
            Some(shared) if plan.to.starts_with(&shared) || shared.starts_with(&plan.to) => Some(Provenance::Composed),
            _ => None,
        };
        let effect = Effect::Write { place: Place::Writable, is_unheld_memory: false, shared };
        let readers = if shared.is_some() { ", where the whole household reads it" } else { "" };
        let subject = format!("{} → {}", plan.from.display(), plan.to.display());
        Ok(Intent::new(effect, subject).saying(format!("move {} to {}{readers}", self.from, self.to)))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let agent = context.agent.clone();
        // No other writer should wait for a first indexing.
        context.notes.run(|notes| complete_index(notes).map(drop)).await?;
        let work = move |editor: &Editor| {
            let plan = plan_move(editor.notes, &agent, self.from.trim(), self.to.trim())?;
            move_note(editor.notes, editor, &agent, &plan)
        };
        Ok(permit.edit_any(context, work).await?.into())
    }
}

impl MoveNote {
    async fn plan(&self, context: &ToolContext) -> Result<PlannedMove> {
        [&self.from, &self.to].into_iter().try_for_each(|path| sharing::check_reach(context, path.trim()))?;
        let (agent, from, to) = (context.agent.clone(), self.from.clone(), self.to.clone());
        context.notes.run(move |notes| plan_move(notes, &agent, from.trim(), to.trim())).await
    }
}
