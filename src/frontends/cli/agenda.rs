//! `evie agenda`. Needs no daemon.

use anyhow::Result;
use chrono::SecondsFormat;
use serde_json::json;

use crate::{
    engine::{
        files::handle::{Notes, Workspaces},
        people::{registry::Registry, viewer::Viewer},
        store::Store,
        trust::Trust,
    },
    features::{
        agenda::{Item, make_agenda},
        calendar::{self, CalendarEvent, FoundEvent},
        reminders::visible_schedules,
    },
    sys::{clock::Clock, markdown::checkbox::parse_day, outside, text, timing},
};

#[derive(clap::Args)]
pub struct Args {
    /// The first day [default: today]
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day [default: the first]
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// With --json, begin with the tasks that are overdue
    #[arg(long)]
    overdue: bool,
}

pub async fn run(viewer: Viewer, args: Args) -> Result<()> {
    let (now, zone) = (Clock::system().now(), viewer.zone);
    let today = timing::day(now, zone);
    let first = args.from.map_or(Ok(today), |day| parse_day(&day, today))?;
    let last = args.to.map_or(Ok(first), |day| parse_day(&day, today))?;
    let store = Store::inspect(&viewer.config.state_dir)?;
    let make = move |notes: Notes| {
        let schedules = notes.store.run_blocking(|db| visible_schedules(db, notes.viewer))?;
        make_agenda(notes, &notes.viewer.default_agent, &schedules, first, last, now)
    };
    let notes = Workspaces::new(Registry::new(viewer.config.clone()), store).owners();
    let mut agenda = notes.run(make).await?;
    agenda.add_events(calendar::events(&notes.viewer(), first, last).await);
    if agenda.trust < Trust::Own {
        outside::report()?;
    }
    if !args.json {
        return Ok(say!("{}", text::visible(&agenda.text()))?);
    }
    agenda.problems.iter().for_each(|problem| eprintln!("warning: {}", text::visible(problem)));
    let entry = |item: &Item| {
        if let Some(FoundEvent { event, calendar, .. }) = &item.event {
            let [start, end] = [event.start, event.end].map(|when| when.to_string());
            let CalendarEvent { title, location, description, is_task, standing, .. } = event;
            if *is_task {
                return json!({ "kind": "task", "title": title, "start": start, "calendar": calendar });
            }
            let mut entry = json!({ "kind": "event", "title": title, "start": start, "end": end, "calendar": calendar, "location": location, "description": description });
            if let Some(standing) = standing {
                entry["status"] = standing.as_str().into();
            }
            return entry;
        }
        let start = item
            .time
            .map_or(item.day.to_string(), |time| time.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, false));
        match &item.note {
            Some(path) => json!({ "kind": "task", "title": item.title, "start": start, "path": path }),
            None => json!({ "kind": "reminder", "title": item.title, "start": start }),
        }
    };
    let mut items = Vec::new();
    if args.overdue {
        items.extend(agenda.overdue.iter().rev());
    }
    items.extend(&agenda.items);
    Ok(say!("{:#}", json!(items.into_iter().map(entry).collect::<Vec<_>>()))?)
}
