//! Brings a backup back. It unpacks all of it beside its places first, and moves it there only if it is whole.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tar::Entry;
use tempfile::TempDir;

use super::{
    ABOUT, BESIDE, END, NOTES, SET_ASIDE, STAGING,
    head::{Head, Report},
    moves::Moves,
    name_starts,
    places::{Places, Wishes},
};
use crate::{
    engine::{
        config::stored::StoredSettings,
        feature::Features,
        layout,
        store::{Store, file, open},
    },
    sys::{clock::Clock, disk, safe_fs},
};

const NO_BACKUP: &str = "that is no backup of Evie's. If it is compressed, unpack it to a .tar file first";
pub const CUT_SHORT: &str =
    "the backup is cut short or damaged, so nothing was restored; copy it again, or take another";
const MAX_LISTED: usize = 10;

/// A folder on the disk of each place, so that moving in takes no time.
struct Staging {
    state: TempDir,
    members: TempDir,
    notes: Option<TempDir>,
}

fn unpack(entry: &mut Entry<impl Read>, dir: &Path) -> Result<()> {
    let (kind, name) = (entry.header().entry_type(), entry.path()?.into_owned());
    ensure!(kind.is_file() || kind.is_dir() || kind.is_symlink(), NO_BACKUP);
    let is_inside = entry
        .unpack_in(dir)
        .with_context(|| format!("cannot unpack {}; the disk is full, or {CUT_SHORT}", name.display()))?;
    ensure!(is_inside, NO_BACKUP);
    Ok(())
}

fn is_below(name: &Path, part: &str) -> bool {
    name.starts_with(Path::new(BESIDE).join(part))
}

/// Returns what to tell the user.
pub fn restore(backup: impl Read, wishes: &Wishes, features: Features) -> Result<String> {
    let mut archive = tar::Archive::new(backup);
    let mut entries = archive.entries()?.peekable();
    let name_of = |entry: &std::io::Result<Entry<_>>| Some(entry.as_ref().ok()?.path().ok()?.into_owned());
    let first = entries.peek().and_then(name_of).context(NO_BACKUP)?;
    ensure!(first == Path::new(layout::DATABASE) || is_below(&first, ABOUT), NO_BACKUP);

    let dir = TempDir::new()?;
    while let Some(entry) = entries.next_if(|entry| name_of(entry).is_some_and(|name| name.starts_with(BESIDE))) {
        unpack(&mut entry?, dir.path())?;
    }
    let head = Head::read(dir)?;
    let places = head.choose_places(wishes)?;
    let state = &places.folders.state;
    safe_fs::private_dir(state).with_context(|| format!("cannot use {} as state_dir", state.display()))?;
    let lock = open::lock(state).context("stop Evie first (in Docker, with `docker compose stop`)")?;

    let staging = Staging::new(&places, head.about.as_ref().is_some_and(|about| about.has_notes))?;
    for entry in entries {
        let mut entry = entry.context(CUT_SHORT)?;
        let dir = match entry.path()? {
            name if is_below(&name, NOTES) => staging.notes.as_ref().context(NO_BACKUP)?,
            name if name.starts_with(BESIDE) => &head.dir,
            name if name.starts_with(layout::MEMBERS) => &staging.members,
            _ => &staging.state,
        };
        unpack(&mut entry, dir.path())?;
    }
    // A tar file ends in two empty blocks, of which one has been read.
    let has_end = archive.into_inner().read_exact(&mut [0; 512]).is_ok();
    ensure!(has_end && (head.about.is_none() || head.path(END).exists()), CUT_SHORT);
    file::check(&staging.state.path().join(layout::DATABASE)).ok().context(CUT_SHORT)?;
    Store::inspect(staging.state.path()).context("nothing was restored")?;

    let mut report = Report::default();
    let mut moves = staging.moves(&places)?;
    head.add_moves(&mut moves, wishes, &places, &mut report)?;
    let aside = state.join(format!("{SET_ASIDE}{}", Clock::system().now().format("%F-%H%M%S%.3f")));
    if !moves.in_the_way.is_empty() {
        ensure!(wishes.overwrite, refusal(&moves.in_the_way, state));
        report.remarks.push(format!("What was in the way is now in {}. Remove it once all works.", aside.display()));
    }
    moves.check()?;
    moves.make(&aside).and_then(|()| head.restore_config(wishes, &places, &mut report)).with_context(|| {
        format!(
            "the restore stopped halfway; run it again with --overwrite. Whatever it has set aside is in {}",
            aside.display()
        )
    })?;
    drop((staging, lock));

    let store = Store::open(state, Clock::system(), features)?;
    if let Some(about) = &head.about {
        let mut moved = about.folders.all().into_iter().zip(places.folders.all()).filter(|(old, new)| old != new);
        store.run_blocking(|db| moved.try_for_each(|(old, new)| db.move_paths(old, new)))?;
    }
    if let Some(address) = StoredSettings::read(state).ok().and_then(|stored| stored.address) {
        report.remarks.push(format!("Her links lead to {address}. If this machine has another address, open the web app there, and change Web address in Settings."));
    }
    rustix::fs::sync();
    Ok(report.text(&head, &places))
}

