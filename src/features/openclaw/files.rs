//! The instruction files and the memory.

use std::{os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    home::{Home, MAX_FILE_BYTES},
    plan::{Content, Plan, PlannedFile},
};
use crate::{
    features::git,
    sys::{markdown::note, safe_fs, text},
};

/// OpenClaw's, each with the one of Evie's that it goes into.
const INSTRUCTIONS: [(&str, &str); 7] = [
    ("AGENTS.md", "AGENTS.md"),
    ("TOOLS.md", "AGENTS.md"),
    ("SOUL.md", "SOUL.md"),
    ("IDENTITY.md", "SOUL.md"),
    ("USER.md", "USER.md"),
    ("MEMORY.md", "MEMORY.md"),
    ("memory.md", "MEMORY.md"),
];
const MEMORY: &str = "memory";
/// Dealt with elsewhere, or only for OpenClaw's first conversation.
const NOT_LISTED: [&str; 4] = [MEMORY, "skills", "HEARTBEAT.md", "BOOTSTRAP.md"];
const MAX_FILES: usize = 20_000;
const MAX_BYTES: usize = 200_000_000;

pub fn add(plan: &mut Plan, home: &Home) -> Result<()> {
    for (name, own) in INSTRUCTIONS {
        let text = match home.workspace_file(name)? {
            Some((text, false)) if !text.trim().is_empty() => plan.take_text(&text, name),
            Some((_, true)) => {
                plan.left.push(format!("{name}: it is OpenClaw's template, unchanged"));
                continue;
            }
            _ => continue,
        };
        match plan.files.iter_mut().find(|file| file.path == own).map(|file| &mut file.content) {
            Some(Content::Note(first)) => *first = format!("{}\n\n{text}", first.trim_end()),
            _ => plan.files.push(PlannedFile { path: own.into(), content: Content::Note(text), is_executable: false }),
        }
    }
    add_folder(plan, &home.workspace.join(MEMORY), MEMORY, &|_| true)?;
    let is_other = |name: &String| {
        !name.starts_with('.')
            && !NOT_LISTED.contains(&name.as_str())
            && INSTRUCTIONS.iter().all(|(known, _)| known != name)
    };
    let others = Vec::from_iter(names_in(&home.workspace)?.into_iter().filter(is_other));
    if !others.is_empty() {
        let names = text::clip(&others.join(", "), 500);
        plan.left.push(format!("the rest of the workspace, which you can copy into the notes yourself: {names}"));
    }
    Ok(())
}

/// Sorted. A folder that is not there has none.
pub fn names_in(dir: &Path) -> Result<Vec<String>> {
    if !dir.is_dir() {
        return Ok(Vec::new());
    }
    let entries = dir.read_dir().with_context(|| format!("cannot read {}", dir.display()))?;
    let mut names =
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Plans the files below `dir` for the folder `to` of the notes. `is_wanted` gets their paths there.
pub fn add_folder(plan: &mut Plan, dir: &Path, to: &str, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    for name in names_in(dir)? {
        let (from, path) = (dir.join(&name), format!("{to}/{name}"));
        match from.symlink_metadata() {
            _ if !is_wanted(&path) => {}
            _ if name.starts_with('.') || name == "node_modules" => {
                plan.left.push(format!("{path}: it is hidden, or installed"))
            }
            Ok(found) if found.is_dir() => add_folder(plan, &from, &path, is_wanted)?,
            Ok(found) if found.is_file() && found.len() <= MAX_FILE_BYTES => {
                add_file(plan, &from, path, found.permissions().mode() & 0o100 != 0)?
            }
            _ => plan.left.push(format!("{path}: it is a link, has an odd name, or is over 10 MB")),
        }
    }
    Ok(())
}

fn add_file(plan: &mut Plan, from: &Path, path: String, is_executable: bool) -> Result<()> {
    let real = from.canonicalize()?;
    if !plan.takes_secrets() && git::holds_secret(&real) {
        plan.left.push(format!("{path}: it holds a key; --with-secrets brings it"));
        return Ok(());
    }
    let bytes = safe_fs::read(&real, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", from.display()))?;
    let content = match str::from_utf8(&bytes) {
        _ if note::is_markdown(&path) => Content::Note(plan.take_text(&text::decode_file(&bytes), &path)),
        Ok(text) => Content::Bytes(BASE64_STANDARD.encode(plan.take_text(text, &path))),
        Err(_) => Content::Bytes(BASE64_STANDARD.encode(&bytes)),
    };
    let (Content::Note(text) | Content::Bytes(text)) = &content;
    plan.bytes += text.len();
    ensure!(
        plan.files.len() < MAX_FILES && plan.bytes <= MAX_BYTES,
        "the memory and the skills have over {MAX_FILES} files, or over 200 MB; copy the largest folder into the notes yourself"
    );
    plan.files.push(PlannedFile { path, content, is_executable });
    Ok(())
}
