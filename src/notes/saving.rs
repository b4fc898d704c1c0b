//! What the daemon itself writes into the notes: the inbox, attachments and results.

use std::{
    io::{ErrorKind, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;
use serde_json::{Map, Value};

use super::{Notes, Workspace, history::scan, memory, vault::VaultSettings};
use crate::{
    domain::{failure::Advice, ids::is_name, setup::agent::Agent},
    guard::{Paths, Place},
    store::Fact,
    sys::{redact, safe_fs, text},
};

impl Notes<'_> {
    /// Resolves `relative`, which may lead through links that the agent planted.
    fn target(&self, agent: &Agent, relative: &Path) -> Result<PathBuf> {
        self.check_present(&Workspace::of(self.config, agent)?)?;
        let real = safe_fs::real_path(&safe_fs::as_stored(&agent.workspace.join(relative)))?;
        let is_inside = Paths::of(self.config, agent).place(&real) == Place::Writable;
        let refusal = |why| Advice(format!("I do not write {}: {why}", relative.display()));
        ensure!(is_inside, refusal("it leads out of the notes. Remove the link, or add its target to sandbox.write."));
        ensure!(!real.ancestors().any(scan::is_repository), refusal("it is inside a .git. Choose another path."));
        ensure!(
            !memory::is_memory(self.config, &real),
            refusal("it is an instruction file, or linked to one. Choose another path, or remove the link.")
        );
        Ok(real)
    }

    /// Appends `entry`, on a line of its own; a new file first gets `header`.
    fn append(&self, agent: &Agent, relative: &Path, header: &str, entry: &str) -> Result<()> {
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
            // On a full disk, half an entry must not stay.
            let written = file.write_all(format!("{lead}{entry}\n").as_bytes()).and_then(|()| file.sync_data());
            Ok(written.inspect_err(|_| _ = file.set_len(length))?)
        };

        self.change_unseen(&real, write).with_context(|| format!("cannot write {}", relative.display()))
    }

    fn inbox_entry(&self, text: &str) -> String {
        format!(
            "- {} {}",
            self.store.now().with_timezone(&self.config.zone).format("%Y-%m-%d %H:%M"),
            as_list_item(text)
        )
    }

    pub fn capture(&self, agent: &Agent, text: &str) -> Result<()> {
        self.append(agent, &self.config.notes.inbox, "", &self.inbox_entry(text))
    }

    /// False if the notes are gone. The text then waits in the database for [`Self::save_kept`].
    pub fn capture_or_keep(&self, agent: &Agent, text: &str) -> Result<bool> {
        if self.check_present(&Workspace::of(self.config, agent)?).is_ok() {
            return self.capture(agent, text).map(|()| true);
        }
        self.change_kept(agent, |kept| kept.push(self.inbox_entry(text)))?;
        self.history.missed.notify_one();
        Ok(false)
    }

    pub fn save_kept(&self) -> Result<()> {
        self.config.all_agents().try_for_each(|agent| self.save_kept_for(agent))
    }

    fn save_kept_for(&self, agent: &Agent) -> Result<()> {
        let kept: Vec<String> =
            self.store.run_blocking(|db| db.fact(Fact::UnsavedNotes(&agent.name)))?.unwrap_or_default();
        for entry in kept {
            self.append(agent, &self.config.notes.inbox, "", &entry)?;
            self.change_kept(agent, |kept| drop(kept.drain(..kept.len().min(1))))?;
        }
        Ok(())
    }

    fn change_kept(&self, agent: &Agent, change: impl Fn(&mut Vec<String>)) -> Result<()> {
        self.store.run_retrying_blocking(|db| {
            let mut kept = db.fact(Fact::UnsavedNotes(&agent.name))?.unwrap_or_default();
            change(&mut kept);
            db.set_fact(Fact::UnsavedNotes(&agent.name), &kept)
        })
    }

    /// Takes the last entry with this text back out of the inbox. One that has been edited since stays.
    pub fn uncapture(&self, agent: &Agent, text: &str) -> Result<()> {
        let real = self.target(agent, &self.config.notes.inbox)?;
        let remove = || {
            let inbox = match safe_fs::read(&real, self.config.notes.max_file_bytes) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                bytes => String::from_utf8(bytes?)?,
            };
            let Some(rest) = without_entry(&inbox, &as_list_item(text)) else { return Ok(()) };
            Ok(safe_fs::write(&real, rest.as_bytes(), None)?)
        };
        self.change_unseen(&real, remove).context("cannot take an answered message out of the inbox")
    }

    /// A new note gets front matter. An existing one is added to, never overwritten.
    pub fn save_result(&self, relative: &Path, source: &str, text: &str) -> Result<()> {
        self.save_with_front_matter(relative, source, &Map::new(), text)
    }

    pub fn save_with_front_matter(
        &self,
        relative: &Path,
        source: &str,
        more: &Map<String, Value>,
        text: &str,
    ) -> Result<()> {
        // JSON is YAML too, and keeps each value on its line.
        let property = |(name, value): (&String, &Value)| {
            format!(
                "{}: {}\n",
                if is_name(name) { name.clone() } else { Value::from(name.as_str()).to_string() },
                redact::text(&value.to_string())
            )
        };
        let more: String =
            more.iter().filter(|(name, _)| !["source", "created"].contains(&name.as_str())).map(property).collect();
        let now = self.store.now().with_timezone(&self.config.zone);
        let header = format!(
            "---\nsource: {}\ncreated: {}\n{more}---\n",
            serde_json::json!(source),
            now.format("%Y-%m-%dT%H:%M:%S%:z")
        );
        let is_new = !self.config.notes_dir.join(relative).exists();
        let heading = if is_new { String::new() } else { format!("\n## {}\n", now.format("%Y-%m-%d %H:%M")) };
        self.append(&self.config.default_agent, relative, &header, &format!("{heading}\n{}", redact::text(text.trim())))
    }

    /// Saves under a safe name that no other file has, and returns the path in the agent's workspace.
    pub fn save_attachment(&self, agent: &Agent, wanted: &str, bytes: &[u8]) -> Result<PathBuf> {
        let name = text::file_name(wanted);
        let (stem, extension) =
            name.rsplit_once('.').map_or((&*name, String::new()), |(stem, end)| (stem, format!(".{end}")));
        let day = self.store.now().with_timezone(&self.config.zone).format("%Y-%m-%d");
        let attachments = VaultSettings::read(self.config, &safe_fs::real_path(&agent.workspace)?).attachments;
        let folder = self.target(agent, &attachments)?;
        for suffix in [String::new()].into_iter().chain((2..10_000).map(|number| format!("-{number}"))) {
            let name = format!("{day}-{stem}{suffix}{extension}");
            let real = folder.join(&name);
            let is_free = || real.symlink_metadata().is_err() && !memory::is_memory(self.config, &real);
            let create = || Ok(is_free().then(|| safe_fs::write(&real, bytes, None)).transpose()?.is_some());
            if is_free() && self.change_unseen(&real, create)? {
                return Ok(attachments.join(name));
            }
        }
        bail!("too many attachments are named {name}")
    }
}

fn as_list_item(text: &str) -> String {
    text.trim().replace('\n', "\n  ")
}

/// An editor may have changed the line endings since.
fn without_entry(inbox: &str, item: &str) -> Option<String> {
    let mut lines: Vec<_> = inbox.split_inclusive('\n').collect();
    let wanted: Vec<_> = item.lines().map(str::trim_end).collect();
    let is_entry = |start: &usize| {
        let mut found = lines.iter().skip(*start).map(|line| line.trim_start_matches('\u{feff}').trim_end());
        // The dash, the date and the time come first.
        let first = found.next().and_then(|line| line.strip_prefix("- ")?.splitn(3, ' ').nth(2));
        let is_same = first.into_iter().chain(found.by_ref()).take(wanted.len()).eq(wanted.iter().copied());
        first.is_some() && is_same && found.next().is_none_or(|next| !next.starts_with("  "))
    };
    let start = (0..lines.len()).rfind(is_entry)?;
    lines.drain(start..start + wanted.len());
    Some(lines.concat())
}
