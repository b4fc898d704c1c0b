//! The morning brief's page.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::Form;
use chrono::NaiveTime;
use serde::Deserialize;

use super::setup;
use crate::{
    engine::{failure::Advice, store::Db},
    features::reminders::{self, ScheduleAction, find_brief, set_brief},
    frontends::web::{
        page::{Frame, Reply, show},
        visitor::Visitor,
    },
};

const HERE: &str = "/settings/brief";

#[derive(Template)]
#[template(path = "settings/brief.html")]
struct BriefPage {
    frame: Frame,
    /// When it comes, in words.
    rhythm: Option<String>,
    time: String,
    only_weekdays: bool,
    is_locked: bool,
    is_on_telegram: bool,
    /// It was turned on before the bot was paired.
    is_left_in_app: bool,
    is_done: bool,
}

pub async fn open(visitor: Visitor) -> Reply {
    let brief = visitor.query(|db, visitor| find_brief(db, &visitor.viewer)).await?;
    let (now, zone) = (visitor.sender.store.now(), visitor.viewer.zone);
    let next = brief.as_ref().and_then(|brief| brief.series().next_after(now));
    let cron = brief.as_ref().and_then(|brief| brief.from_chat.as_ref()?.setup.cron.as_deref());
    show(BriefPage {
        frame: super::frame(&visitor, "brief", "Morning brief").await?,
        rhythm: brief.as_ref().map(|brief| brief.rhythm(now, zone)),
        time: next.map_or("07:00".into(), |time| time.with_timezone(&zone).format("%H:%M").to_string()),
        only_weekdays: cron.is_some_and(|cron| cron.ends_with("MON-FRI")),
        is_locked: brief.as_ref().is_some_and(|brief| brief.in_config),
        is_on_telegram: !visitor.home.is_terminal(),
        is_left_in_app: brief.iter().flat_map(|it| &it.from_chat).any(|it| it.conversation.is_terminal()),
        is_done: brief.is_some(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entered {
    time: String,
    weekdays: Option<String>,
    stop: Option<String>,
}

fn change(db: &Db, visitor: &Visitor, entered: &Entered) -> Result<String> {
    let (viewer, act) = (&visitor.viewer, visitor.act("Set the morning brief"));
    let old = find_brief(db, viewer)?;
    ensure!(
        old.as_ref().is_none_or(|old| !old.in_config),
        Advice("The config file sets the brief. Change it there.".into())
    );
    if entered.stop.is_some() {
        old.map(|old| reminders::act_on_schedule(db, viewer, &old, ScheduleAction::Remove, &act)).transpose()?;
        return Ok("There is no morning brief any more.".into());
    }
    let time = NaiveTime::parse_from_str(entered.time.trim(), "%H:%M")
        .ok()
        .context(Advice("Write the time as 07:00.".into()))?;
    set_brief(db, viewer, &act, time, entered.weekdays.is_some())?;
    Ok(if old.is_some() { "Saved.".into() } else { "Saved. The first brief is on its way now.".into() })
}

pub async fn save(visitor: Visitor, Form(entered): Form<Entered>) -> Reply {
    let outcome = visitor.query(move |db, visitor| change(db, visitor, &entered)).await;
    let next = if outcome.is_ok() { setup::after(&visitor, "brief").await? } else { HERE.into() };
    Ok(visitor.go_to(&next, outcome))
}
