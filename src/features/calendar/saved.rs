//! Each account's last good answer. The server is always asked first; this stands in when it is slow or away.

use std::{
    collections::HashSet,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use chrono::{NaiveDate, TimeDelta};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    client::Client,
    download::{Download, Listing},
    settings::{Calendar, CalendarSettings},
};
use crate::{
    engine::{
        config::Config,
        people::{registry::Registry, viewer::Viewer},
    },
    sys::{
        blocking,
        clock::Clock,
        disk,
        hash::sha256,
        safe_fs, text,
        timing::{self, Time},
    },
};

/// In the state: the last good answer of each server.
pub const FOLDER: &str = "calendars";

/// How long the agenda waits for a server, with a saved answer and without. Both fit into a script's time limit.
const SHORT_WAIT: Duration = Duration::from_secs(2);
const LONG_WAIT: Duration = Duration::from_secs(6);
const REFRESH_EVERY: Duration = Duration::from_secs(1800);
/// The days around today that are saved.
const DAYS_BACK: TimeDelta = TimeDelta::days(7);
const DAYS_AHEAD: TimeDelta = TimeDelta::days(45);

#[derive(Serialize, Deserialize)]
struct Saved {
    time: Time,
    days: RangeInclusive<NaiveDate>,
    download: Download,
}

fn folder(config: &Config) -> PathBuf {
    config.state_dir.join(FOLDER)
}

fn file(config: &Config, account: &Calendar) -> PathBuf {
    let owners = json!([account.name, account.url.as_str(), account.username]).to_string();
    // Naming somebody else's address must not bring up their events.
    let member = account.holder.member.as_ref().map(ToString::to_string).unwrap_or_default();
    folder(config).join(sha256(owners + &member))
}

fn covers(outer: &RangeInclusive<NaiveDate>, inner: &RangeInclusive<NaiveDate>) -> bool {
    outer.contains(inner.start()) && outer.contains(inner.end())
}

fn write(file: &Path, content: &[u8]) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    safe_fs::private_dir(folder)?;
    if disk::has_room(folder, content.len() as u64) {
        let new = NamedTempFile::new_in(folder)?;
        fs::write(&new, content)?;
        new.persist(file)?;
    }
    Ok(())
}

async fn load(file: PathBuf) -> Option<Saved> {
    blocking::run(|| serde_json::from_slice(&fs::read(file).ok()?).ok()).await.ok()?
}

/// Asks the server, and saves what it says. The future needs nothing of its caller, so it can outlive them.
async fn ask(
    viewer: &Viewer,
    account: &Calendar,
    wanted: &RangeInclusive<NaiveDate>,
    saved: Option<&Saved>,
) -> Result<impl Future<Output = Result<Download>> + use<>> {
    let (client, file, time) =
        (Client::new(&viewer.config, account).await?, file(&viewer.config, account), Clock::system().now());
    let today = timing::day(time, viewer.zone);
    let usual =
        if account.is_caldav { today - DAYS_BACK..=today + DAYS_AHEAD } else { NaiveDate::MIN..=NaiveDate::MAX };
    let is_usual = covers(&usual, wanted);
    let days = if is_usual { usual } else { wanted.clone() };
    let home = saved.and_then(|saved| saved.download.home.as_ref()?.parse().ok());
    Ok(async move {
        let mut download = client.download(days.clone(), home).await?;
        if !is_usual {
            return Ok(download);
        }
        if download.listings.iter().any(|listing| listing.gap.is_some())
            && let Some(saved) = load(file.clone()).await
        {
            fill_gaps(&mut download, saved);
        }
        let save = move || {
            let saved = Saved { time, days, download };
            if let Err(error) = serde_json::to_vec(&saved).map_err(Into::into).and_then(|json| write(&file, &json)) {
                tracing::warn!("cannot save a calendar's answer: {error:#}");
            }
            saved.download
        };
        blocking::run(save).await
    })
}