fn refusal(in_the_way: &[PathBuf], state: &Path) -> String {
    let mut lines = Vec::from_iter(
        in_the_way.iter().filter(|path| path.parent() != Some(state)).map(|path| path.display().to_string()),
    );
    if lines.len() < in_the_way.len() {
        lines.insert(0, format!("the state in {}", state.display()));
    }
    let more = lines.split_off(lines.len().min(MAX_LISTED)).len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    format!(
        "nothing was restored, because this is in the way:\n  {}\nAdd --overwrite to set it aside and restore.",
        lines.join("\n  ")
    )
}

impl Staging {
    fn new(places: &Places, has_notes: bool) -> Result<Self> {
        let inside = |dir: &Path| {
            let make = || {
                fs::create_dir_all(dir)?;
                // What an earlier restore has left, when it was killed.
                disk::entries(dir).filter(|path| name_starts(path, STAGING)).try_for_each(fs::remove_dir_all)?;
                TempDir::with_prefix_in(STAGING, dir)
            };
            make().with_context(|| format!("cannot write in {}", dir.display()))
        };
        let folders = &places.folders;
        Ok(Self {
            state: inside(&folders.state)?,
            members: inside(&folders.members)?,
            notes: has_notes.then(|| inside(&folders.notes)).transpose()?,
        })
    }

    fn moves(&self, Places { folders, .. }: &Places) -> Result<Moves> {
        let mut moves = Moves::default();
        if let Some(notes) = &self.notes {
            moves.merge_contents(&notes.path().join(BESIDE).join(NOTES), &folders.notes)?;
        }
        moves.merge_contents(&self.members.path().join(layout::MEMBERS), &folders.members)?;
        // The parts of two states do not go together, so all of a used one is in the way.
        let is_used = disk::entries(&folders.state).any(|path| name_starts(&path, layout::DATABASE));
        if !is_used {
            return moves.merge_contents(self.state.path(), &folders.state).map(|()| moves);
        }
        let stays = |path: &PathBuf| {
            let holds_notes = [&folders.notes, &folders.members].iter().any(|dir| dir.starts_with(path));
            holds_notes
                || path.ends_with(layout::LOCK)
                || [STAGING, SET_ASIDE].iter().any(|start| name_starts(path, start))
        };
        let has_successor =
            |path: &PathBuf| self.state.path().join(path.file_name().unwrap_or_default()).symlink_metadata().is_ok();
        moves.in_the_way.extend(disk::entries(&folders.state).filter(|path| !stays(path) && !has_successor(path)));
        for path in disk::entries(self.state.path()) {
            let place = folders.state.join(path.file_name().unwrap_or_default());
            if stays(&place) { moves.merge(&path, &place)? } else { moves.replace(&path, &place) }
        }
        Ok(moves)
    }
}
