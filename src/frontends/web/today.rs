//! The agenda of a week, with tasks to tick.

use anyhow::Context;
use askama::Template;
use axum::{Form, extract::Query};
use chrono::{Days, NaiveDate};
use chrono_tz::Tz;
use serde::Deserialize;

use super::{
    address,
    page::{Frame, Problem, Reply, show},
    visitor::Visitor,
};
use crate::{
    engine::{failure::Advice, files::handle::Notes},
    features::{
        agenda::{Item, make_agenda},
        calendar,
        notes::{CheckboxEdit, FoundCheckbox, complete_index, vault},
        reminders::private_schedules,
    },
    sys::{
        markdown::{checkbox::Checkbox, link, note},
        text, timing,
    },
};

const WEEK: Days = Days::new(7);
/// So many rows fit in a page of 100 KB. The first day gets what it needs before the others do.
const MAX_ROWS: usize = 70;
const MAX_OVERDUE: usize = 15;
const MAX_PROBLEMS: usize = 5;

#[derive(Deserialize)]
pub struct Start {
    day: Option<NaiveDate>,
}

#[derive(Template)]
#[template(path = "today.html")]
struct TodayPage {
    frame: Frame,
    first: NaiveDate,
    earlier: NaiveDate,
    later: NaiveDate,
    groups: Vec<Group>,
    problems: Vec<String>,
}

struct Group {
    heading: String,
    rows: Vec<Row>,
    left_out: usize,
}

struct Row {
    icon: &'static str,
    title: String,
    details: String,
    task: Option<Task>,
}

struct Task {
    path: String,
    address: String,
    number: usize,
    line: String,
}

fn row(item: &Item, zone: Tz, is_overdue: bool) -> Row {
    let mut details = Vec::from_iter(is_overdue.then(|| item.day.format("%-d %b %Y").to_string()));
    let mut clock = item.time.map(|time| time.with_timezone(&zone).format("%H:%M").to_string());
    if let Some(found) = &item.event {
        let end = found.event.end.time().filter(|end| Some(*end) != item.time);
        let format = if found.event.end.day() == item.day { "–%H:%M" } else { "–%a %-d %b %H:%M" };
        let end = end.map(|end| end.with_timezone(&zone).format(format).to_string()).unwrap_or_default();
        let whole_day = if found.event.is_task { "To do" } else { "All day" };
        clock = Some(clock.map_or(whole_day.into(), |start| start + &end));
        details.extend(found.event.standing.clone());
    }
    details.extend(clock);
    details.extend(
        item.event.iter().flat_map(|found| [text::one_line(&found.event.location, 80), found.calendar.clone()]),
    );
    details.retain(|detail| !detail.is_empty());
    let task = item.note.clone().zip(item.checkbox.as_ref()).map(|(path, found)| Task {
        address: address::note(&path),
        path,
        number: found.line,
        line: found.checkbox.line.clone(),
    });
    let icon = if item.event.is_some() { "today" } else { "bell" };
    Row {
        icon,
        title: text::one_line(&link::as_shown(&item.title).replace("**", ""), 200),
        details: details.join(" · "),
        task,
    }
}

pub async fn show_week(visitor: Visitor, Query(Start { day }): Query<Start>) -> Reply {
    let zone = visitor.viewer.zone;
    let today = timing::day(visitor.sender.store.now(), zone);
    let first = day.unwrap_or(today);
    if !timing::is_usual_day(&first) {
        return Err(Problem::bad_request("There is no such week."));
    }
    let (earlier, later) = (first - WEEK, first + WEEK);
    let last = later.pred_opt().unwrap_or(later);
    let make = move |notes: Notes| {
        let schedules = notes.store.run_blocking(|db| private_schedules(db, notes.viewer))?;
        make_agenda(notes, &notes.viewer.default_agent, &schedules, first, last, notes.store.now())
    };
    let (agenda, events) =
        tokio::join!(visitor.sender.notes.run(make), calendar::events(&visitor.sender.viewer, first, last));
    let mut agenda = agenda?;
    agenda.add_events(events);
    let shown = agenda.shown_items();

    let group = |heading: String, items: &[Item], room: usize, is_overdue| Group {
        heading,
        rows: items.iter().take(room).map(|item| row(item, zone, is_overdue)).collect(),
        left_out: items.len().saturating_sub(room),
    };
    let mut groups = Vec::new();
    let mut room = MAX_ROWS;
    for day in first.iter_days().take_while(|day| *day <= last) {
        let items = shown.chunk_by(|a, b| a.day == b.day).find(|items| items.iter().all(|item| item.day == day));
        let lead = match (day - today).num_days() {
            0 => "Today, ",
            1 => "Tomorrow, ",
            _ => "",
        };
        let its = group(format!("{lead}{}", day.format("%A %-d %B")), items.unwrap_or_default(), room, false);
        room -= its.rows.len();
        groups.extend((items.is_some() || day == first).then_some(its));
        if day == today && day == first && !agenda.overdue.is_empty() {
            groups.push(group("Overdue".into(), &agenda.overdue, MAX_OVERDUE, true));
        }
    }
    agenda.problems.truncate(MAX_PROBLEMS);
    show(TodayPage { frame: visitor.frame("today", "Today"), first, earlier, later, groups, problems: agenda.problems })
}

#[derive(Deserialize)]
pub struct Ticked {
    path: String,
    number: usize,
    /// As it stood when the page was made.
    line: String,
    /// The first day of that page.
    day: NaiveDate,
}

pub async fn tick(visitor: Visitor, Form(Ticked { path, number, line, day }): Form<Ticked>) -> Reply {
    let act = visitor.act("Ticked in the web app");
    let tick = move |notes: Notes| {
        let gone = || Advice("That task is no longer there, so I changed nothing.".into());
        let path =
            vault(notes)?.real(&path).filter(|real| real.is_file() && note::is_markdown(&path)).with_context(gone)?;
        let checkbox = Checkbox::parse(&line).filter(|checkbox| checkbox.is_open).with_context(gone)?;
        let title = text::one_line(&checkbox.text, 80);
        let found = FoundCheckbox { path, line: number, checkbox };
        let remark = notes.act(&act, |editor| CheckboxEdit::Tick.make(&editor, &found))?;
        // The next page must not wait for the daemon to notice.
        complete_index(notes)?;
        Ok(format!("Ticked “{title}”.{remark}"))
    };
    Ok(visitor.go_to(&format!("/today?day={day}"), visitor.sender.notes.run(tick).await))
}