/// A listing that has failed keeps what it had before.
fn fill_gaps(download: &mut Download, saved: Saved) {
    for mut old in saved.download.listings {
        let is_same =
            |new: &&mut Listing| new.gap.is_some() && (&new.calendar, &new.kind) == (&old.calendar, &old.kind);
        let Some(new) = download.listings.iter_mut().find(is_same) else { continue };
        let present = HashSet::<_>::from_iter(new.resources.iter().map(|resource| resource.href.clone()));
        old.resources.retain(|resource| !present.contains(&resource.href));
        if !old.resources.is_empty() {
            new.filled_from = old.filled_from.or(Some(saved.time));
            new.resources.append(&mut old.resources);
        }
    }
}

/// What the server says now, however long that takes.
pub async fn fresh(viewer: &Viewer, account: &Calendar, days: RangeInclusive<NaiveDate>) -> Result<Download> {
    ask(viewer, account, &days, load(file(&viewer.config, account)).await.as_ref()).await?.await
}

/// What the server says soon. Or else what it has said last, with a sentence that says why, and how old that is.
pub async fn soon(
    viewer: &Viewer,
    account: &Calendar,
    days: RangeInclusive<NaiveDate>,
) -> Result<(Download, Option<String>)> {
    let saved = load(file(&viewer.config, account)).await;
    // A late answer is saved for the next time.
    let asking = tokio::spawn(ask(viewer, account, &days, saved.as_ref()).await?);
    let saved = saved.filter(|saved| covers(&saved.days, &days));
    let answer = match tokio::time::timeout(if saved.is_some() { SHORT_WAIT } else { LONG_WAIT }, asking).await {
        Ok(answer) => answer?,
        Err(_) => Err(anyhow!("its server is slow to answer")),
    };
    match (answer, saved) {
        (Err(error), Some(saved)) => {
            let (why, age) = (text::one_line(&format!("{error:#}"), 200), how_old(saved.time, viewer.zone));
            Ok((saved.download, Some(format!("The calendar {} is not up to date: {why}. {age}", account.name))))
        }
        (answer, _) => Ok((answer?, None)),
    }
}

pub fn how_old(time: Time, zone: Tz) -> String {
    format!("It is listed as it was {} ago, {}.", age(Clock::system().now() - time), timing::local(time, zone))
}

fn age(span: TimeDelta) -> String {
    let (number, unit) = match span {
        _ if span.num_days() > 1 => (span.num_days(), "day"),
        _ if span.num_hours() > 1 => (span.num_hours(), "hour"),
        _ => (span.num_minutes().max(1), "minute"),
    };
    text::count(number.try_into().unwrap_or_default(), unit)
}

/// So that there is an answer from today even if nobody has asked. It also removes those of former accounts.
pub async fn keep_fresh(handle: Registry) -> Result<()> {
    let mut changes = handle.watch();
    loop {
        let viewer = changes.borrow_and_update().clone();
        let calendars = viewer.settings::<CalendarSettings>();
        let wanted = Vec::from_iter(calendars.all().map(|account| file(&viewer.config, account)));
        let present = fs::read_dir(folder(&viewer.config)).into_iter().flatten().flatten().map(|entry| entry.path());
        present.filter(|path| !wanted.contains(path)).for_each(|path| _ = fs::remove_file(path));
        let today = timing::day(Clock::system().now(), viewer.zone);
        for account in calendars.all() {
            if let Err(error) = fresh(&viewer, account, today..=today).await {
                tracing::debug!("the calendar {} does not answer: {error:#}", account.name);
            }
        }
        let other_accounts = changes.wait_for(|new| new.settings::<CalendarSettings>().all().ne(calendars.all()));
        tokio::select! {
            changed = other_accounts => drop(changed?),
            () = tokio::time::sleep(REFRESH_EVERY), if !wanted.is_empty() => {}
        }
    }
}
