//! What the daemon itself writes into the notes: the inbox, attachments and results.

use std::{
    io::{ErrorKind, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use rustix::fs::OFlags;

use super::{Notes, memory, scan};
use crate::{
    config::Agent,
    failure::Advice,
    guard::{Paths, Place},
    redact, safe_fs, text,
};

impl Notes<'_> {
    /// Resolves `relative`, which may lead through links that the agent planted.
    fn target(&self, agent: &Agent, relative: &Path) -> Result<PathBuf> {
        let real = safe_fs::real_path(&agent.workspace.join(relative))?;
        let is_inside = Paths::of(self.config, agent).place(&real) == Place::Writable;
        let refusal = |why| Advice(format!("I do not write {}: {why}", relative.display()));
        ensure!(is_inside, refusal("it leads out of the notes. Remove the link, or add its target to sandbox.write."));
        ensure!(!real.ancestors().any(scan::is_repository), refusal("it is inside a .git. Choose another path."));
        ensure!(!memory::is_memory(agent, &real), refusal("it is an instruction file. Choose another path."));
        Ok(real)
    }

    /// Appends `entry`, on a line of its own; a new file first gets `header`.
    fn append(&self, relative: &Path, header: &str, entry: &str) -> Result<()> {
        let agent = &self.config.default_agent;
        let real = self.target(agent, relative)?;
        let write = || {
            let mut file = safe_fs::open(&real, OFlags::RDWR | OFlags::CREATE | OFlags::APPEND)?;
            let length = file.metadata()?.len();
            let mut last = [0];
            file.read_at(&mut last, length.saturating_sub(1))?;
            let lead = if length == 0 {
                header
            } else if last == *b"\n" {
                ""
            } else {
                "\n"
            };
            file.write_all(format!("{lead}{entry}\n").as_bytes())?;
            Ok(file.sync_data()?)
        };

        self.change_unseen(&real, write).with_context(|| format!("cannot write {}", relative.display()))
    }

    pub fn capture(&self, text: &str) -> Result<()> {
        let time = Utc::now().with_timezone(&self.config.zone).format("%Y-%m-%d %H:%M");
        self.append(&self.config.notes.inbox, "", &format!("- {time} {}", text.trim().replace('\n', "\n  ")))
    }

    /// A new note gets front matter. An existing one is added to, never overwritten.
    pub fn save_result(&self, relative: &Path, source: &str, text: &str) -> Result<()> {
        let now = Utc::now().with_timezone(&self.config.zone);
        let header = format!(
            "---\nsource: {}\ncreated: {}\n---\n",
            serde_json::json!(source),
            now.format("%Y-%m-%dT%H:%M:%S%:z")
        );
        let is_new = !self.config.notes_dir.join(relative).exists();
        let heading = if is_new { String::new() } else { format!("\n## {}\n", now.format("%Y-%m-%d %H:%M")) };
        self.append(relative, &header, &format!("{heading}\n{}", redact::text(text.trim())))
    }

    /// Saves under a safe name that no other file has, and returns the path in the agent's workspace.
    pub fn save_attachment(&self, agent: &Agent, wanted: &str, bytes: &[u8]) -> Result<PathBuf> {
        let name = text::file_name(wanted);
        let (stem, extension) =
            name.rsplit_once('.').map_or((&*name, String::new()), |(stem, end)| (stem, format!(".{end}")));
        let day = Utc::now().with_timezone(&self.config.zone).format("%Y-%m-%d");
        let folder = self.target(agent, &self.config.notes.attachments)?;
        for suffix in [String::new()].into_iter().chain((2..10_000).map(|number| format!("-{number}"))) {
            let name = format!("{day}-{stem}{suffix}{extension}");
            let real = folder.join(&name);
            let create = || match safe_fs::open(&real, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                file => Ok(file.and_then(|mut file| file.write_all(bytes).and(file.sync_data())).map(|()| true)?),
            };
            if real.symlink_metadata().is_err() && self.change_unseen(&real, create)? {
                return Ok(self.config.notes.attachments.join(name));
            }
        }
        bail!("too many attachments are named {name}")
    }
}
