//! Gets a session file ready for pi, which exits on a torn header and on a directory that has moved.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    path::Path,
};

use anyhow::Result;
use serde_json::Value;

const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Returns false if the file was damaged. It then stands beside its old place, as `.damaged`.
pub fn prepare(file: &Path, workspace: &Path) -> Result<bool> {
    let mut reader = match File::open(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        opened => BufReader::new(opened?),
    };
    let mut line = Vec::new();
    if reader.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)? == 0 {
        // A kill came between creating the file and its first line.
        return Ok(std::fs::remove_file(file).map(|()| true)?);
    }
    let is_header = |header: &Value| header["type"] == "session" && header["id"].is_string();
    let Some(mut header) = serde_json::from_slice(&line).ok().filter(is_header) else {
        let aside = file.with_extension(format!("{}.damaged", chrono::Utc::now().timestamp()));
        tracing::warn!("a conversation's file is damaged, and is set aside as {}", aside.display());
        return Ok(std::fs::rename(file, aside).map(|()| false)?);
    };
    // pi runs tools in the directory that the header names.
    let workspace = workspace.canonicalize()?;
    if header["cwd"].as_str().map(Path::new) != Some(&workspace) {
        header["cwd"] = workspace.to_string_lossy().into();
        let mut moved = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        moved.write_all(format!("{header}\n").as_bytes())?;
        io::copy(&mut reader, &mut moved)?;
        moved.as_file().sync_data()?;
        moved.persist(file)?;
    }
    Ok(true)
}
