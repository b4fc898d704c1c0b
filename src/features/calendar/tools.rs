//! `change_event`.

use anyhow::{Context, Result, ensure};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    change::EventChange,
    edit::{self, Fields},
    events::{self, Writable},
    expand::When,
    settings::CalendarSettings,
};
use crate::{
    engine::{
        config::agent::Agent,
        journal::on_servers::{self, ServerChange},
        people::viewer::Viewer,
        policy::{Asks, Effect},
        tools::{
            permit::Permit,
            question,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{Trust, provenance::Provenance},
    },
    sys::{clock::Clock, text, timing},
};

/// Of the title, the place and the description, each.
const MAX_TEXT_CHARS: usize = 4000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeEvent {
    /// From agenda. Without it, an event is added
    id: Option<String>,
    /// Remove that event
    #[serde(default)]
    remove: bool,
    /// Change or remove every occurrence, not only this one
    #[serde(default)]
    series: bool,
    /// For a new event, if there are several
    calendar: Option<String>,
    /// Its title
    title: Option<String>,
    /// Local time, e.g. 2027-03-01 17:00. A date is for whole days; without end, it moves an event and keeps its time
    start: Option<String>,
    /// Local time, or the last of whole days. Default: its length so far, or an hour
    end: Option<String>,
    /// Where
    location: Option<String>,
    /// More about it
    description: Option<String>,
    /// An RRULE, e.g. FREQ=WEEKLY;COUNT=10
    repeat: Option<String>,
}

impl Tool for ChangeEvent {
    const NAME: &str = "change_event";
    const DESCRIPTION: &str = "Add, change, move or remove an event in the calendar. It invites nobody. The calendars:";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        let names: Vec<_> = viewer
            .settings::<CalendarSettings>()
            .calendars
            .iter()
            .filter(|it| it.is_caldav)
            .map(|it| if it.is_shared { format!("{} (shared)", it.name) } else { it.name.clone() })
            .collect();
        (!names.is_empty()).then(|| format!("{} {}", Self::DESCRIPTION, names.join(", ")))
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        self.fields(context.viewer.zone)?;
        let mut arguments = json!(self);
        arguments.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null() && *value != false));
        let is_shared = self.may_be_shared(&context.viewer);
        let calendar = if is_shared { "a calendar that the household may read" } else { "the calendar" };
        let summary = match (&self.id, self.remove) {
            (None, _) => format!("add \"{}\" to {calendar}", self.title.as_deref().unwrap_or_default()),
            (_, true) => format!("remove an event from {calendar}"),
            _ => format!("change an event in {calendar}"),
        };
        // Others read a shared calendar, so what goes there leaves the person's notes.
        let asks = match is_shared {
            true => Asks::IfComposed(context.said().await?.provenance(&self.texts())),
            false => Asks::Never,
        };
        Ok(Intent::new(Effect::Change(asks), arguments.to_string())
            .showing(question::in_lines(&arguments))
            .saying(summary))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let is_outside =
            permit.trust < Trust::Own && context.said().await?.provenance(&self.texts()) != Provenance::Own;
        // The line quotes the title of the event that it changes, also if an earlier try has made it.
        let mut trust = if self.id.is_some() { Trust::Outside } else { Trust::Own };
        let plan = async || {
            let (change, of_event) = self.plan(&context.viewer, is_outside).await?;
            trust = of_event;
            Ok(Some(change))
        };
        let text = on_servers::for_tool(context, json!(self), plan).await?;
        Ok(Output { text, trust })
    }
}

fn when(text: &Option<String>, zone: Tz) -> Result<Option<When>> {
    let parse = |text: &str| match text.trim().parse() {
        Ok(day) => Ok(When::Day(day)),
        Err(_) => timing::parse_time(text, zone).map(|time| When::At(time.with_timezone(&zone))),
    };
    let when = text.as_deref().map(parse).transpose()?;
    ensure!(when.is_none_or(|when| events::is_calendar_day(&when.day())), "Write a date as 2027-03-01.");
    Ok(when)
}

/// A receipt hides nothing that went out.
fn whole(text: &str) -> String {
    text::one_line(&text::visible(text), 10 * MAX_TEXT_CHARS)
}

fn words(title: &str, (start, end): (When, When), zone: Tz) -> String {
    let day = |when: When| when.day().format("%a %-d %b %Y").to_string();
    let moment = |when: When| when.time().map_or(day(when), |time| timing::moment(time, Clock::system().now(), zone));
    let until = match start.day() == end.day() {
        _ if start == end => String::new(),
        true => end.local().format("–%H:%M").to_string(),
        false => format!(" to {}", moment(end)),
    };
    format!("{} ({}{until})", whole(title), moment(start))
}

