//! Copies the database each night, and goes back to the last copy if the database is damaged.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{NaiveDate, TimeDelta};
use tempfile::NamedTempFile;

use crate::{
    engine::{
        config::Config,
        layout,
        people::{self, registry::Registry, viewer::Viewer},
        store::{Queue, Store, fault::Damaged, file, open},
    },
    sys::{
        blocking,
        clock::Clock,
        disk, safe_fs,
        timing::{self, Time},
    },
};

const KEPT: usize = 7;
/// A copy is made this long after midnight, or as soon as Evie runs after that.
const INTO_THE_NIGHT: TimeDelta = TimeDelta::hours(3);
const RETRY: Duration = Duration::from_secs(3600);

/// Each with its day.
fn copies(state: &Path) -> Vec<(NaiveDate, PathBuf)> {
    let dated = |path: PathBuf| Some((path.file_name()?.to_str()?.strip_suffix(".db")?.parse().ok()?, path));
    disk::entries(&state.join(layout::NIGHTLY)).filter_map(dated).collect()
}

pub async fn keep_copies(registry: Registry, store: Store) -> Result<()> {
    let mut changed = store.watch(Queue::ALL);
    loop {
        let (viewer, own_store) = (registry.owner(), store.clone());
        let pause = match blocking::run(move || copy_if_due(&viewer, &own_store)).await? {
            Ok(next) => (next - store.now()).to_std().unwrap_or_default() + Duration::from_secs(1),
            Err(error) if error.is::<Damaged>() => return Err(error),
            Err(error) => {
                tracing::warn!("the nightly copy of the database failed, and is tried again later: {error:#}");
                RETRY
            }
        };
        // The clock may jump, or the zone change.
        let _ = tokio::time::timeout(pause, changed.changed()).await;
    }
}

/// Returns when the next is due.
fn copy_if_due(viewer: &Viewer, store: &Store) -> Result<Time> {
    let (state, now) = (&viewer.config.state_dir, store.now());
    let night_before = |time: Time| timing::day(time - INTO_THE_NIGHT, viewer.zone);
    let night = night_before(now);
    let database = state.join(layout::DATABASE).metadata()?;
    let is_new = database.created().is_ok_and(|born| night_before(born.into()) == night);
    if !is_new && copies(state).iter().all(|(day, _)| *day != night) {
        // A damaged copy must not push a sound one out.
        store.check()?;
        let folder = state.join(layout::NIGHTLY);
        safe_fs::private_dir(&folder)?;
        disk::remove_files(disk::entries(&folder).filter(|path| path.extension().is_none_or(|ending| ending != "db")));
        ensure!(disk::has_room(&folder, database.len()), "the disk has no room for it");
        let draft = NamedTempFile::new_in(&folder)?;
        Store::inspect(state)?.copy_to(draft.path())?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(format!("{night}.db")))?;
        disk::remove_files(by_age(state).into_iter().skip(KEPT).map(|(_, path)| path));
    }
    let midnight = timing::next_midnight(now - INTO_THE_NIGHT, viewer.zone).context("there is no next day")?;
    Ok(midnight + INTO_THE_NIGHT)
}

/// The newest first. One that a wrong clock has dated into the future counts as the oldest.
fn by_age(state: &Path) -> Vec<(NaiveDate, PathBuf)> {
    let tomorrow = Clock::system().now().date_naive() + TimeDelta::days(1);
    let mut copies = copies(state);
    copies.sort_by_key(|(day, _)| (*day > tomorrow, std::cmp::Reverse(*day)));
    copies
}

/// Takes the state directory's lock.
pub fn open_or_recover(config: &Config) -> Result<Store> {
    let state = &config.state_dir;
    let open = || Store::open(state, Clock::system(), config.features);
    let copies = by_age(state);
    if copies.is_empty() {
        return open();
    }
    let database = state.join(layout::DATABASE);
    let open_sound = || {
        // SQLite would take an empty file for a new database.
        ensure!(!database.metadata().is_ok_and(|file| file.len() == 0), Damaged::new(&database, "it is empty"));
        open().and_then(|store| store.check().map(|()| store))
    };
    let damage = match open_sound() {
        Err(error) if error.is::<Damaged>() => error,
        opened => return opened,
    };
    let Some((day, copy)) = copies.into_iter().find(|(_, copy)| file::check(copy).is_ok()) else { return Err(damage) };
    let kept = state.join(format!("{}.damaged-{}", layout::DATABASE, Clock::system().now().format("%F-%H%M%S")));
    let lock = open::lock(state)?;
    let draft = NamedTempFile::new_in(state)?;
    fs::copy(copy, &draft)?;
    draft.as_file().sync_all()?;
    file::set_aside(&database, &kept)?;
    draft.persist(&database)?;
    drop(lock);

    let store = open()?;
    let news = format!(
        "My database was damaged, so I have gone back to its copy from the early morning of {day}. Your notes and \
         settings are whole. Reminders, messages, invitations and sign-ins are as they were then: set again what you \
         have changed since. The damaged file is {}.",
        kept.display()
    );
    tracing::error!("{news}");
    store.run_blocking(|db| people::tell_owner(db, config, &news))?;
    Ok(store)
}
