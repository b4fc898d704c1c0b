//! `evie backup`. Needs no daemon, and does not disturb one.
//!
//! The database is copied first. All that it refers to is only ever added to, so what is copied
//! after it holds everything that it needs.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::{
    engine::{config::Config, layout, store::Store},
    features,
    sys::safe_fs::real_path,
};

pub fn run(config: &Config, file: &Path) -> Result<()> {
    let state = real_path(&config.state_dir)?;
    let file = real_path(&std::path::absolute(file)?)?;
    ensure!(state.join(layout::DATABASE).try_exists()?, "there is no state in {} yet", state.display());
    ensure!(
        !file.starts_with(&state),
        "a backup inside the state directory would be lost with it; choose another place"
    );
    ensure!(
        !file.exists() || is_backup(&file),
        "{} exists and is not a backup of Evie's, so it is left as it is",
        file.display()
    );
    let dir = file.parent().unwrap_or(&file);
    let temporary = || NamedTempFile::new_in(dir).with_context(|| format!("cannot write in {}", dir.display()));

    let database = temporary()?;
    let output = temporary()?;
    Store::inspect(&state)?.copy_to(database.path())?;
    let mut archive = tar::Builder::new(BufWriter::new(output.as_file()));
    archive.follow_symlinks(false);
    archive.append_path_with_name(database.path(), layout::DATABASE)?;
    let mut passing = vec![layout::CACHE, layout::HOMES, layout::LOCK];
    passing.extend(features::ALL.caches());
    for entry in fs::read_dir(&state)? {
        let name = entry?.file_name();
        let is_passing = passing.iter().any(|passing| name == *passing);
        if !is_passing && !name.to_string_lossy().starts_with(layout::DATABASE) {
            add(&mut archive, &state, name.as_ref())?;
        }
    }
    archive.into_inner()?.flush()?;
    output.as_file().sync_all()?;
    output.persist(&file)?;
    Ok(say!(
        "Wrote {0}. It holds your logins, so keep it private.\nTo restore: tar -xf {0} -C EMPTY_STATE_DIR",
        file.display()
    )?)
}

fn is_backup(file: &Path) -> bool {
    let first = |file| Some(tar::Archive::new(file).entries().ok()?.next()?.ok()?.path().ok()?.into_owned());
    File::open(file).ok().and_then(first).is_some_and(|first| first == Path::new(layout::DATABASE))
}

fn add(archive: &mut tar::Builder<impl Write>, state: &Path, name: &Path) -> Result<()> {
    let path = state.join(name);
    let mut add_entry = || -> io::Result<Vec<fs::DirEntry>> {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_file() {
            // The size is fixed first, because a session file may be growing.
            let file = File::open(&path)?;
            let mut header = tar::Header::new_gnu();
            header.set_metadata(&file.metadata()?);
            let content = file.chain(io::repeat(b'\n')).take(header.size()?);
            archive.append_data(&mut header, name, content)?;
        } else if kind.is_dir() || kind.is_symlink() {
            archive.append_path_with_name(&path, name)?;
        }
        if kind.is_dir() { fs::read_dir(&path)?.collect() } else { Ok(Vec::new()) }
    };
    match add_entry() {
        // A lock or a temporary file that has just gone.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        added => {
            let children = added.with_context(|| format!("cannot copy {}", path.display()))?;
            children.iter().try_for_each(|child| add(archive, state, &name.join(child.file_name())))
        }
    }
}
