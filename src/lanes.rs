//! The one way that Evie drains a queue: each lane in order, and lanes side by side.

use std::{collections::HashSet, fmt::Display, hash::Hash, time::Duration};

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::store::{Db, Queue, Store};

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// Keeps one `work` running for each lane that `busy` lists. `work` returns when its lane is empty;
/// one that fails is started again and disturbs no other. After `stop` this waits for those that run.
pub async fn drain<Lane, Work>(
    store: &Store,
    queue: Queue,
    stop: &CancellationToken,
    busy: fn(&Db) -> Result<Vec<Lane>>,
    work: impl Fn(Lane) -> Work,
) -> Result<()>
where
    Lane: Clone + Display + Eq + Hash + Send + 'static,
    Work: Future<Output = Result<()>> + Send + 'static,
{
    let mut changed = store.watch(queue);
    let mut workers = JoinSet::new();
    let mut served = HashSet::new();
    while !stop.is_cancelled() {
        for lane in store.insist(busy).await.into_iter().filter(|lane| served.insert(lane.clone())) {
            let working = work(lane.clone());
            workers.spawn(async move {
                if let Err(error) = working.await {
                    tracing::error!("work for {lane} failed, and is tried again: {error:#}");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
                lane
            });
        }
        tokio::select! {
            _ = changed.changed() => {}
            Some(lane) = workers.join_next() => drop(served.take(&lane?)),
            () = stop.cancelled() => {}
        }
    }
    workers.join_all().await;
    Ok(())
}
