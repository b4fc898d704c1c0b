//! A schedule: when, for whom, and what.

use std::{path::PathBuf, time::Duration};

use chrono::{NaiveTime, TimeDelta};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::series::{Bounds, Series};
use crate::{
    engine::{
        config::{
            check::Check,
            prompt::PromptSource,
            values::{ScriptPath, WrittenPrompt},
        },
        log::conversation::Conversation,
        queue::task::{JobRights, Overrides},
    },
    sys::{
        clock::Clock,
        template::Template,
        timing::{self, Time, Timing},
    },
};

const MAX_COUNT: u32 = 1000;

/// `[[schedule]]`. It needs one of cron, every and at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSetup {
    /// Its progress and its pause are kept under this name.
    pub name: Option<String>,
    /// Five fields, such as "30 7 * * MON-FRI".
    pub cron: Option<String>,
    /// A duration, such as "2h". Days, weeks, months and years keep the local time of day.
    pub every: Option<String>,
    /// One time, such as "2027-03-01 17:00".
    pub at: Option<String>,
    /// With every, the first time. With cron, the earliest.
    pub start: Option<String>,
    /// The last day, or the latest time.
    pub until: Option<String>,
    /// It ends after this many times, up to 1000.
    pub count: Option<u32>,
    /// A message is sent again at this interval, until Done is pressed.
    pub until_done: Option<String>,
    /// For its times, if not the top level's.
    pub timezone: Option<String>,
    /// Asked of the agent.
    pub prompt: Option<WrittenPrompt>,
    /// Sent as it is.
    pub message: Option<WrittenPrompt>,
    /// The Telegram chat, if not the owner's.
    pub chat_id: Option<i64>,
    /// A topic in that chat.
    pub topic: Option<i32>,
    /// A script that exits with 0 to go on, and with 1 to skip this run.
    pub only_if: Option<ScriptPath>,
    /// Run once, late, what was missed.
    pub catch_up: Option<bool>,
    /// "new" runs it in a fresh session.
    pub session: Option<SessionChoice>,
    /// Another model. It implies a fresh session.
    pub model: Option<String>,
    /// Another agent. It implies a fresh session.
    pub agent: Option<String>,
    /// Makes the prompt a job in this [[repo]], which ends in a pull request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// Evie adds today's agenda and the unread mail to the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brief: Option<bool>,
    /// A note that also gets the result.
    pub save_to: Option<String>,
    /// Its shell has the network without asking.
    pub network: Option<bool>,
    /// Its turn may add and remove schedules.
    pub may_schedule: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionChoice {
    Chat,
    New,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub name: String,
    /// False if its name only tells its place in the config.
    pub is_named: bool,
    pub timing: Timing,
    pub bounds: Bounds,
    pub zone: Tz,
    /// The interval at which its message is repeated.
    pub until_done: Option<Duration>,
    /// `None` is the owner's private chat.
    pub target: Option<Conversation>,
    pub kind: Kind,
    /// A script that decides whether this occurrence goes on.
    pub only_if: Option<PathBuf>,
    pub catch_up: bool,
    /// The features add what is on today to its prompt.
    pub is_brief: bool,
    /// A template for the path of the note that also gets the result.
    pub save_to: Option<Template>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// Asked of the agent.
    Prompt { text: PromptSource, overrides: Overrides, grants: JobRights },
    /// Sent as it is.
    Message(PromptSource),
    /// It only publishes its event, for a route.
    Timer,
}

impl Schedule {
    /// `since` is when it was made, or first loaded.
    pub fn series(&self, since: Time) -> Series<'_> {
        Series::new(&self.timing, self.zone, self.bounds, since)
    }

    /// Where each occurrence is published.
    pub fn topic(&self) -> String {
        format!("timer/{}", self.name)
    }

    pub fn text(&self) -> Option<&PromptSource> {
        match &self.kind {
            Kind::Prompt { text, .. } | Kind::Message(text) => Some(text),
            Kind::Timer => None,
        }
    }

    pub fn is_prompt(&self) -> bool {
        matches!(self.kind, Kind::Prompt { .. })
    }
}

