//! The tool `search_history`, which finds what was said earlier in a chat.

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        feature::Feature,
        log::transcript::TranscriptLine,
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
            tool_type::ToolType,
        },
        trust::Trust,
    },
    sys::{text, timing},
};

pub const FEATURE: Feature = Feature { tools: &[ToolType::of::<SearchHistory>()], ..Feature::EMPTY };

const NOTHING: &str = "Nothing found. Try fewer or other words.";
const MAX_HITS: usize = 15;
const MAX_WORDS: usize = 12;
const MAX_EXCERPT_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct SearchHistory {
    /// Words that must all occur
    query: String,
}

impl Tool for SearchHistory {
    const NAME: &str = "search_history";
    const DESCRIPTION: &str = "Search this chat's past, also before /new.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let is_shut_out = context.viewer.membership.as_ref().is_some_and(|view| view.is_in_group);
        ensure!(!is_shut_out, "A member cannot search a group's history.");
        Ok(Intent::lookup(self.query.to_lowercase()))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let query = self.query.to_lowercase();
        let words = query.split_whitespace().map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(MAX_WORDS).map(String::from).collect();
        let Some(first) = words.first().cloned() else { return Ok(NOTHING.into()) };
        let conversation = context.task.conversation.clone();
        let search =
            move |db: &Db| db.search(&conversation, &words.iter().map(String::as_str).collect::<Vec<_>>(), MAX_HITS);
        let hits = context.store.run(search).await?;
        let Some(trust) = hits.iter().map(|said| said.trust).min() else { return Ok(NOTHING.into()) };
        let line = |said: &TranscriptLine| {
            let time = timing::local(said.time, context.viewer.zone);
            format!("{time} {}: {}", said.speaker, excerpt(&said.text, &first))
        };
        Ok(Output { text: hits.iter().map(line).collect::<Vec<_>>().join("\n"), trust })
    }
}

/// The part of a long message around `word`.
fn excerpt(text: &str, word: &str) -> String {
    let before = text.to_lowercase().split_once(word).map_or(0, |(before, _)| before.chars().count());
    let skip = before.saturating_sub(MAX_EXCERPT_CHARS / 2);
    format!(
        "{}{}",
        if skip > 0 { "…" } else { "" },
        text::one_line(&text.chars().skip(skip).collect::<String>(), MAX_EXCERPT_CHARS)
    )
}
