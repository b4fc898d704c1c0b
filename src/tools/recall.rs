//! `search_history`.

use anyhow::Result;
use serde_json::Value;

use super::{Toolbox, argument};
use crate::{
    store::{Db, Said},
    text, timing,
};

const MAX_HITS: usize = 15;
const MAX_WORDS: usize = 12;
const MAX_EXCERPT_CHARS: usize = 500;

impl Toolbox {
    pub(super) async fn search_history(&mut self, input: &Value) -> Result<String> {
        let query = argument(input, "query")?.to_lowercase();
        self.authorise_lookup("search_history", &query).await?;
        let words =
            query.split_whitespace().map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()).to_owned());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).take(MAX_WORDS).collect();
        let conversation = self.task.conversation.clone();
        let first = words.first().cloned().unwrap_or_default();
        let search =
            move |db: &Db| db.search(&conversation, &words.iter().map(String::as_str).collect::<Vec<_>>(), MAX_HITS);
        let hits = if first.is_empty() { Vec::new() } else { self.app.store.run(search).await? };
        if hits.iter().any(|said| said.outside) {
            self.mark().await?;
        }
        let line = |said: &Said| {
            format!("{} {}: {}", timing::local(said.time, self.config.zone), said.speaker, excerpt(&said.text, &first))
        };
        Ok(if hits.is_empty() {
            "Nothing found. Try fewer or other words.".into()
        } else {
            hits.iter().map(line).collect::<Vec<_>>().join("\n")
        })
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