/// What a call sets beside the title and the time.
fn details(Fields { location, description, rule, .. }: &Fields) -> String {
    let rule = rule.as_ref().map(|rule| rule.to_lowercase().replace("freq=", "").replace('=', " ").replace(';', ", "));
    let named = [("place", location), ("note", description), ("repeats", &rule)].into_iter();
    let line = |(name, value): (_, &Option<String>)| Some(format!("; {name}: {}", whole(value.as_ref()?)));
    named.filter_map(line).collect()
}

impl ChangeEvent {
    fn texts(&self) -> String {
        Vec::from_iter([&self.title, &self.location, &self.description].into_iter().flatten().cloned()).join("\n")
    }

    /// Unless the call names an account, it may be for any.
    fn may_be_shared(&self, viewer: &Viewer) -> bool {
        let name = self.id.as_ref().or(self.calendar.as_ref());
        match name.and_then(|name| events::account(viewer, events::account_name(name.trim())).ok()) {
            Some(account) => account.is_shared,
            None => viewer.settings::<CalendarSettings>().calendars.iter().any(|it| it.is_caldav && it.is_shared),
        }
    }

    fn fields(&self, zone: Tz) -> Result<Fields> {
        let mut texts = [&self.title, &self.location, &self.description].into_iter().flatten();
        ensure!(
            texts.all(|text| text.chars().count() <= MAX_TEXT_CHARS),
            "A text of an event has at most 4,000 characters."
        );
        Ok(Fields {
            is_outside: false,
            title: self.title.clone(),
            start: when(&self.start, zone)?,
            end: when(&self.end, zone)?,
            location: self.location.clone(),
            description: self.description.clone(),
            rule: self.repeat.clone(),
        })
    }

    /// With the trust of the event as it is now.
    async fn plan(&self, viewer: &Viewer, is_outside: bool) -> Result<(ServerChange<EventChange>, Trust)> {
        let (zone, mut fields) = (viewer.zone, Fields { is_outside, ..self.fields(viewer.zone)? });
        let Some(id) = &self.id else {
            ensure!(!self.remove, "To remove an event, give its id from agenda.");
            let (uid, text) = edit::new_event(&fields, zone)?;
            let Writable { name: calendar, account, url } = events::writable(viewer, self.calendar.as_deref()).await?;
            let what = words(fields.title.as_deref().unwrap_or_default(), fields.span(None)?, zone);
            let line = format!("📅 Added to {calendar}: {what}{}", details(&fields));
            let line_back = format!("📅 Removed from {calendar}: {what}");
            let href = url.join(&format!("{uid}.ics"))?.into();
            let change = EventChange { calendar: account, href, old: None, new: Some(text) };
            return Ok((ServerChange::new(change, line, line_back), Trust::Own));
        };
        let found = events::find(viewer, id).await?;
        let (trust, account) = (found.trust(), found.account().to_owned());
        let (calendar, event, resource) =
            (found.calendar, found.event, found.resource.context("It cannot be changed.")?);
        let is_elsewhere = self.calendar.as_ref().is_some_and(|name| !events::is_named(&calendar, name));
        ensure!(!is_elsewhere, "To move an event to another calendar, add it there and remove it here.");
        if let (Some(When::Day(day)), None, When::At(time)) = (fields.start, fields.end, event.start) {
            fields.start = Some(When::At(timing::in_zone(day.and_time(time.time()), zone)?.with_timezone(&zone)));
        }
        let wanted = if self.remove { None } else { Some(&fields) };
        let new = edit::changed(&resource.text, &event, self.series, wanted, zone)?;
        let scope = if self.series && event.is_repeating { ", every time" } else { "" };
        let before = words(&event.title, (event.start, event.end), zone) + scope;
        let details = details(&fields);
        let after = words(fields.title.as_ref().unwrap_or(&event.title), fields.span(Some(&event))?, zone) + scope;
        let (line, line_back) = match self.remove {
            true => (format!("📅 Removed from {calendar}: {before}"), format!("📅 Back in {calendar}: {before}")),
            false if before == after => (
                format!("📅 Changed in {calendar}: {after}{details}"),
                format!("📅 Changed back in {calendar}: {before}"),
            ),
            false => (
                format!("📅 Changed in {calendar}: {before} → {after}{details}"),
                format!("📅 Changed back in {calendar}: {before}"),
            ),
        };
        let operation =
            EventChange { calendar: account, href: resource.href.clone(), old: Some(resource.text.clone()), new };
        Ok((ServerChange::new(operation, line, line_back), trust))
    }
}