impl ScheduleSetup {
    pub fn check(&self, check: &Check, default_zone: Tz, default_name: &str) -> Option<Schedule> {
        if self.name.as_ref().is_some_and(|name| name.contains(['/', '+', '#'])) {
            check.problem("name", "a name cannot hold /, + or #, because it becomes part of a topic");
        }
        let zone = check.parse("timezone", &self.timezone, timing::parse_zone).unwrap_or(default_zone);
        let timing = self.timing(check, zone);
        let bounds = self.bounds(check, zone);
        let until_done = check.duration("until_done", &self.until_done);
        if until_done.is_some_and(|pause| pause < Duration::from_secs(1)) {
            check.problem("until_done", "must be a second or more");
        }
        if until_done.is_some() {
            check.require("message", &self.message, "only a message has a Done button, which until_done waits for");
        }
        let kind = self.kind(check);
        let target = check.target(self.chat_id, self.topic);
        let only_if = check.script("only_if", &self.only_if);
        let save_to = check.parse("save_to", &self.save_to, Template::parse_path);
        Some(Schedule {
            name: self.name.clone().unwrap_or(default_name.into()),
            is_named: self.name.is_some(),
            timing: timing?,
            bounds,
            until_done,
            zone,
            target,
            kind: kind?,
            only_if,
            catch_up: self.catch_up.unwrap_or(true),
            is_brief: self.brief == Some(true),
            save_to,
        })
    }

    fn timing(&self, check: &Check, zone: Tz) -> Option<Timing> {
        let written = [check.has("cron", &self.cron), check.has("every", &self.every), check.has("at", &self.at)];
        if written.into_iter().filter(|is_written| *is_written).count() != 1 {
            check.table_problem("needs exactly one of cron, every, at");
        }
        let now = Clock::system().now();
        let cron = check.parse("cron", &self.cron, |text| Timing::cron(text, now));

        let every = check.parse("every", &self.every, Timing::every);
        if matches!(every, Some(Timing::Every(period)) if period < Duration::from_secs(1)) {
            check.problem("every", "must be a second or more");
        }
        let at = check.parse("at", &self.at, |text| timing::parse_time(text, zone));
        if at.is_some_and(|time| time < now) {
            check.warn("at", "is in the past; unless it is still owed, it can be removed");
        }
        let timing = cron.or(every).or(at.map(Timing::At));
        if timing.is_none() {
            check.warn("", "has no time, so it never runs");
        }
        timing
    }

    fn bounds(&self, check: &Check, zone: Tz) -> Bounds {
        let (midnight, last_second) = (NaiveTime::MIN, NaiveTime::MIN - TimeDelta::seconds(1));
        let start = check.parse("start", &self.start, |text| timing::parse_time_or_day(text, midnight, zone));
        let until = check.parse("until", &self.until, |text| timing::parse_time_or_day(text, last_second, zone));
        let bounds = Bounds { start, until, count: self.count.filter(|count| *count <= MAX_COUNT) };
        if self.count > Some(MAX_COUNT) {
            check.problem("count", format!("can be {MAX_COUNT} at most; for more, use until"));
        }
        if start.zip(until).is_some_and(|(start, until)| until < start) {
            // Only a warning: a stored schedule can come to this by a change of zone.
            check.warn("until", "is before start, so it never runs");
        }
        if self.at.is_some() && bounds != Bounds::default() {
            check.problem("at", "fires once, so it takes no start, until or count; use those with cron or every");
        }
        bounds
    }

    fn kind(&self, check: &Check) -> Option<Kind> {
        let prompt = check.prompt("prompt", &self.prompt);
        let message = check.prompt("message", &self.message);
        let mut overrides = check.overrides(&self.agent, &self.repo, &self.model);
        if self.repo.is_some() {
            check.require("prompt", &self.prompt, "say what the job in the repo is to do");
        }
        let grants = JobRights { network: self.network == Some(true), may_schedule: self.may_schedule == Some(true) };
        check.privileged("network", grants.network);
        check.privileged("may_schedule", grants.may_schedule);
        match (check.has("prompt", &self.prompt), check.has("message", &self.message)) {
            (false, false) => Some(Kind::Timer),
            (true, false) => {
                // In the chat's own session, any outside content there would make the network ask again.
                overrides.fresh_session |= self.session == Some(SessionChoice::New) || grants.network;
                Some(Kind::Prompt { text: prompt?, overrides, grants })
            }
            (false, true) => {
                self.refuse_agent_keys(check);
                message.map(Kind::Message)
            }
            (true, true) => {
                check.table_problem("needs exactly one of prompt, message");
                None
            }
        }
    }

    fn refuse_agent_keys(&self, check: &Check) {
        let keys = [
            ("session", self.session.is_some()),
            ("brief", self.brief.is_some()),
            ("model", self.model.is_some()),
            ("agent", self.agent.is_some()),
            ("network", self.network.is_some()),
            ("may_schedule", self.may_schedule.is_some()),
        ];
        for (key, _) in keys.into_iter().filter(|(_, is_set)| *is_set) {
            check.problem(key, "needs a prompt; a message is sent without the agent");
        }
    }
}
