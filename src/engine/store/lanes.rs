//! The one way that Evie drains a queue: each lane in order, and lanes side by side.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    hash::Hash,
    time::Duration,
};

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Db, Queue, Store, fault};
use crate::engine::queue::turn::MAX_TRIES;

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub struct Lanes<Lane> {
    pub queue: Queue,
    /// The lanes that have work.
    pub busy: fn(&Db) -> Result<Vec<Lane>>,
    /// Takes a lane's first item out of the way, and reports that. It gets the error, for the record.
    pub set_aside: fn(&Db, &Lane, &str) -> Result<()>,
}

impl<Lane: Clone + Display + Eq + Hash + Send + Sync + 'static> Lanes<Lane> {
    /// Keeps one `work` running for each busy lane. `work` returns when its lane is empty; one that fails is
    /// started again and disturbs no other. After `stop` this waits for those that run.
    pub async fn drain<Work>(self, store: &Store, stop: &CancellationToken, work: impl Fn(Lane) -> Work) -> Result<()>
    where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        let mut changed = store.watch(self.queue);
        let mut workers = JoinSet::new();
        let mut served = HashSet::new();
        let mut failures = HashMap::new();
        while !stop.is_cancelled() {
            for lane in store.run_retrying(self.busy).await? {
                if !served.insert(lane.clone()) {
                    continue;
                }
                let failures_before = failures.remove(&lane).unwrap_or(0);
                let working = work(lane.clone());
                let store = store.clone();
                let set_aside = self.set_aside;
                workers.spawn(async move {
                    let failures = match working.await {
                        Ok(()) => 0,
                        Err(error) => after_failure(&store, lane.clone(), set_aside, failures_before, &error).await,
                    };
                    (lane, failures)
                });
            }
            tokio::select! {
                _ = changed.changed() => {}
                Some(ended) = workers.join_next() => {
                    let (lane, count) = ended?;
                    served.remove(&lane);
                    if count > 0 {
                        failures.insert(lane, count);
                    }
                }
                () = stop.cancelled() => {}
            }
        }
        workers.join_all().await;
        Ok(())
    }
}

/// Returns how many lasting failures in a row the lane has had.
async fn after_failure<Lane: Display + Send + Sync + 'static>(
    store: &Store,
    lane: Lane,
    set_aside: fn(&Db, &Lane, &str) -> Result<()>,
    before: u32,
    error: &anyhow::Error,
) -> u32 {
    let count = before + u32::from(fault::is_lasting(error));
    let why = format!("{error:#}");
    if count < MAX_TRIES {
        tracing::error!("work for {lane} failed, and is tried again: {why}");
    } else {
        tracing::error!("work for {lane} failed {MAX_TRIES} times, and is set aside: {why}");
        match store.run_retrying(move |db| set_aside(db, &lane, &why)).await {
            Ok(()) => return 0,
            Err(error) => tracing::error!("it cannot be set aside: {error:#}"),
        }
    }
    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    count
}
