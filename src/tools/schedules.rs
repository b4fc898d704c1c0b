//! `add_schedule`, `list_schedules` and `remove_schedule`. The daemon picks the target: this conversation.

use anyhow::{Context, Result};
use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use super::{Toolbox, argument};
use crate::{
    guard::policy::{Call, Effect},
    message::ScheduleAction,
    prompt_script::PromptSource,
    schedule::{Asked, Kind},
    scheduler::{self, Entry, asking},
    text, timing,
};

impl Toolbox {
    pub(super) async fn add_schedule(&mut self, input: &Value) -> Result<String> {
        let wish = asking::Wish::deserialize(input)?;
        let zone = self.config.zone;
        let asked = wish.validate(Utc::now(), zone).context("Refused")?;
        let effect = Effect::AddSchedule { is_plain_message: asked.kind == Kind::Message };
        let terms = self
            .authorise(Call { tool: "add_schedule", subject: &input.to_string(), effect }, &format!("{input:#}"))
            .await?;
        // The user has read and approved a prompt by now, but nobody has read a message.
        let asked = Asked { outside: terms.marked && asked.kind == Kind::Message, ..asked };
        let config = self.config.clone();
        let conversation = self.task.conversation.clone();
        let name = wish.name.clone();
        let first = self
            .app
            .store
            .run(move |db| asking::add(db, &config, &conversation, &name, &asked))
            .await
            .context("Refused")?;
        Ok(format!("Scheduled \"{}\". Next: {} ({zone}).", wish.name, timing::local(first, zone)))
    }

    async fn own_schedules(&self) -> Result<Vec<Entry>> {
        let config = self.config.clone();
        let conversation = self.task.conversation.clone();
        let mut entries = self.app.store.run(move |db| scheduler::entries(db, &config)).await?;
        entries.retain(|entry| entry.is_alive() && entry.target.as_ref() == Some(&conversation));
        Ok(entries)
    }

    pub(super) async fn list_schedules(&mut self) -> Result<String> {
        self.authorise_lookup("list_schedules", "").await?;
        let line = |entry: &Entry| {
            let text = match &entry.schedule.text {
                PromptSource::Literal(text) => text::one_line(text, 200),
                PromptSource::Script(_) => "written by a script".into(),
            };
            format!("{}; {text}", entry.describe(Utc::now(), self.config.zone))
        };
        let lines: Vec<_> = self.own_schedules().await?.iter().map(line).collect();
        Ok(if lines.is_empty() { "This chat has no schedules.".into() } else { lines.join("\n") })
    }

    pub(super) async fn remove_schedule(&mut self, input: &Value) -> Result<String> {
        let name = argument(input, "name")?.trim();
        let entry = self
            .own_schedules()
            .await?
            .into_iter()
            .find(|entry| entry.schedule.name.to_lowercase() == name.to_lowercase());
        let entry =
            entry.with_context(|| format!("This chat has no schedule named {name:?}; list_schedules shows them."))?;
        entry.check_removable()?;
        self.authorise(Call { tool: "remove_schedule", subject: name, effect: Effect::RemoveSchedule }, name).await?;
        let config = self.config.clone();
        self.app.store.run(move |db| asking::act(db, &config, &entry, ScheduleAction::Remove)).await
    }
}
