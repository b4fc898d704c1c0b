//! Files that hand bytes to a child process.

use std::{fs, path::PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::blocking;

/// It is removed when it is dropped.
pub async fn file(dir: PathBuf, prefix: &'static str, content: Vec<u8>) -> Result<NamedTempFile> {
    let write = move || {
        let file = NamedTempFile::with_prefix_in(prefix, dir)?;
        fs::write(&file, content).map(|()| file)
    };
    Ok(blocking::run(write).await??)
}
