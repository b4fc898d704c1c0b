//! The daily limit on what unattended turns may spend.

use anyhow::Result;

use crate::{
    config::Config,
    message::Message,
    people,
    store::{Db, Fact},
    task::Usage,
    timing,
};

pub fn total(spent: &[(String, Usage)]) -> Usage {
    let mut total = Usage::default();
    spent.iter().for_each(|(_, usage)| total += *usage);
    total
}

pub fn is_spent(db: &Db, config: &Config) -> Result<bool> {
    let cost = config.budget.daily_cost;
    let tokens = config.budget.daily_tokens;
    if cost.is_none() && tokens.is_none() {
        return Ok(false);
    }
    let today = total(&db.spent_since(timing::day(db.now, config.zone))?);
    Ok(cost.is_some_and(|limit| today.cost >= limit) || tokens.is_some_and(|limit| today.tokens >= limit.into()))
}

/// Tells the owner, once a day, that work is being held back.
pub fn announce_pause(db: &Db, config: &Config) -> Result<()> {
    let today = timing::day(db.now, config.zone);
    if let Some(owner) = people::owner(db, config)?
        && db.fact(Fact::BudgetNotice)? != Some(today)
    {
        db.set_fact(Fact::BudgetNotice, &today)?;
        let text = "Today's budget is spent, so scheduled and event turns are paused until midnight. \
                    Reminders and your own messages still work. /usage shows where it went.";
        db.send(&owner, Message::plain(text))?;
    }
    Ok(())
}
