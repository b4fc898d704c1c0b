//! `notes.task_digest`.

use anyhow::{Context, Result};
use chrono::NaiveTime;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{Config, check::Check, feature_settings::FeatureSettings},
        people::profile::Membership,
    },
    sys::markdown::checkbox,
};

#[derive(Clone, Default)]
pub struct AgendaSettings {
    pub task_digest: Option<NaiveTime>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Written {
    /// When to send the day's due checkboxes, such as "08:00".
    task_digest: Option<String>,
}

impl FeatureSettings for AgendaSettings {
    type Written = Written;

    const IS_IN_NOTES: bool = true;

    fn check(written: Written, check: &Check, _: &mut Config) -> Self {
        Self { task_digest: check.parse("task_digest", &written.task_digest, time_of_day) }
    }

    fn for_member(&self, _: &Membership) -> Self {
        self.clone()
    }
}

fn time_of_day(text: &str) -> Result<NaiveTime> {
    checkbox::parse_clock(text).with_context(|| format!("{text:?} is not a time of day; write it as \"08:00\""))
}
