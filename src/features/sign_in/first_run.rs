//! A new installation belongs to whoever opens the link from its log.

use anyhow::Result;
use chrono::TimeDelta;

use super::store::{add_login_link, all_logins, end_logins_of};
use crate::{
    engine::{
        config::Config,
        log::conversation::Conversation,
        people,
        store::{Db, facts::Fact},
    },
    sys::random,
};

const LINK_LIFE: TimeDelta = TimeDelta::days(7);

fn claimed() -> Fact<bool> {
    Fact::new("claimed")
}

/// Whether nobody has ever been her owner, in the web app or on Telegram.
pub fn is_unclaimed(db: &Db, config: &Config) -> Result<bool> {
    let has_owner = db.fact(&claimed())?.is_some() || !people::allowed_users(db, config)?.is_empty();
    Ok(!has_owner && !config.has_bot_in_file() && all_logins(db)?.is_empty())
}

/// The code of a link that claims her, in place of any earlier one. `None` once she has an owner.
pub fn first_code(db: &Db, config: &Config) -> Result<Option<String>> {
    if !is_unclaimed(db, config)? {
        return Ok(None);
    }
    let owner = Conversation::main_terminal().chat;
    end_logins_of(db, &owner)?;
    // Short enough to type on a phone, and far too long to guess.
    let code = [random::hex(2)?, random::hex(2)?, random::hex(2)?, random::hex(2)?].join("-");
    add_login_link(db, &code, &owner, db.now + LINK_LIFE)?;
    Ok(Some(code))
}

/// Call it before the first login is added. The link in the log then no longer works.
pub fn claim(db: &Db) -> Result<()> {
    end_logins_of(db, &Conversation::main_terminal().chat)?;
    db.set_fact(&claimed(), &true)
}
