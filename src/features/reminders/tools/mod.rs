//! The tools for schedules. Each sees only its own conversation's.

pub mod add;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{changes, list::ScheduleEntry, visible::visible_schedules};
use crate::{
    engine::{
        config::prompt::PromptSource,
        log::{conversation::Conversation, transcript::BUTTON},
        people::{names, viewer::Viewer},
        policy::{Asks, Effect},
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    sys::{text, timing},
};

const MAX_PRESSES: usize = 15;

fn own_schedules(db: &Db, viewer: &Viewer, conversation: &Conversation) -> Result<Vec<ScheduleEntry>> {
    let conversation = db.current(conversation)?;
    let mut entries = visible_schedules(db, viewer)?;
    entries.retain(|entry| entry.is_alive() && entry.target.as_ref() == Some(&conversation));
    Ok(entries)
}

/// One that was made in this chat.
fn find(db: &Db, viewer: &Viewer, conversation: &Conversation, name: &str) -> Result<ScheduleEntry> {
    let entry = own_schedules(db, viewer, conversation)?.into_iter().find(|entry| entry.is_named(name.trim()));
    let entry =
        entry.with_context(|| format!("This chat has no schedule named {name:?}; list_schedules shows them."))?;
    entry.check_removable().map(|()| entry)
}

#[derive(Deserialize, JsonSchema)]
pub struct ListSchedules {}

impl Tool for ListSchedules {
    const NAME: &str = "list_schedules";
    const DESCRIPTION: &str = "List this chat's schedules, and what was done or snoozed.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(""))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let (viewer, conversation) = (context.viewer.clone(), context.task.conversation.clone());
        context.store.run(move |db| list(db, &viewer, &conversation)).await
    }
}

fn list(db: &Db, viewer: &Viewer, conversation: &Conversation) -> Result<Output> {
    let entries = own_schedules(db, viewer, conversation)?;
    let presses = db.said_by(conversation, BUTTON, MAX_PRESSES)?;
    let mut lines = Vec::from_iter(entries.is_empty().then(|| "This chat has no schedules.".to_owned()));
    for entry in &entries {
        let text = match entry.schedule.text() {
            Some(PromptSource::Literal(text)) => text::one_line(text, 200),
            Some(PromptSource::Script(_)) => "written by a script".into(),
            None => "only for a route".into(),
        };
        let to = entry.recipient().map(|chat| names::name_of(db, &viewer.config, Some(chat))).transpose()?;
        let to = to.map(|name| format!("to {name}: ")).unwrap_or_default();
        lines.push(format!("{}; {to}{text}", entry.describe(db.now, viewer.zone)));
    }
    lines.extend((!presses.is_empty()).then(|| "The user's latest presses; search_history finds earlier ones:".into()));
    lines.extend(presses.iter().map(|press| format!("{} {}", timing::local(press.time, viewer.zone), press.text)));
    let trust = entries.iter().map(|entry| entry.trust).chain(presses.iter().map(|press| press.trust)).min();
    Ok(Output { text: lines.join("\n"), trust: trust.unwrap_or_default() })
}

#[derive(Deserialize, JsonSchema)]
pub struct RemoveSchedule {
    /// Its name
    name: String,
}

impl Tool for RemoveSchedule {
    const NAME: &str = "remove_schedule";
    const DESCRIPTION: &str = "Remove a schedule.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let (viewer, conversation, name) =
            (context.viewer.clone(), context.task.conversation.clone(), self.name.clone());
        let entry = context.store.run(move |db| find(db, &viewer, &conversation, &name)).await?;
        Ok(Intent::new(Effect::Later(Asks::Never), self.name.trim())
            .saying(format!("remove the schedule \"{}\"", entry.title())))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let (viewer, task) = (context.viewer.clone(), context.task.clone());
        let remove = move |db: &Db| {
            let entry = find(db, &viewer, &task.conversation, &self.name)?;
            let (id, said) = (entry.ensure_row(db)?, entry.remove(db)?);
            changes::record(db, &viewer, task.root(), id, Some(&entry)).map(|_| said)
        };
        Ok(context.store.run(remove).await?.into())
    }
}
