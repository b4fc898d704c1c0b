//! Tries each account twice an hour, and tells its person once if its login has ended.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;

use super::changes::remove_any;
use crate::{
    engine::{
        commands::Engine,
        config::account::{self, Account, Holder},
        events::event::private_topic,
        failure::LoginRefused,
        log::message::Message,
        people::{self, person::Person, viewer::Viewer},
        store::{Db, Queue, facts::Fact},
    },
    features::{
        calendar::{self, CalendarSettings},
        mail::{self, MailSettings},
    },
    sys::{clock::Clock, timing},
};

const EVERY: Duration = Duration::from_secs(1800);

/// A member's is not among the parts that the owner sees.
pub fn health_name(account: &Account) -> String {
    let name = format!("account {}", account.title);
    account.member.as_ref().map_or(name.clone(), |chat| private_topic(chat, &name))
}

/// That its person has been told that its login has ended.
fn told(account: &Account) -> Fact<bool> {
    Fact::new(format!("account/{}/ended", account.id))
}

/// Logs in to each of its servers.
pub async fn try_account(owner: &Viewer, account: &Account) -> Result<()> {
    let place = format!("{}.{}.", account::PROBLEMS, account.id);
    if let Some(problem) = owner.config.set_aside.iter().find(|problem| problem.key.starts_with(&place)) {
        bail!("{}; add the account again", problem.text);
    }
    let is_its = |holder: &Holder| holder.account.as_ref() == Some(&account.id);
    for mailbox in owner.settings::<MailSettings>().all().filter(|it| is_its(&it.holder)) {
        mail::try_mailbox(mailbox).await.context("the mail")?;
    }
    let today = timing::day(Clock::system().now(), owner.zone);
    for calendar in owner.settings::<CalendarSettings>().all().filter(|it| is_its(&it.holder)) {
        let tried = match calendar.is_caldav {
            true => calendar::collections(&owner.config, calendar).await.map(drop),
            false => calendar::events_of(owner, calendar, today, today).await.map(drop),
        };
        tried.with_context(|| format!("the calendar {}", calendar.name))?;
    }
    Ok(())
}

/// Tries it, and records how that went.
pub async fn check(engine: &Engine, account: &Account) -> Result<()> {
    let tried = try_account(&engine.registry.owner(), account).await;
    match &tried {
        Ok(()) => engine.health.succeeded(&health_name(account)),
        Err(error) => engine.health.failed(&health_name(account), &format!("{error:#}")),
    };
    tried
}

async fn check_and_tell(engine: &Engine, account: &Account) -> Result<()> {
    let has_ended = match check(engine, account).await {
        Ok(()) => false,
        Err(error) if error.is::<LoginRefused>() => true,
        Err(_) => return Ok(()),
    };
    let (config, account) = (engine.registry.owner().config, account.clone());
    let tell = move |db: &Db| {
        if db.fact(&told(&account))?.is_some() == has_ended || !config.stored.accounts.contains(&account) {
            return Ok(());
        }
        if !has_ended {
            return db.forget(&told(&account));
        }
        let to = account.member.clone().map(Into::into).or(people::owner(db, &config)?);
        let Some(to) = to else { return Ok(()) };
        let place = match config.public_url() {
            Some(url) => format!("here: {url}settings/accounts/{}", account.id),
            None => "under Settings → Accounts in the web app. /web signs you in.".into(),
        };
        let text = format!(
            "I can no longer log in to {}, so I do not see what is in it. Let me in again {place}",
            account.title
        );
        db.send(&to, Message::plain(text))?;
        db.set_fact(&told(&account), &true)
    };
    engine.store.run_retrying(tell).await
}

/// The accounts of those who are here. A removed member's are removed, so that no password of theirs stays.
async fn accounts_in_use(engine: &Engine) -> Result<Vec<Account>> {
    let mut accounts = engine.registry.owner().config.stored.accounts.clone();
    if accounts.iter().all(|account| account.member.is_none()) {
        return Ok(accounts);
    }
    let removed = engine.store.run_retrying(people::removed).await?;
    let is_removed =
        |account: &mut Account| account.member.clone().is_some_and(|chat| removed.contains(&Person::Member(chat)));
    for account in Vec::from_iter(accounts.extract_if(.., is_removed)) {
        if let Err(error) = remove_any(engine, &account).await {
            tracing::error!("a removed member's account is still there: {error:#}");
        }
    }
    Ok(accounts)
}

pub async fn watch(engine: Engine) -> Result<()> {
    let mut changed = engine.store.watch(Queue::ALL);
    let mut checked = Vec::new();
    let mut next_round = tokio::time::Instant::now() + EVERY;
    loop {
        let accounts = accounts_in_use(&engine).await?;
        let mut checks = Vec::new();
        for account in accounts.iter().filter(|account| !checked.contains(*account)) {
            checks.push(check_and_tell(&engine, account));
        }
        join_all(checks).await.into_iter().collect::<Result<()>>()?;
        checked = accounts;
        tokio::select! {
            woken = changed.changed() => woken?,
            () = tokio::time::sleep_until(next_round), if !checked.is_empty() => {
                checked.clear();
                next_round = tokio::time::Instant::now() + EVERY;
            }
        }
    }
}
