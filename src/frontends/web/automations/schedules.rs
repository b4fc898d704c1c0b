//! Reminders and jobs.

use anyhow::{Context, Result, bail};
use askama::Template;
use axum::{Form, extract::Query};
use serde::Deserialize;

use crate::{
    engine::{failure::Advice, people::names, store::Db},
    features::reminders::{self, ScheduleAction, ScheduleEntry, ScheduleId, private_schedules},
    frontends::web::{
        automations,
        page::{Frame, Paged, Paging, Reply, show},
        visitor::Visitor,
    },
    sys::timing,
};

const HERE: &str = "/automations";

#[derive(Template)]
#[template(path = "schedules.html")]
struct SchedulesPage {
    frame: Frame,
    list: Paged<Row>,
}

struct Row {
    id: ScheduleId,
    title: String,
    details: String,
    last_result: Option<String>,
    is_job: bool,
    is_paused: bool,
    has_failed: bool,
    in_config: bool,
    /// What Run now, and what the other buttons, are offered for.
    states: [String; 2],
}

fn visible(db: &Db, visitor: &Visitor) -> Result<Vec<ScheduleEntry>> {
    let mut entries = private_schedules(db, &visitor.sender.viewer)?;
    entries.retain(ScheduleEntry::is_alive);
    Ok(entries)
}

fn row(db: &Db, visitor: &Visitor, entry: ScheduleEntry) -> Result<Row> {
    let zone = visitor.viewer.zone;
    let next = if entry.progress.paused { None } else { entry.next_times(db.now).next() };
    let mut details = Vec::from_iter(next.map(|time| format!("Next {}", timing::near_moment(time, db.now, zone))));
    details.extend((next.is_none() || !entry.schedule.timing.is_once()).then(|| entry.rhythm(db.now, zone)));
    if let Some(recipient) = entry.recipient() {
        details.push(format!("for {}", names::name_of(db, &visitor.viewer.config, Some(recipient))?));
    }
    details.extend(entry.in_config.then(|| "from the config file".into()));
    Ok(Row {
        id: entry.ensure_row(db)?,
        title: entry.title(),
        details: details.join(" · "),
        is_job: entry.schedule.is_prompt(),
        is_paused: entry.progress.paused,
        has_failed: entry.progress.failures > 0,
        in_config: entry.in_config,
        states: [ScheduleAction::Run, ScheduleAction::Remove].map(|action| entry.state_for(action)),
        last_result: entry.progress.last_result,
    })
}

pub async fn list(visitor: Visitor, Query(paging): Query<Paging>) -> Reply {
    let list = move |db: &Db, visitor: &Visitor| {
        let mut entries = visible(db, visitor)?;
        entries.sort_by_cached_key(|entry| (entry.progress.paused, entry.next_times(db.now).next()));
        paging.of(entries).try_map(|entry| row(db, visitor, entry))
    };
    show(SchedulesPage { list: visitor.query(list).await?, frame: automations::frame(&visitor, HERE) })
}

#[derive(Deserialize)]
pub struct Pressed {
    id: ScheduleId,
    action: ScheduleAction,
    state: Option<String>,
}

pub async fn act(visitor: Visitor, Form(Pressed { id, action, state }): Form<Pressed>) -> Reply {
    let act = move |db: &Db, visitor: &Visitor| {
        let entry = visible(db, visitor)?.into_iter().find(|entry| entry.id == Some(id));
        let entry = entry.context(Advice("That schedule is gone.".into()))?;
        if let Some(why) = reminders::outdated(&entry, action, state.as_deref()) {
            bail!(Advice(why));
        }
        reminders::act_on_schedule(db, &visitor.viewer, &entry, action, &visitor.act("")).map(|said| said.text())
    };
    Ok(visitor.go_to(HERE, visitor.query(act).await))
}
