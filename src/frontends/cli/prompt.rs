//! `evie prompt`. A script's failure is logged with its stderr, which is how it shows here.

use anyhow::{Context, Result};

use crate::{
    engine::{files::presence, people::viewer::Viewer, store::Store},
    features::reminders::{self, visible_schedules},
    prompt_script::{self, Trigger},
    sys::text,
};

pub async fn run(viewer: &Viewer, name: &str) -> Result<()> {
    presence::create_workspaces(viewer, &Store::inspect(&viewer.config.state_dir)?)?;
    let (source, context) = if name == "system" {
        (viewer.system_prompt.clone(), viewer.prompt_context(Trigger::SystemPrompt, None))
    } else {
        let entries = Store::inspect(&viewer.config.state_dir)?.run_blocking(|db| visible_schedules(db, viewer))?;
        let names = entries.iter().map(|entry| entry.schedule.name.as_str()).chain(["system"]);
        let hint = text::nearest(name, names)
            .map_or("use system, or a schedule's name".into(), |near| format!("did you mean {near}?"));
        let entry = entries.iter().find(|entry| entry.is_named(name));
        let entry = entry.with_context(|| format!("there is no prompt named {name:?}; {hint}"))?;
        // A timer has no text.
        let Some(text) = entry.schedule.text() else { return Ok(say!("")?) };
        (text.clone(), reminders::prompt_context(viewer, entry))
    };
    Ok(say!("{}", prompt_script::resolve(&source, &context).await?)?)
}
