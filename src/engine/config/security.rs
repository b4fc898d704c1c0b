//! `[security]` and `[budget]`.

use std::time::Duration;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

use super::agent::Mode;
use crate::sys::timing;

/// For `deserialize_with`: reads a value as text, and parses that.
pub fn parsed<'de, D: Deserializer<'de>, T>(value: D, parse: impl FnOnce(&str) -> Result<T>) -> Result<T, D::Error> {
    parse(&String::deserialize(value)?).map_err(D::Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    parsed(value, timing::parse_duration)
}

/// When the agent must ask. A pattern is a tool's name, or `tool:argument`, with * as a wildcard.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Security {
    /// The default agent's.
    pub mode: Mode,
    /// No answer by then is a no.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    pub approval_timeout: Duration,
    /// Calls that always ask, such as "bash:*git push*".
    pub approve: Vec<String>,
    /// MCP and extension tools that need not ask.
    pub allow: Vec<String>,
    /// Calls whose results mark the conversation, besides those of MCP servers. "!mcp__home__*" is an exception.
    #[serde(deserialize_with = "with_usual_outside_content")]
    pub outside_content: Vec<String>,
}

impl Default for Security {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            approval_timeout: Duration::from_secs(300),
            approve: Vec::new(),
            allow: Vec::new(),
            outside_content: OUTSIDE_CONTENT.map(Into::into).into(),
        }
    }
}

const OUTSIDE_CONTENT: [&str; 2] = ["mcp__*", "read_mcp_resource"];

fn with_usual_outside_content<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    Ok(OUTSIDE_CONTENT.map(Into::into).into_iter().chain(Vec::deserialize(value)?).collect())
}

/// Once either is spent, jobs and guests wait until midnight.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// In US dollars.
    #[serde(deserialize_with = "dollars")]
    pub daily_cost: Option<f64>,
    pub daily_tokens: Option<u32>,
}

fn dollars<'de, D: Deserializer<'de>>(value: D) -> Result<Option<f64>, D::Error> {
    parsed(value, |text| {
        let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| *amount > 0.0);
        amount.with_context(|| format!("{text:?} must be an amount of US dollars, such as 0.50")).map(Some)
    })
}
