//! The daily limit on what unattended turns and guests may spend.

use std::time::Duration;

use anyhow::Result;
use chrono::NaiveDate;

use super::{member::Cap, person::Person, viewer::Viewer};
use crate::{
    engine::{
        log::{conversation::Conversation, message::Message},
        people,
        queue::{task::Task, turn::Usage},
        store::{Db, facts::Fact},
    },
    sys::timing,
};

const MAX_WAITING_GUESTS: usize = 10;

/// What `/usage` calls the users' own messages and commands.
const CHAT: &str = "chat";

/// The line of `/usage` that a task counts on or, without one, a command.
pub fn spender(viewer: &Viewer, task: Option<&Task>) -> String {
    match (viewer.member(), task) {
        (Some(member), _) => member.spender(),
        (None, Some(task)) if !task.is_message() => task.cause(),
        (None, Some(task)) if task.person == Person::Guest => "guests".into(),
        _ => CHAT.into(),
    }
}

/// Spending is counted by the owner's days.
pub fn today(db: &Db, viewer: &Viewer) -> NaiveDate {
    timing::day(db.now, viewer.owners().zone)
}

/// By spender, as far as whoever has this config may see it.
pub fn spent_since(db: &Db, viewer: &Viewer, day: NaiveDate) -> Result<Vec<(String, Usage)>> {
    let mut spent = db.spent_since(day)?;
    spent.retain(|(spender, _)| viewer.member().is_none_or(|member| member.spender() == *spender));
    Ok(spent)
}

/// The cap that this config's member has reached today, if they have. It may have been set a moment ago.
pub fn reached_cap(db: &Db, viewer: &Viewer) -> Result<Option<Cap>> {
    let Some(member) = viewer.member() else { return Ok(None) };
    let spent = total(&spent_since(db, viewer, today(db, viewer))?);
    Ok(db.member(&member.chat)?.and_then(|member| member.cap).filter(|cap| cap.is_reached_by(spent)))
}

pub fn total(spent: &[(String, Usage)]) -> Usage {
    let mut total = Usage::default();
    spent.iter().for_each(|(_, usage)| total += *usage);
    total
}

pub fn is_spent(db: &Db, viewer: &Viewer) -> Result<bool> {
    let cost = viewer.config.budget.daily_cost;
    let tokens = viewer.config.budget.daily_tokens;
    if cost.is_none() && tokens.is_none() {
        return Ok(false);
    }
    let today = total(&db.spent_since(today(db, viewer))?);
    Ok(cost.is_some_and(|limit| today.cost >= limit) || tokens.is_some_and(|limit| today.tokens >= limit.into()))
}

/// Whether a guest's message may be queued. If not, the group is told why, at most once an hour.
pub fn admits_guest(db: &Db, viewer: &Viewer, group: &Conversation) -> Result<bool> {
    let refusal = if is_spent(db, viewer)? {
        "Today's budget is spent, so I answer guests again tomorrow."
    } else if db.waiting_guests(group)? >= MAX_WAITING_GUESTS {
        "Too many guests' messages are waiting, so I am leaving some out. Ask again once I have caught up."
    } else {
        return Ok(true);
    };
    if db.admit(&format!("guests/{group}/{refusal}"), 1, Duration::from_secs(3600))? {
        db.send(group, Message::plain(refusal))?;
    }
    Ok(false)
}

/// Tells the owner, once a day, that work is being held back.
pub fn announce_pause(db: &Db, viewer: &Viewer) -> Result<()> {
    let today = today(db, viewer);
    if let Some(owner) = people::owner(db, &viewer.config)?
        && db.fact(&pause_announced_on())? != Some(today)
    {
        db.set_fact(&pause_announced_on(), &today)?;
        let text = "Today's budget is spent, so scheduled and event turns are paused until midnight. \
                    Reminders and your own messages still work. /usage shows where it went.";
        db.send(&owner, Message::plain(text))?;
    }
    Ok(())
}

/// The day on which the owner was last told that the budget is spent.
fn pause_announced_on() -> Fact<NaiveDate> {
    Fact::new("budget-notice")
}
