//! Sources publish, routes match, actions enqueue.

mod actions;
mod router;
mod runner;
pub mod sources;

use std::sync::Arc;

use anyhow::Result;
pub use router::dry_run;

use crate::app::App;

/// Routes stored events until shutdown.
pub async fn run(app: Arc<App>) -> Result<()> {
    tokio::try_join!(router::run(&app), runner::run(&app)).map(drop)
}
