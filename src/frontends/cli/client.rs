//! Finds a daemon for a subcommand, or starts one.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::{
    daemon::{Daemon, Role},
    engine::{layout, people::viewer::Viewer, store::open::Locked},
    frontends::api::client::Client,
};

impl Client {
    /// Does `work` through the running daemon or, without one, through as much of one as `role` needs.
    pub async fn with<T>(viewer: Viewer, role: Role, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let mut has_waited = false;
        let daemon = loop {
            if let Some(client) = Self::connect(&viewer.config, layout::SOCKET).await? {
                return work(&client).await;
            }
            viewer.config.check().ok().context("Evie is not running, and cannot start until the config is mended")?;
            match Daemon::start(viewer.clone(), role).await {
                // Each try waits a second for the lock.
                Err(error) if error.is::<Locked>() && began.elapsed() < viewer.config.pi.turn_timeout => {
                    if !std::mem::replace(&mut has_waited, true) {
                        eprintln!("Waiting for another evie command to finish.");
                    }
                }
                started => break started?,
            }
        };
        let client = Self::connect(&viewer.config, role.socket()).await?.context("Evie's own socket is gone")?;
        daemon.run(work(&client)).await
    }
}
