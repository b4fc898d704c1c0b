//! `search_notes`.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        tools::{
            permit::Permit,
            tool::{Audience, Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::notes::{
        query::Query,
        search::{FoundNotes, SearchLimits, search},
    },
    sys::markdown::passage::Passage,
};

const LIMITS: SearchLimits = SearchLimits { hits: 6, listed: 60, patience: Some(Duration::from_secs(5)) };

#[derive(Deserialize, JsonSchema)]
pub struct SearchNotes {
    /// Words or a question. Filters: tag:x folder:"a b" title:x date:2027-03 after: before:
    #[serde(default)]
    query: String,
}

impl Tool for SearchNotes {
    const NAME: &str = "search_notes";
    const DESCRIPTION: &str = "Search notes and documents. Without words, lists the folder or the latest files.";
    const RESULT: Trust = Trust::Own;
    const AUDIENCE: Audience = Audience::Everybody;

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(&self.query))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let results = search(&context.notes, &context.agent, &Query::parse(&self.query)?, LIMITS).await?;
        let show = |found: &FoundNotes| {
            let quote = |passage: &Passage| format!("== {}\n{}", found.place(passage), passage.text);
            found.passages.iter().map(quote).collect::<Vec<_>>().join("\n")
        };
        // A model that misnames the argument must not take a list for hits.
        let heading = if self.query.is_empty() { "No query was given, so these are the latest files:\n" } else { "" };
        Ok(Output { text: format!("{heading}{}", results.text(show)), trust: results.trust })
    }
}
