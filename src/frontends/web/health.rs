//! The daemon's status, and the daily log.

use askama::Template;
use axum::extract::{Query, State};
use chrono::NaiveDate;
use serde::Deserialize;

use super::{
    Web,
    page::{Frame, Reply, show},
    visitor::{Owner, Visitor},
};
use crate::{
    engine::{files::daily_log, log::conversation::Conversation},
    frontends::api::{
        status::{Depth, gather},
        wire::Status,
    },
    sys::{text, timing},
};

const MAX_PARTS: usize = 100;
const MAX_LOG_BYTES: usize = 40_000;

pub fn frame(visitor: &Visitor, current: &str) -> Frame {
    let mut tabs = vec![("Spending", "/usage"), ("Daily log", "/log")];
    tabs.extend(visitor.is_owner().then_some(("Status", "/status")));
    visitor.frame("usage", "Usage and health").with_tabs(&tabs, current)
}

#[derive(Template)]
#[template(path = "status.html")]
struct StatusPage {
    frame: Frame,
    problems: Vec<String>,
    /// Labels and values.
    facts: Vec<(String, String)>,
}

pub async fn status(State(web): State<Web>, Owner(visitor): Owner) -> Reply {
    let engine = web.engine;
    let health = engine.health.clone();
    let Status { mut problems, history_bytes, version, parts, running, waiting, budget_spent, unsent, refused, .. } =
        gather(visitor.viewer.clone(), &engine.store, health, &visitor.sender.notes, engine.started, Depth::Quick)
            .await?;
    problems.extend(budget_spent.then(|| "Today's budget is spent, so jobs wait until midnight.".into()));
    problems
        .extend(refused.iter().map(|it| format!("Telegram refused a message to {}: {}", it.conversation, it.reason)));
    problems.extend(
        parts.iter().filter_map(|(name, it)| Some(text::one_line(&format!("{name}: {}", it.problem.as_ref()?), 300))),
    );
    problems.truncate(MAX_PARTS);
    let when = |time| timing::near_moment(time, visitor.sender.store.now(), visitor.viewer.zone);
    let own = [
        ("Version", version),
        ("Running since", when(engine.started)),
        ("Tasks", format!("{running} running, {waiting} waiting")),
        ("Unsent messages", unsent.to_string()),
        ("History", format!("{:.1} MB", history_bytes as f64 / 1e6)),
        ("Sandbox", web.sandbox.lack().map_or("Works".into(), |lack| lack.to_string())),
    ];
    let mut facts = Vec::from_iter(own.map(|(label, value)| (label.into(), value)));
    for (name, part) in parts.into_iter().take(MAX_PARTS) {
        facts.push((
            name,
            part.last_success.map_or("Has not worked yet".into(), |time| format!("Last worked {}", when(time))),
        ));
    }
    show(StatusPage { frame: frame(&visitor, "/status"), problems, facts })
}

#[derive(Deserialize)]
pub struct Window {
    day: Option<NaiveDate>,
    /// How many of the day's latest entries to leave out.
    #[serde(default)]
    skip: usize,
}

#[derive(Template)]
#[template(path = "log.html")]
struct LogPage {
    frame: Frame,
    day: NaiveDate,
    /// Times and texts, the latest first.
    entries: Vec<(String, String)>,
    earlier: Option<String>,
    later: Option<String>,
}

pub async fn log(visitor: Visitor, Query(Window { day, skip }): Query<Window>) -> Reply {
    let today = timing::day(visitor.sender.store.now(), visitor.viewer.zone);
    let day = day.unwrap_or(today);
    let is_owner = visitor.is_owner();
    let reader = if is_owner { Conversation::main_terminal() } else { visitor.home.clone() };
    let lines = visitor.sender.notes.run(move |notes| daily_log::read(notes.viewer, day, &reader, is_owner)).await?;
    let mut entries = Vec::new();
    let mut bytes = 0;
    let mut rest = lines.iter().rev().skip(skip).peekable();
    while let Some(line) = rest.next_if(|_| bytes < MAX_LOG_BYTES) {
        let line = text::visible(&text::one_line(line.trim_start_matches("- "), 2000));
        let (time, entry) = line.split_once(' ').unwrap_or(("", &line));
        bytes += line.len() + 100;
        entries.push((time.into(), entry.into()));
    }
    let of_day = |day: NaiveDate| format!("/log?day={day}");
    let earlier =
        rest.peek().map(|_| format!("/log?day={day}&skip={}", skip + entries.len())).or(day.pred_opt().map(of_day));
    let later = if skip > 0 {
        Some(day)
    } else if day < today {
        day.succ_opt()
    } else {
        None
    };
    show(LogPage { frame: frame(&visitor, "/log"), day, entries, earlier, later: later.map(of_day) })
}
