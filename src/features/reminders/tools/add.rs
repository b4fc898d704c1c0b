//! `add_schedule`, which also changes one.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::TimeDelta;
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    engine::{
        config::{check::Check, prompt::PromptSource, values::WrittenPrompt},
        people::{
            self,
            names::{self, Named},
            person::Person,
            viewer::Viewer,
        },
        policy::{
            Asks, Effect, arguments,
            grant::{Grant, GrantedJob, Need},
        },
        queue::task::Task,
        store::Db,
        tools::{
            permit::Permit,
            question::Layout,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{Trust, provenance::Provenance},
    },
    features::reminders::{
        changes,
        list::ScheduleEntry,
        schedule::{Schedule, ScheduleSetup},
        store::{ChatSchedule, Progress, ScheduleId, put_chat_schedule, remove_follow_ups},
        tools,
        visible::all_schedules,
    },
    sys::{
        text,
        timing::{self, Time, Timing},
    },
};

const MAX_TEXT_CHARS: usize = 4000;
const MAX_NAME_CHARS: usize = 64;
const MAX_NEEDS: usize = 10;
/// With more jobs from marked turns than this in one conversation, together they run more often than daily.
const MAX_UNASKED_JOBS: usize = 10;
/// A day can have 23 hours.
const A_DAY: TimeDelta = TimeDelta::hours(23);
const MAX_PER_CONVERSATION: usize = 1000;
const MIN_PERIOD: Duration = Duration::from_secs(60);
/// With `change`, this takes a value away.
const NONE: &str = "none";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddSchedule {
    /// Short and unique
    name: String,
    /// Crontab, local time. Day L is the month's last; weekday TUE#2 its second Tuesday
    cron: Option<String>,
    /// Interval from start, e.g. 2h, 2 weeks, 1 month
    every: Option<String>,
    /// Local time, e.g. 2027-03-01 17:00
    at: Option<String>,
    /// Delay, e.g. 20m
    r#in: Option<String>,
    /// First date and time of cron or every
    start: Option<String>,
    /// Last date
    until: Option<String>,
    /// Number of times
    count: Option<u32>,
    /// If not local, e.g. Asia/Tokyo
    timezone: Option<String>,
    /// Reminder text, sent as it is
    message: Option<String>,
    /// Resend at this interval until Done
    until_done: Option<String>,
    /// Another person to get the message; with no time, now
    to: Option<String>,
    /// A task for you to do then
    prompt: Option<String>,
    /// Hosts, "network" or MCP tools that the prompt uses
    needs: Option<Vec<String>>,
    /// Change the one of this name; give only what changes, "none" to unset
    change: Option<bool>,
}

/// What a call comes to.
struct Proposal {
    setup: ScheduleSetup,
    schedule: Schedule,
    progress: Progress,
    recipient: Option<Named>,
    needs: Vec<Need>,
    /// The one that it changes.
    old: Option<ScheduleEntry>,
}

