//! Moves what was unpacked into its place. All is planned first, so that a refusal has changed nothing.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

#[derive(Default)]
pub struct Moves {
    /// From where, to where.
    moves: Vec<(PathBuf, PathBuf)>,
    /// What stands where something else should go.
    pub in_the_way: Vec<PathBuf>,
}

impl Moves {
    /// Whatever else is in a folder stays.
    pub fn merge(&mut self, from: &Path, to: &Path) -> Result<()> {
        let Ok(present) = to.symlink_metadata() else {
            self.moves.push((from.into(), to.into()));
            return Ok(());
        };
        let unpacked = from.symlink_metadata()?;
        if unpacked.is_dir() && present.is_dir() {
            return self.merge_contents(from, to);
        }
        let is_same = match unpacked.is_file() && present.is_file() {
            true => unpacked.len() == present.len() && have_same_bytes(from, to)?,
            false => unpacked.is_symlink() && from.read_link().ok() == to.read_link().ok(),
        };
        if !is_same {
            self.replace(from, to);
        }
        Ok(())
    }

    /// `to` may be a link to a folder, or a mount point. A `from` that is no folder has no contents.
    pub fn merge_contents(&mut self, from: &Path, to: &Path) -> Result<()> {
        if !from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        from.read_dir()?.try_for_each(|entry| {
            entry.map_err(Into::into).and_then(|it| self.merge(&it.path(), &to.join(it.file_name())))
        })
    }

    /// Whole, with nothing of what is there.
    pub fn replace(&mut self, from: &Path, to: &Path) {
        self.in_the_way.extend(to.symlink_metadata().is_ok().then(|| to.into()));
        self.moves.push((from.into(), to.into()));
    }

    /// Fails if a move is bound to, so that none is made.
    pub fn check(&self) -> Result<()> {
        let places = self.moves.iter().map(|(_, to)| to).chain(&self.in_the_way);
        match places.filter_map(|place| place.parent()).find(|dir| !can_write(dir)) {
            Some(dir) => bail!("nothing was restored: Evie's user cannot write in {}; `chown` it", dir.display()),
            None => Ok(()),
        }
    }

    /// What is in the way goes under `aside`, by its whole path.
    pub fn make(self, aside: &Path) -> Result<()> {
        for path in &self.in_the_way {
            move_to(path, &aside.join(path.strip_prefix("/")?))?;
        }
        self.moves.iter().try_for_each(|(from, to)| move_to(from, to))
    }
}

/// Whether it, or the nearest folder above it that exists, can be written.
pub fn can_write(file: &Path) -> bool {
    let existing = file.ancestors().find(|path| path.exists()).unwrap_or(file);
    rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_ok()
}

fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (own, others) = (one.fill_buf()?, other.fill_buf()?);
        let length = own.len().min(others.len());
        if length == 0 || own.get(..length) != others.get(..length) {
            return Ok(own.is_empty() && others.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

/// Also to another disk.
fn move_to(from: &Path, to: &Path) -> Result<()> {
    let work = || {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
            renamed => return anyhow::Ok(renamed?),
        }
        let found = from.symlink_metadata()?;
        if found.is_dir() {
            fs::create_dir_all(to)?;
            for entry in from.read_dir()? {
                let entry = entry?;
                move_to(&entry.path(), &to.join(entry.file_name()))?;
            }
            return Ok(fs::remove_dir(from)?);
        }
        if found.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, to)?;
        } else {
            fs::copy(from, to)?;
        }
        Ok(fs::remove_file(from)?)
    };
    work().with_context(|| format!("cannot write {}", to.display()))
}
