//! Sources publish, routes match, actions enqueue.

pub mod mqtt;
pub mod publish;
pub mod regexp;
pub mod routes;
pub mod setups;
pub mod shared_state;
pub mod sources;
pub mod uploads;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use self::routes::{router, runner};
use crate::engine::{files::handle::Workspaces, people::registry::ConfigHandle, store::Store};

/// Routes stored events until shutdown.
pub async fn run(config: ConfigHandle, store: Store, workspaces: Workspaces, closing: CancellationToken) -> Result<()> {
    let runner = runner::Runner { config: config.clone(), store: store.clone(), workspaces };
    tokio::try_join!(router::run(&config, &store, &closing), runner.run(&closing)).map(drop)
}
