//! `agenda` and `tick_task`.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::days::make_agenda;
use crate::{
    engine::{
        files::{handle::Notes, scope::Scope},
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::{
        calendar,
        notes::{CheckboxEdit, FoundCheckbox, complete_index, open_checkboxes_with, was_ticked_on},
        reminders::visible_schedules,
    },
    sys::{
        markdown::checkbox::{self, Checkbox},
        text, timing,
        words::fold,
    },
};

const MAX_CHOICES: usize = 10;

#[derive(Deserialize, JsonSchema)]
pub struct Agenda {
    /// YYYY-MM-DD; default today
    from: Option<String>,
    /// The last day
    to: Option<String>,
}

impl Tool for Agenda {
    const NAME: &str = "agenda";
    const DESCRIPTION: &str = "List events, reminders, and due and overdue tasks.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(""))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let now = context.store.now();
        let today = timing::day(now, context.viewer.zone);
        let first = self.from.map_or(Ok(today), |day| checkbox::parse_day(&day, today))?;
        let last = self.to.map_or(Ok(first), |day| checkbox::parse_day(&day, today))?;
        let (agent, conversation) = (context.agent.clone(), context.task.conversation.clone());
        let make = move |notes: Notes| {
            let mut schedules = notes.store.run_blocking(|db| visible_schedules(db, notes.viewer))?;
            schedules.retain(|entry| entry.target.as_ref() == Some(&conversation));
            make_agenda(notes, &agent, &schedules, first, last, now)
        };
        let mut agenda = context.notes.run(make).await?;
        agenda.add_events(calendar::events(&context.viewer, first, last).await);
        Ok(Output { text: agenda.text_for_agent(), trust: agenda.trust })
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct TickTask {
    /// Words of its text
    task: String,
    /// Its note, if several match
    path: Option<String>,
}

impl Tool for TickTask {
    const NAME: &str = "tick_task";
    const DESCRIPTION: &str = "Tick a checkbox. A 🔁 task gets its next occurrence.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let found = self.find(context).await?;
        // A model that repeats its call must not tick the next occurrence too.
        let today = timing::day(context.store.now(), context.viewer.zone);
        let Checkbox { due, scheduled, alarm, .. } = found.checkbox;
        let is_ahead = due.or(scheduled).map(|date| date.day).or(alarm.map(|alarm| alarm.date())) > Some(today);
        let same = found.clone();
        let is_repeated = is_ahead && context.notes.run(move |notes| was_ticked_on(notes, &same, today)).await?;
        ensure!(!is_repeated, "It has been ticked today already. The one that is open is its next occurrence.");
        Ok(Intent::write_file(context, found.path, &format!("Tick: {}", found.checkbox.line.trim()))
            .await?
            .sharing(None))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let found = self.find(context).await?;
        ensure!(found.path == permit.path()?, "The notes have changed meanwhile. Try again.");
        let title = text::one_line(&found.checkbox.text, 200);
        let remark = permit.edit(context, move |editor, _| CheckboxEdit::Tick.make(editor, &found)).await?;
        Ok(format!("Ticked \"{title}\".{remark}").into())
    }
}

impl TickTask {
    async fn find(&self, context: &ToolContext) -> Result<FoundCheckbox> {
        let (Self { task, path }, agent) = (self.clone(), context.agent.clone());
        let find = move |notes: Notes| {
            let scope = Scope::of(notes.viewer, &agent)?;
            complete_index(notes)?;
            // The model may give the whole line.
            let wanted =
                Checkbox::parse(&task).or_else(|| Checkbox::parse(&format!("- [ ] {task}"))).map_or(task, |it| it.text);
            let mut all = open_checkboxes_with(notes, &wanted)?;
            let is_in_its_note = |it: &FoundCheckbox| {
                path.as_ref().is_none_or(|path| fold(&it.path.to_string_lossy()).contains(&fold(path)))
            };
            all.retain(|it| scope.includes(&it.path) && is_in_its_note(it));
            let is_exact = |it: &FoundCheckbox| fold(&it.checkbox.text) == fold(&wanted);
            if all.iter().any(is_exact) {
                all.retain(is_exact);
            }
            // Of the same task several times in one note, the one that is due first is meant.
            all.sort_by_key(|it| (it.path.clone(), it.checkbox.text.clone(), it.checkbox.due, it.checkbox.alarm));
            all.dedup_by(|next, first| next.path == first.path && next.checkbox.text == first.checkbox.text);
            let choices = all
                .iter()
                .take(MAX_CHOICES)
                .map(|it| format!("\n{} ({})", text::one_line(&it.checkbox.text, 100), scope.shown(&it.path)));
            let outside = notes.outside_files()?;
            let trust =
                all.iter().map(|it| outside.trust_of_line(&it.path, &it.checkbox.line)).min().unwrap_or_default();
            Ok((choices.collect::<String>(), trust, all))
        };
        let (choices, trust, mut all) = context.notes.run(find).await?;
        context.reveal(&choices, trust).await?;
        match all.pop() {
            None => bail!("No open checkbox has all those words. Try fewer, or find it with search_notes."),
            Some(found) if all.is_empty() => Ok(found),
            Some(_) => bail!("Several match. Give more words, or the path:{choices}"),
        }
    }
}
