//! Gets a session file ready for pi, which exits on a torn header and on a directory that has moved,
//! and silently forgets all that stands before a broken or missing line.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    engine::backend::SessionFile,
    sys::{clock::Clock, process::json_lines::MAX_AGENT_LINE_BYTES},
};

const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn prepare(path: &Path, workspace: &Path) -> Result<SessionFile> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(SessionFile::Missing),
        opened => opened?,
    };
    let mut reader = BufReader::new(&file);
    let mut first = Vec::new();
    if reader.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut first)? == 0 {
        // A kill came between creating the file and its first line.
        fs::remove_file(path)?;
        return Ok(SessionFile::Missing);
    }
    let is_header = |header: &Value| header["type"] == "session" && header["id"].is_string();
    let header = serde_json::from_slice(&first).ok().filter(is_header);
    let sound_bytes = if header.is_some() { sound_length(&mut reader, MAX_AGENT_LINE_BYTES)? } else { None };
    let Some((mut header, sound_bytes)) = header.zip(sound_bytes) else {
        let aside = path.with_extension(format!("{}.damaged", Clock::system().now().timestamp()));
        tracing::warn!("a conversation's file is damaged, and is set aside as {}", aside.display());
        fs::rename(path, aside)?;
        return Ok(SessionFile::Damaged);
    };
    if sound_bytes < file.metadata()?.len() {
        file.set_len(sound_bytes)?;
    }
    // pi runs tools in the directory that the header names.
    let workspace = workspace.canonicalize()?;
    if header["cwd"].as_str().map(Path::new) != Some(&workspace) {
        header["cwd"] = workspace.to_string_lossy().into();
        let mut moved = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        moved.write_all(format!("{header}\n").as_bytes())?;
        reader.seek(SeekFrom::Start(first.len() as u64))?;
        io::copy(&mut reader, &mut moved)?;
        moved.as_file().sync_data()?;
        moved.persist(path)?;
    }
    Ok(SessionFile::Intact)
}

/// pi finds the conversation by following these from the last line back.
#[derive(Deserialize)]
struct Entry {
    id: Option<String>,
    #[serde(rename = "parentId")]
    parent: Option<String>,
}

/// The file's length, less a last line that a kill has torn. `None` if any other line is broken, missing or too long.
fn sound_length(reader: &mut (impl BufRead + Seek), max_line_bytes: usize) -> Result<Option<u64>> {
    let mut length = reader.stream_position()?;
    let mut line = Vec::new();
    let mut ids = HashSet::new();
    while reader.by_ref().take(max_line_bytes as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        if line.len() > max_line_bytes {
            return Ok(None);
        }
        if !line.trim_ascii().is_empty() {
            let Ok(Entry { id, parent }) = serde_json::from_slice(&line) else {
                return Ok((!line.ends_with(b"\n")).then_some(length));
            };
            if parent.is_some_and(|parent| !ids.contains(&parent)) {
                return Ok(None);
            }
            ids.extend(id);
        }
        length += line.len() as u64;
        line.clear();
    }
    Ok(Some(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_over_the_limit_is_damage_and_not_a_torn_end_to_cut_off() {
        let length = |max_line_bytes| sound_length(&mut io::Cursor::new("{}\n{    }\n{}\n"), max_line_bytes).unwrap();
        assert_eq!([length(7), length(4)], [Some(13), None]);
    }
}
