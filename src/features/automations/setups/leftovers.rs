//! Clears up after removed set-ups.

use anyhow::Result;

use super::store::{forget_work_of, removed_setups};
use crate::{
    engine::{files::handle::Notes, layout, policy::home},
    features::automations::settings::Automations,
};

/// For those that the config no longer has, so whose sources have stopped.
pub fn clear(Notes { viewer, store, .. }: Notes) -> Result<()> {
    for id in store.run_blocking(removed_setups)? {
        if viewer.settings::<Automations>().setups.iter().any(|setup| setup.stored.id == id) {
            continue;
        }
        home::remove(&viewer.config.state_dir.join(layout::ADDITIONS).join(id.to_string()));
        for session in viewer.config.state_dir.join(layout::SESSIONS).read_dir()?.flatten() {
            if session.file_name().to_string_lossy().starts_with(&id.prefix()) {
                std::fs::remove_file(session.path())?;
            }
        }
        store.run_blocking(|db| forget_work_of(db, id))?;
    }
    Ok(())
}
