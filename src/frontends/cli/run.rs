//! `evie run`.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::check;
use crate::{
    daemon::{Daemon, Role},
    engine::people::viewer::Viewer,
    sys::blocking,
};

pub async fn run(viewer: Viewer) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // A limit on file size should fail a write, as a full disk does, and not end Evie.
    let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    // On a full disk the start waits for room.
    let daemon = tokio::select! {
        biased;
        daemon = Daemon::start(viewer, Role::Daemon) => daemon?,
        _ = terminate.recv() => return Ok(()),
        _ = interrupt.recv() => return Ok(()),
    };
    let (handle, store) = (daemon.registry.clone(), daemon.store.clone());
    let viewer = handle.owner();
    tracing::info!(
        "Evie {} is running; the notes are in {}, the time zone is {}",
        env!("CARGO_PKG_VERSION"),
        viewer.notes_dir.display(),
        viewer.zone
    );
    let support = daemon.sandbox;
    if support.lack().is_none() {
        tracing::info!("the sandbox works on the notes, with Landlock and seccomp");
    }
    drop(blocking::run(move || {
        check::warnings(&viewer, support).iter().for_each(|warning| tracing::warn!("{warning}"))
    }));
    let signals = async {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                // It logs how it went.
                _ = hangup.recv() => drop(handle.reload(&store).await),
            }
        }
        tracing::info!("shutting down");
        Ok(())
    };
    daemon.run(signals).await
}
