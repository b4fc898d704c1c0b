//! Sources publish, routes match, actions enqueue.

pub mod mqtt;
pub mod publish;
pub mod regexp;
pub mod routes;
pub mod settings;
pub mod setups;
pub mod shared_state;
pub mod sources;
pub mod uploads;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use self::routes::{router, runner};
use crate::engine::{files::handle::Workspaces, people::registry::Registry, store::Store};

/// Routes stored events until shutdown.
pub async fn run(registry: Registry, store: Store, workspaces: Workspaces, closing: CancellationToken) -> Result<()> {
    let runner = runner::Runner { registry: registry.clone(), store: store.clone(), workspaces };
    tokio::try_join!(router::run(&registry, &store, &closing), runner.run(&closing)).map(drop)
}
