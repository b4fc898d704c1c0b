//! Syncs the notes on an interval and after a change, and tells the owner once if that stops working.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::{run, settings::SyncSettings};
use crate::engine::{
    failure::Advice,
    files::handle::NotesHandle,
    live::{Health, Turns},
    people::{self, registry::Registry},
    store::{Db, Queue, Store, facts::Fact},
};

pub const HEALTH: &str = "sync";
/// A pull under a running turn could be overwritten by a model that has read the note before.
const WAIT_FOR_TURNS: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(60);
/// A network that is away for less is not worth a message.
const LONG_OUTAGE: Duration = Duration::from_secs(3600);

pub async fn run(registry: Registry, store: Store, notes: NotesHandle, turns: Turns, health: Health) -> Result<()> {
    let (mut configs, mut changed) = (registry.watch(), store.watch(Queue::CHANGES));
    let mut failing_since = None;
    loop {
        let Some(every) = configs.borrow_and_update().settings::<SyncSettings>().sync.as_ref().map(|sync| sync.every)
        else {
            health.forget(HEALTH);
            configs.changed().await?;
            continue;
        };
        let calm = async {
            let _ = timeout(every.min(WAIT_FOR_TURNS), turns.watch().wait_for(|running| running.is_empty())).await;
            // This sync covers all that has happened so far.
            changed.mark_unchanged();
        };
        let mut pause = every;
        match run::run(&notes, run::Asker::Evie, calm).await {
            Ok(report) => {
                failing_since = None;
                health.succeeded(HEALTH);
                tell_once(&registry, &store, told_problem(), None, true).await?;
                tell_once(&registry, &store, told_left_out(), report.left_out_notice(), true).await?;
            }
            Err(error) => {
                if health.failed(HEALTH, &format!("{error:#}")) {
                    tracing::warn!("cannot sync the notes: {error:#}");
                }
                let is_lasting = error.is::<Advice>();
                // That the notes are gone is told elsewhere.
                let is_long = failing_since.get_or_insert_with(Instant::now).elapsed() > LONG_OUTAGE;
                if (is_lasting || is_long) && notes.check_present().await.is_ok() {
                    tell_once(&registry, &store, told_problem(), Some(run::explain(&error)), is_lasting).await?;
                }
                if !is_lasting {
                    pause = every.min(RETRY);
                }
            }
        }
        tokio::select! {
            woken = changed.changed() => woken?,
            reloaded = configs.changed() => reloaded?,
            () = tokio::time::sleep(pause) => {}
        }
    }
}

/// Unless the problem `is_steady`, its words may vary from try to try, so it never follows another.
async fn tell_once(
    registry: &Registry,
    store: &Store,
    fact: Fact<Option<String>>,
    problem: Option<String>,
    is_steady: bool,
) -> Result<()> {
    let viewer = registry.owner();
    let tell = move |db: &Db| {
        let told: Option<String> = db.fact(&fact)?.flatten();
        let is_news = told != problem && (is_steady || told.is_none());
        if is_news
            && people::tell_owner(db, &viewer.config, problem.as_deref().unwrap_or("The notes are in sync again."))?
        {
            db.set_fact(&fact, &problem)?;
        }
        Ok(())
    };
    store.run_retrying(tell).await
}

/// What the owner was last told is wrong with the sync.
pub fn told_problem() -> Fact<Option<String>> {
    Fact::new("sync/problem")
}

/// Which files the owner was last told that the sync leaves out.
fn told_left_out() -> Fact<Option<String>> {
    Fact::new("sync/left-out")
}
