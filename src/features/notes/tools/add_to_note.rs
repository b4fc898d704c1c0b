//! `add_to_note`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        files::{
            authors::outside::is_wordy,
            edit::{Editor, present::Wanted},
            handle::Notes,
            scope::Scope,
        },
        policy::Effect,
        tools::{
            permit::Permit,
            sharing,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes::{daily, links::file_to_change, vault_settings::VaultSettings},
    sys::{
        blocking,
        markdown::{
            checkbox,
            note::{self, Note},
        },
        portable, replace, safe_fs, text,
    },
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
    exists: bool,
}

const MAX_COMPARED_BYTES: u64 = 1_000_000;
const MOVED: &str = "Nothing was added: the note has just been moved or deleted. Try again.";

impl Tool for AddToNote {
    const NAME: &str = "add_to_note";
    const DESCRIPTION: &str = "Append to a note, and create it if needed.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let heading = self.heading.as_ref().map(|heading| format!("Under {heading}:\n")).unwrap_or_default();
        let Target { path, .. } = self.target(context).await?;
        let intent = Intent::write_file(context, path, &(heading + &self.text)).await?;
        let Effect::Write { shared: Some(_), .. } = intent.effect else { return Ok(intent) };
        // A heading that is there already is no new text.
        let real = intent.file.clone().unwrap_or_default();
        let old = text::decode_file(
            &blocking::run(move || safe_fs::read(&real, MAX_COMPARED_BYTES).unwrap_or_default()).await?,
        );
        let (at, addition) = daily::insertion(&old, self.heading.as_deref(), &self.text);
        let mut new = old.clone();
        new.insert_str(at, &addition);
        intent.changing(context, old, new).await
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let Target { path, template, exists } = self.target(context).await?;
        let named = context.agent.workspace.join(&path);
        let add = move |editor: &Editor, real: &Path| {
            ensure!(safe_fs::real_path(&safe_fs::as_stored(&named))? == real, MOVED);
            let mut was_there = false;
            editor.edit(real, |note| {
                was_there = note.is_some();
                if exists && !was_there {
                    bail!(MOVED);
                }
                let mut note = note.unwrap_or(template.as_bytes()).to_vec();
                let is_text = !note.contains(&0) && (self.text.is_ascii() || str::from_utf8(&note).is_ok());
                ensure!(
                    is_text,
                    "{} is not UTF-8 text, so this would damage it.",
                    real.file_name().unwrap_or_default().display()
                );
                let (at, addition) =
                    daily::insertion(&text::decode_in_place(&note), self.heading.as_deref(), &self.text);
                note.splice(at..at, addition.into_bytes());
                Ok(Wanted::bytes(note))
            })?;
            Ok((was_there, Note::parse(&self.text).checkboxes.values().any(|checkbox| checkbox.is_unreadable)))
        };
        let (exists, is_unreadable) = permit.edit(context, add).await?;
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
        let (agent, turn) = (context.agent.clone(), context.task.id);
        let name = self.path.as_deref().unwrap_or("today").trim().to_owned();
        sharing::check_reach(context, &name)?;
        let now = context.store.now().with_timezone(&context.viewer.zone).naive_local();
        let find = move |notes: Notes| {
            let scope = Scope::of(notes.viewer, &agent)?;
            let settings = VaultSettings::read(notes.viewer, &scope.base);
            let is_only_a_day = !name.contains(char::is_alphabetic)
                || ["today", "tomorrow", "yesterday"].contains(&&*name.to_lowercase());
            let day = if is_only_a_day { checkbox::parse_day(&name, now.date()).ok() } else { None };
            let time = day.map_or(now, |day| day.and_time(now.time()));
            let path = if day.is_some() { settings.daily_note(time) } else { note_named(notes, &scope, &name)? };
            // The model may also give a daily note's path.
            let time = day.or(checkbox::find_date(&name)).map_or(now, |day| day.and_time(now.time()));
            let template =
                if path == settings.daily_note(time) { settings.new_daily_text(&scope, time) } else { String::new() };
            let real = safe_fs::real_path(&safe_fs::as_stored(&scope.base.join(&path)))?;
            let fitted = notes.fitted(&real)?;
            let path = if fitted == real { path } else { scope.shown(&fitted).into() };
            replace::wait_until_back(&fitted);
            let exists = fitted.exists();
            // A second note under the old name would split the list, and nobody would notice.
            if !exists
                && day.is_none()
                && let Some(moved) = notes.moved_away(&fitted, Some(turn))?.filter(|it| scope.includes(it))
                && (!is_wordy(&moved) || notes.outside_files()?.trust_of(&moved) == Trust::Own)
            {
                bail!(
                    "Nothing was added: {name} has been moved to {}. Add to that, or begin a new note with write.",
                    scope.shown(&moved)
                );
            }
            Ok(Target { path, template, exists })
        };
        context.notes.run(find).await
    }
}

fn note_named(notes: Notes, scope: &Scope, name: &str) -> Result<PathBuf> {
    let has_ending = note::is_markdown(name) || name.ends_with(".txt") || name.ends_with(".org");
    let refusal = format!("{name} is not a note. Use edit to change it.");
    ensure!(has_ending || !scope.base.join(name).is_file(), refusal);
    let path = if has_ending { name.to_owned() } else { format!("{name}.md") };
    // It may have been made under the name that every device can hold.
    let fitted = || file_to_change(notes, scope, &portable::name(&path));
    let found = file_to_change(notes, scope, &path)?.map_or_else(fitted, |found| Ok(Some(found)))?.unwrap_or(path);
    ensure!(has_ending || note::is_markdown(&found), refusal);
    Ok(found.trim_start_matches("./").into())
}
