//! `[[schedule]]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::schedule::{Kind, Schedule, ScheduleSetup};
use crate::engine::{
    config::{
        Config,
        check::Check,
        feature_settings::FeatureSettings,
        tables::{Placed, Unread, repeated},
    },
    people::profile::KnownJob,
};

#[derive(Clone, Default)]
pub struct ReminderSettings {
    pub schedules: Vec<Schedule>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    #[schemars(with = "Vec<ScheduleSetup>")]
    schedule: Unread,
}

impl FeatureSettings for ReminderSettings {
    type Written = Written;

    fn check(written: Written, check: &Check, config: &mut Config) -> Self {
        let mut schedules = Vec::new();
        for Placed { table, check, number } in
            repeated::<ScheduleSetup>(check, &config.env, "schedule", &written.schedule)
        {
            let Some(schedule) = table.check(&check, config.owner.zone, &format!("schedule-{number}")) else {
                continue;
            };
            if schedule.name == "system" {
                check.problem("name", "\"system\" names the system prompt; choose another name");
            }
            if let Kind::Prompt { overrides, .. } = &schedule.kind {
                config.owner.jobs.push(KnownJob { table: "schedule", overrides: overrides.clone() });
            }
            schedules.push(schedule);
        }
        check.unique("schedule", schedules.iter().map(|schedule| &schedule.name));
        Self { schedules }
    }

    fn verify(&self, check: &Check, config: &Config) {
        for timer in self.schedules.iter().filter(|schedule| schedule.kind == Kind::Timer) {
            let (name, topic) = (&timer.name, timer.topic());
            if !config.heard_topics.iter().any(|pattern| pattern.matches(&topic)) {
                let advice = format!("give it a prompt or a message, or add a route on {topic}");
                check.problem("schedule", format!("{name:?} does nothing; {advice}"));
            }
        }
    }
}
