//! Saves the photos and documents that people send.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::vault_settings::VaultSettings;
use crate::{
    engine::{
        config::agent::Agent,
        files::{
            edit::present::{Present, Wanted},
            handle::Notes,
            memory,
        },
        journal::act::Act,
    },
    sys::{portable, safe_fs, text},
};

/// Saves under a safe name that no other file has, and returns the path in the agent's workspace.
pub fn save_attachment(notes: Notes, act: &Act, agent: &Agent, wanted: &str, bytes: &[u8]) -> Result<PathBuf> {
    let name = text::file_name(wanted);
    let (stem, extension) =
        name.rsplit_once('.').map_or((&*name, String::new()), |(stem, end)| (stem, format!(".{end}")));
    let day = notes.store.now().with_timezone(&notes.viewer.zone).format("%Y-%m-%d");
    let attachments = VaultSettings::read(notes.viewer, &safe_fs::real_path(&agent.workspace)?).attachments;
    let folder = notes.target(agent, &attachments)?;
    for suffix in [String::new()].into_iter().chain((2..10_000).map(|number| format!("-{number}"))) {
        let name = format!("{day}-{stem}{suffix}{extension}");
        let real = folder.join(&name);
        let is_free = || {
            real.symlink_metadata().is_err()
                && portable::twin(&real).is_none()
                && !memory::is_memory(notes.viewer, &real)
        };
        let create =
            |present: &Present| Ok(if present.found.is_none() { Wanted::bytes(bytes) } else { Wanted::AsItIs });
        if is_free() && notes.act(act, |editor| Ok(is_free() && editor.write(&real, create)?))? {
            let base = safe_fs::real_path(&agent.workspace)?;
            return Ok(real.strip_prefix(base).map_or(attachments.join(name), Into::into));
        }
    }
    bail!("too many attachments are named {name}")
}
