//! The shell's homes and temp directories.
//!
//! Programs obey files in their home, such as `.curlrc`. So a command shares its home only with
//! commands of the same privilege. All of a conversation's share the temp directory.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{
    engine::{layout, log::conversation::Conversation, people::viewer::Viewer},
    sys::{disk, safe_fs, sandbox::home::Home},
};

#[derive(Clone, Copy)]
pub enum Privilege {
    Plain,
    /// It has the network without having asked.
    Online,
    /// It has the network, in a marked conversation.
    OnlineAndMarked,
    Approved,
}

pub fn of(viewer: &Viewer, conversation: &Conversation, privilege: Privilege) -> io::Result<Home> {
    let homes = safe_fs::real_path(&viewer.config.state_dir.join(layout::HOMES))?;
    let member = viewer.member().map(|member| format!("+{}", member.chat)).unwrap_or_default();
    let name = conversation.to_string().replace(':', "_") + &member;
    let suffix = match privilege {
        Privilege::Plain => "",
        Privilege::Online => "+online",
        Privilege::OnlineAndMarked => "+online+marked",
        Privilege::Approved => "+approved",
    };
    Ok(Home { dir: homes.join(format!("{name}{suffix}")), temp: homes.join(name).join("tmp") })
}

/// While the state's disk is full, removes those of `folders` that make a difference. Returns whether it removed any.
pub fn make_room(state_dir: &Path, folders: impl IntoIterator<Item = PathBuf>) -> bool {
    let is_in_the_way = |folder: &PathBuf| {
        !disk::has_room(state_dir, 0) && {
            unlock(folder);
            disk::bytes(folder) >= disk::RESERVE_BYTES
        }
    };
    let removed = folders.into_iter().filter(is_in_the_way).inspect(|folder| {
        tracing::warn!("the state's disk is full, so the shell's files in {} are removed", folder.display());
        remove(folder);
    });
    removed.count() > 0
}

/// The temp directories, and then the homes.
pub fn all(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let homes = || state_dir.join(layout::HOMES).read_dir().into_iter().flatten().flatten().map(|home| home.path());
    homes().map(|home| home.join("tmp")).chain(homes())
}

/// It follows no link.
pub fn remove(folder: &Path) {
    unlock(folder);
    let _ = fs::remove_dir_all(folder);
}

/// A command may have made folders that cannot be read or emptied.
fn unlock(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
            folders.extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}