impl Tool for AddSchedule {
    const NAME: &str = "add_schedule";
    const DESCRIPTION: &str =
        "Add or change a reminder or job. Give one of cron, every, at, in; and one of message, prompt.";
    const RESULT: Trust = Trust::Own;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let (call, viewer, task, now) =
            (self.clone(), context.viewer.clone(), context.task.clone(), context.store.now());
        let propose = move |db: &Db| {
            let proposal = call.propose(db, &viewer, &task, now)?;
            Ok((proposal.asks(db, &viewer, &task)?, proposal))
        };
        let (asks, proposal) = context.store.run(propose).await.context("Refused")?;
        let mut arguments = json!(self);
        // A change shows the text that stays too, since an approval vouches for it.
        arguments[if proposal.schedule.is_prompt() { "prompt" } else { "message" }] = proposal.text().into();
        arguments.as_object_mut().into_iter().for_each(|arguments| arguments.retain(|_, value| !value.is_null()));
        let intent = Intent::new(Effect::Later(asks), arguments.to_string()).laid_out(Layout::Text);
        Ok(intent.showing(proposal.text().into()).saying(proposal.summary(now, context.viewer.zone)))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        if let Some(prompt) = self.prompt.as_ref()
            && !permit.is_approved
        {
            for hooks in context.viewer.hooks() {
                hooks.before_prompt_is_stored(context, prompt).await?;
            }
        }
        let (viewer, task, agent) = (context.viewer.clone(), context.task.clone(), context.agent.name.clone());
        let add = move |db: &Db| {
            let proposal = self.propose(db, &viewer, &task, permit.called_at)?;
            let kept_text = if self.message.is_none() && self.prompt.is_none() { proposal.old.as_ref() } else { None };
            let mut trust = match kept_text {
                // A prompt that the user has read and approved is as good as their own.
                _ if permit.is_approved && proposal.schedule.is_prompt() => Trust::Own,
                // A reminder's name is shown to the model again too.
                None if !proposal.schedule.is_prompt() && proposal.is_own(db, &task)? => Trust::Own,
                Some(old) => permit.trust.min(old.trust),
                None => permit.trust,
            };
            // A member's job must not come to run with the rights of whoever has moved it.
            let author = kept_text.map(|old| &old.person).filter(|person| matches!(person, Person::Member(_)));
            let task = Task { person: author.unwrap_or(&task.person).clone(), ..task };
            if task.person.is_member_in_group(&task.conversation) {
                trust = trust.min(Trust::Outside);
            }
            proposal.store(db, &viewer, &task, &agent, trust)
        };
        Ok(context.store.run(add).await.context("Refused")?.into())
    }
}

/// The new value, else the old one.
fn merged(new: &Option<String>, old: Option<String>) -> Option<String> {
    new.clone().or(old).filter(|value| !value.trim().eq_ignore_ascii_case(NONE))
}

impl AddSchedule {
    /// A delay counts from `now`.
    fn propose(&self, db: &Db, viewer: &Viewer, task: &Task, now: Time) -> Result<Proposal> {
        let (viewer, name) = (viewer, self.name.trim());
        let old = (self.change == Some(true)).then(|| tools::find(db, viewer, &task.conversation, name)).transpose()?;
        if old.is_none() {
            check_name(db, viewer, task, name)?;
        }
        let stored = old.as_ref().and_then(|old| old.from_chat.as_ref());
        let recipient = match (&self.to, stored.and_then(|stored| stored.recipient.clone())) {
            (Some(name), _) if ["me", NONE].contains(&name.trim().to_lowercase().as_str()) => None,
            (Some(name), _) => Some(names::find(db, &viewer.config, name)?),
            (None, Some(chat)) => Some(Named { name: names::name_of(db, &viewer.config, Some(&chat))?, chat }),
            (None, None) => None,
        };
        let recipient = recipient.filter(|named| named.chat != task.conversation.chat);
        let is_at_once = old.is_none() && recipient.is_some() && !self.has_timing();

        let mut setup = stored.map(|stored| stored.setup.clone()).unwrap_or_default();
        setup.name.get_or_insert(name.into());
        self.set_text(&mut setup)?;
        self.set_times(&mut setup, now, viewer.zone, is_at_once)?;
        let schedule = Check::proposal(|check| setup.check(check, viewer.zone, name))?;
        ensure!(
            recipient.is_none() || !schedule.is_prompt(),
            "another person can only be sent a message, not a prompt"
        );

        let times_of = |it: &Schedule| (it.timing.clone(), it.bounds.start, it.zone);
        let progress = match (&old, &schedule.timing) {
            (Some(old), _) if times_of(&old.schedule) == times_of(&schedule) => old.progress.clone(),
            // One whose time came while it waited for approval is owed at once.
            (_, Timing::At(time)) => Progress::starting(db, now.min(*time - TimeDelta::seconds(1))),
            // Its count, and the time of day of an interval, stay.
            (Some(old), _) if !old.schedule.timing.is_once() => {
                Progress { since: Some(old.progress.since()), ..Progress::starting(db, now) }
            }
            _ => Progress::starting(db, now),
        };
        let Progress { follows, paused, .. } = old.as_ref().map(|old| old.progress.clone()).unwrap_or_default();
        let progress = Progress { follows, paused, ..progress };
        if !is_at_once {
            check_times(&schedule, progress.since(), now)?;
        }
        let mut needs = self.needs(db, &schedule, old.as_ref())?;
        needs.retain(|need| !viewer.allowed.contains(need));
        Ok(Proposal { setup, schedule, progress, recipient, needs, old })
    }

