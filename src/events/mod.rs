//! Sources publish, routes match, actions enqueue.

mod acting;
mod actions;
mod changes;
mod leftovers;
mod outcome;
mod pacing;
mod router;
mod runner;
pub mod sources;
pub mod uploads;

use anyhow::Result;
pub use router::dry_run;
use tokio_util::sync::CancellationToken;

use crate::{config::ConfigHandle, notes::Workspaces, store::Store};

/// Routes stored events until shutdown.
pub async fn run(config: ConfigHandle, store: Store, workspaces: Workspaces, closing: CancellationToken) -> Result<()> {
    let runner = runner::Runner { config: config.clone(), store: store.clone(), workspaces };
    tokio::try_join!(router::run(&config, &store, &closing), runner.run(&closing)).map(drop)
}
