//! Adds the set-ups to the config, and looks after uploads and old events.

use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;

use super::{routes::store, settings::Automations, setups::registry, sources::source::SourceKind, uploads};
use crate::{
    engine::{
        config::agent::Agent,
        files::handle::Notes,
        hooks::Hooks,
        people::viewer::Viewer,
        store::{Db, Store},
        trust::Trust,
    },
    sys::disk,
};

pub struct AutomationsHooks;

impl Hooks for AutomationsHooks {
    fn with_additions(&self, store: &Store, owner: Viewer) -> Result<Viewer> {
        registry::in_step(store, owner)
    }

    fn weaknesses(&self, owner: &Viewer) -> Vec<String> {
        let Automations { sources, routes, .. } = owner.settings();
        let open = sources.iter().filter(|source| source.kind == SourceKind::Webhook { secret: None });
        let open = open.map(|source| format!("the hook {} is open: anybody who reaches it can post", source.name));
        let trusted = routes.iter().filter(|route| route.trust > Trust::Untrusted);
        let trusted = trusted
            .map(|route| format!("route {} is trusted: its events reach an agent with the owner's tools", route.name));
        open.chain(trusted).collect()
    }

    fn deferred_tools(&self, _: &Viewer) -> Option<&'static str> {
        Some("set_up (watch, automate, learn a skill)")
    }

    fn outside_folders(&self, viewer: &Viewer, agent: Option<&Agent>) -> Vec<PathBuf> {
        uploads::folders(viewer, agent)
    }

    fn prune(&self, notes: Notes) -> Result<()> {
        let config = &notes.viewer.config;
        let settled =
            notes.store.run_blocking(|db| store::prune_events(db, config.event_retention).map(|()| db.settled))?;
        for source in &notes.viewer.settings::<Automations>().sources {
            // An event's picture goes with its event. An FTP upload is a file of its own, and often the only copy.
            let age = if let SourceKind::Ftp(ftp) = &source.kind { ftp.keep } else { Some(config.event_retention) };
            if let Some(age) = age {
                disk::remove_files(disk::changed_before(&source.uploads(config), (settled - age).into()));
            }
        }
        Ok(())
    }

    fn clock_went_back(&self, db: &Db, jump: TimeDelta) -> Result<()> {
        store::shift_runs(db, jump)
    }
}
