//! `add_to_note`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    permit::Permit,
    tool::{Intent, Output, Tool, ToolContext},
};
use crate::{
    domain::{
        trust::Trust,
        vault::{
            checkbox, daily,
            note::{self, Note},
        },
    },
    notes::{
        Notes,
        vault::{Scope, VaultSettings},
    },
    sys::text,
};

#[derive(Deserialize, JsonSchema)]
pub struct AddToNote {
    /// Markdown
    text: String,
    /// A note, or a date for its daily note; default today
    path: Option<String>,
    /// The section to add to
    heading: Option<String>,
}

/// The note that a call means.
struct Target {
    /// From the agent's workspace.
    path: PathBuf,
    /// What it starts as, if it is new.
    template: String,
}

impl Tool for AddToNote {
    const NAME: &str = "add_to_note";
    const DESCRIPTION: &str = "Append to a note, and create it if needed.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let heading = self.heading.as_ref().map(|heading| format!("Under {heading}:\n")).unwrap_or_default();
        Intent::write_file(context, self.target(context).await?.path, &(heading + &self.text)).await
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let Target { path, template } = self.target(context).await?;
        let exists = tokio::fs::try_exists(permit.path()?).await?;
        let mut note = if exists { permit.read_file().await? } else { template.into_bytes() };
        let is_text = !note.contains(&0) && (self.text.is_ascii() || str::from_utf8(&note).is_ok());
        ensure!(is_text, "{} is not UTF-8 text, so this would damage it.", path.display());
        let (at, addition) = daily::insertion(&text::decode_in_place(&note), self.heading.as_deref(), &self.text);
        note.splice(at..at, addition.into_bytes());
        permit.write_file(context, note).await?;
        let is_unreadable = Note::parse(&self.text).checkboxes.values().any(|checkbox| checkbox.is_unreadable);
        let warning = if is_unreadable {
            " A date in it cannot be read, so it will not ring. Edit it to ⏰ YYYY-MM-DD HH:MM."
        } else {
            ""
        };
        Ok(format!("{} {}.{warning}", if exists { "Added to" } else { "Created" }, path.display()).into())
    }
}

impl AddToNote {
    async fn target(&self, context: &ToolContext) -> Result<Target> {
        let agent = context.agent.clone();
        let name = self.path.as_deref().unwrap_or("today").trim().to_owned();
        let now = context.store.now().with_timezone(&context.config.zone).naive_local();
        let find = move |notes: Notes| {
            let scope = Scope::of(notes.config, &agent)?;
            let settings = VaultSettings::read(notes.config, &scope.base);
            let is_only_a_day = !name.contains(char::is_alphabetic)
                || ["today", "tomorrow", "yesterday"].contains(&&*name.to_lowercase());
            let day = checkbox::parse_day(&name, now.date()).ok().filter(|_| is_only_a_day);
            let time = day.map_or(now, |day| day.and_time(now.time()));
            let path = if day.is_some() { settings.daily_note(time) } else { note_named(notes, &scope, &name)? };
            // The model may also give a daily note's path.
            let time = day.or(checkbox::find_date(&name)).map_or(now, |day| day.and_time(now.time()));
            let template =
                if path == settings.daily_note(time) { settings.new_daily_text(&scope, time) } else { String::new() };
            Ok(Target { path, template })
        };
        context.notes.run(find).await
    }
}

fn note_named(notes: Notes, scope: &Scope, name: &str) -> Result<PathBuf> {
    let has_ending = note::is_markdown(name) || name.ends_with(".txt") || name.ends_with(".org");
    let refusal = format!("{name} is not a note. Use edit to change it.");
    ensure!(has_ending || !scope.base.join(name).is_file(), refusal);
    let path = if has_ending { name.to_owned() } else { format!("{name}.md") };
    let found = notes.file_named(scope, &path)?.unwrap_or(path);
    ensure!(has_ending || note::is_markdown(&found), refusal);
    Ok(found.into())
}