    fn has_timing(&self) -> bool {
        [&self.cron, &self.every, &self.at, &self.r#in].into_iter().flatten().count() > 0
    }

    fn set_text(&self, setup: &mut ScheduleSetup) -> Result<()> {
        let literal = |text: &Option<String>| text.clone().map(|literal| WrittenPrompt::Literal { literal });
        match (&self.prompt, &self.message) {
            (None, None) if setup.prompt.is_some() || setup.message.is_some() => {}
            (Some(text), None) | (None, Some(text)) => {
                ensure!(text.chars().count() <= MAX_TEXT_CHARS, "the text is over the limit of 4,000 characters");
                (setup.prompt, setup.message) = (literal(&self.prompt), literal(&self.message));
            }
            _ => bail!("give exactly one of prompt and message"),
        }
        setup.until_done = merged(&self.until_done, setup.until_done.take());
        Ok(())
    }

    fn set_times(&self, setup: &mut ScheduleSetup, now: Time, zone: Tz, is_at_once: bool) -> Result<()> {
        let (cron, every) = (merged(&self.cron, None), merged(&self.every, None));

        let given = [&cron, &every, &self.at, &self.r#in].into_iter().flatten().count();
        let keeps_timing = !self.has_timing() && self.change == Some(true);
        ensure!(given == 1 || keeps_timing || is_at_once, "give exactly one of cron, every, at and in");
        ensure!(
            keeps_timing
                || self.cron.is_some()
                || self.every.is_some()
                || (setup.cron.is_none() && setup.every.is_none()),
            "it repeats, and a single time would end that. To move the series, give a new cron, or a start for every. \
             For one more time, add another reminder. To end the series, also give every: \"none\""
        );
        ensure!(
            !(keeps_timing && setup.cron.is_some() && self.start.as_ref().is_some_and(|start| start.contains(':'))),
            "its time of day is in its cron, so give a new cron; to put off its beginning, give start as a date"
        );
        setup.timezone = merged(&self.timezone, setup.timezone.take());
        let zone = setup.timezone.as_deref().map_or(Ok(zone), timing::parse_zone)?;
        if !keeps_timing {
            let at = match (&self.at, &self.r#in) {
                (Some(at), _) => Some(timing::parse_time(at, zone)?),
                (_, Some(delay)) => Some(now + timing::parse_duration(delay)?),
                _ => is_at_once.then_some(now),
            };
            if at.is_some() {
                (setup.start, setup.until, setup.count) = (None, None, None);
            }
            // An interval's start sets its rhythm, and would only hold back a cron.
            if cron.is_some() && setup.every.is_some() {
                setup.start = None;
            }
            // A single time is stored with its offset, so that it stays put if the config's zone changes.
            (setup.cron, setup.every, setup.at) = (cron, every, at.map(|time| time.to_rfc3339()));
        }
        setup.start = merged(&self.start, setup.start.take());
        setup.until = merged(&self.until, setup.until.take());
        setup.count = self.count.or(setup.count).filter(|count| *count > 0);
        let is_only_a_day = setup.start.as_ref().is_some_and(|start| !start.contains(':'));
        ensure!(
            !(is_only_a_day && setup.every.is_some()),
            "with every, start needs its time of day, such as 2027-03-01 17:00"
        );
        Ok(())
    }

    /// A new prompt is asked about with the needs that the old one had, unless the call names others.
    fn needs(&self, db: &Db, schedule: &Schedule, old: Option<&ScheduleEntry>) -> Result<Vec<Need>> {
        let Some(names) = &self.needs else {
            let Some(old) = old.filter(|old| schedule.is_prompt() && old.schedule.text() != schedule.text()) else {
                return Ok(Vec::new());
            };
            let is_olds = |granted: &GrantedJob| {
                ScheduleId::of_key(&granted.key) == old.id
                    && granted.prompt.clone().map(PromptSource::Literal).as_ref() == old.schedule.text()
            };
            let grants = db.grants()?.into_iter().filter(|it| it.grant.job.as_ref().is_some_and(is_olds));
            return Ok(grants.map(|it| it.grant.need).collect());
        };
        ensure!(names.is_empty() || schedule.is_prompt(), "only a prompt has needs");
        ensure!(names.len() <= MAX_NEEDS, "a job can have {MAX_NEEDS} needs at most");
        let need = |name: &String| {
            if let Some(host) = arguments::host_of(&format!("https://{name}")).filter(|host| host.contains('.')) {
                return Ok(Need::Host { tool: "fetch_url".into(), host });
            }
            let is_name =
                (1..=128).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            ensure!(is_name, "{name:?} is not a need; give a host, \"network\", or a tool's whole name");
            Ok(if name == "network" { Need::Network } else { Need::Tool(name.clone()) })
        };
        names.iter().map(need).collect()
    }
}

fn check_name(db: &Db, viewer: &Viewer, task: &Task, name: &str) -> Result<()> {
    let is_plain = !name.contains(|c: char| c.is_control() || "/+#".contains(c));
    let is_short = name.chars().count() <= MAX_NAME_CHARS;
    ensure!(is_plain && is_short, "the name must have 1 to {MAX_NAME_CHARS} characters, and no /, + or #");
    let conversation = db.current(&task.conversation)?;
    let mut neighbours = all_schedules(db, viewer)?;
    neighbours.retain(
        |entry| {
            if entry.in_config { !viewer.is_member() } else { entry.target.as_ref() == Some(&conversation) }
        },
    );
    let is_taken = neighbours.iter().any(|entry| entry.is_named(name));
    ensure!(!is_taken, "the name {name:?} is in use; choose another, or change that one with change: true");
    let own = neighbours.iter().filter(|entry| !entry.in_config).count();
    ensure!(own < MAX_PER_CONVERSATION, "this conversation has {MAX_PER_CONVERSATION} schedules already; remove some");
    Ok(())
}

pub fn check_times(schedule: &Schedule, since: Time, now: Time) -> Result<()> {
    let zone = schedule.zone;
    let times: Vec<_> = schedule.series(since).after(now).take(4).collect();
    let what = if schedule.timing.is_once() { "that time is" } else { "all its times are" };
    ensure!(!times.is_empty(), "{what} in the past; it is now {} in {zone}", timing::local(now, zone));
    let is_rare = times.iter().zip(times.iter().skip(1)).all(|(first, second)| *first + MIN_PERIOD <= *second);
    let is_patient = schedule.until_done.is_none_or(|pause| pause >= MIN_PERIOD);
    ensure!(is_rare && is_patient, "a schedule cannot repeat more often than once a minute");
    Ok(())
}

impl Proposal {
    fn text(&self) -> &str {
        if let Some(PromptSource::Literal(text)) = self.schedule.text() { text } else { "" }
    }

    /// Whether its text is the person's own words, and its name too short for an order or theirs too.
    fn is_own(&self, db: &Db, task: &Task) -> Result<bool> {
        let (said, name) = (db.just_said(task.root())?, &self.schedule.name);
        let is_name_harmless = name.chars().count() <= 24 || said.provenance(name) == Provenance::Own;
        Ok(is_name_harmless && said.provenance(self.text()) == Provenance::Own)
    }

    /// A prompt that runs at most daily, with no more trust than this turn has, is as harmless as a reminder.
    fn asks(&self, db: &Db, viewer: &Viewer, task: &Task) -> Result<Asks> {
        if !self.needs.is_empty() {
            return Ok(Asks::ForGrants);
        }
        if let Some(recipient) = &self.recipient {
            let is_unchanged = |old: &ScheduleEntry| {
                old.recipient() == Some(&recipient.chat) && old.schedule.text() == self.schedule.text()
            };
            let words = db.just_said(task.root())?.provenance(self.text());
            return Ok(Asks::IfComposed(if self.old.as_ref().is_some_and(is_unchanged) {
                Provenance::Own
            } else {
                words
            }));
        }
        if !self.schedule.is_prompt() {
            return Ok(Asks::Never);
        }
        let times = Vec::from_iter(self.schedule.series(self.progress.since()).after(db.now).take(50));
        let is_rare = times.iter().zip(times.iter().skip(1)).all(|(first, second)| *second - *first >= A_DAY);
        let mut others = tools::own_schedules(db, viewer, &task.conversation)?;
        others.retain(|entry| entry.schedule.is_prompt() && entry.trust < Trust::Own);
        Ok(if is_rare && others.len() < MAX_UNASKED_JOBS { Asks::Never } else { Asks::IfMarked })
    }

    /// Completes "This would …".
    fn summary(&self, now: Time, zone: Tz) -> String {
        let when = self.schedule.series(self.progress.since()).words(now, zone);
        let text = text::one_line(self.text(), 150);
        let again = self.schedule.until_done.map(humantime::format_duration);
        let when = again.map_or(when.clone(), |pause| format!("{when}, and then every {pause} until it is done"));
        let needs: Vec<_> = self.needs.iter().map(Need::to_string).collect();
        match &self.recipient {
            Some(Named { name, .. }) => format!("send {name} \"{text}\" ({when})"),
            None if !self.schedule.is_prompt() => format!("remind you of \"{text}\" ({when})"),
            None if needs.is_empty() => format!("have me work on \"{text}\" ({when})"),
            None => format!("have me work on \"{text}\" ({when}), using {}", needs.join(" and ")),
        }
    }

    /// Returns what to tell the agent. The next times show it a rule that does not mean what it thought.
    fn store(self, db: &Db, viewer: &Viewer, task: &Task, agent: &str, trust: Trust) -> Result<String> {
        let prompt = self.text().to_owned();
        let Self { setup, schedule, progress, recipient, needs, old } = self;
        let (conversation, person) = (task.conversation.clone(), task.person.clone());
        let new = ChatSchedule {
            conversation,
            person,
            trust,
            setup,
            recipient: recipient.as_ref().map(|it| it.chat.clone()),
        };
        let id = put_chat_schedule(db, old.as_ref().and_then(|old| old.id), &new, &progress)?;
        for need in needs {
            let job = Some(GrantedJob { key: id.key(), prompt: Some(prompt.clone()) });
            db.add_grant(&Grant { person: task.person.clone(), agent: agent.into(), job, need })?;
        }
        if old.is_some() {
            remove_follow_ups(db, id)?;
        }
        let entry = changes::record(db, viewer, task.root(), id, old.as_ref())?.context("it was not stored")?;
        let zone = viewer.zone;
        let times: Vec<_> = entry.series().after(progress.cursor).take(3).collect();
        if let Some(Named { name, .. }) = recipient
            && times.iter().all(|time| *time <= db.now)
        {
            return Ok(format!("It is on its way to {name}."));
        }
        let times: Vec<_> = times.into_iter().map(|time| timing::local(time, zone)).collect();
        let verb = if old.is_some() { "Changed" } else { "Scheduled" };
        let rhythm =
            if schedule.timing.is_once() { String::new() } else { format!(", {}", entry.rhythm(db.now, zone)) };
        let paused = if progress.paused { " It is paused; the user can resume it in /schedules." } else { "" };
        let theirs = entry.recipient().map(|chat| people::member_of(db, &viewer.config, chat)).transpose()?.flatten();
        let theirs = theirs.and_then(|member| member.zone).filter(|theirs| *theirs != zone);
        let theirs = theirs.map(|theirs| format!(" They live in {theirs}; set timezone if the user means their time."));
        let theirs = theirs.unwrap_or_default();
        Ok(format!("{verb} \"{}\"{rhythm}. Next: {} ({zone}).{paused}{theirs}", schedule.name, times.join(", ")))
    }
}
