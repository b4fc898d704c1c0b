//! What the daemon itself writes into the notes: the inbox, and results.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{
    edit::{
        Editor,
        present::{Present, Wanted},
    },
    handle::Notes,
    history::scan,
    memory,
    workspace::Workspace,
};
use crate::{
    engine::{
        config::agent::Agent, failure::Advice, ids::is_name, journal::act::Act, log::conversation::Conversation,
        people, policy::paths, store::facts::Fact, trust::provenance::Writer,
    },
    sys::{hash::sha256, redact, replace, safe_fs, sandbox::paths::Place},
};

/// What a job has for its `save_to`.
pub struct SavedResult {
    pub to: Conversation,
    /// The same for each try of it.
    pub call: String,
    pub path: PathBuf,
    /// Such as `route door`.
    pub source: String,
    pub front_matter: Map<String, Value>,
    pub text: String,
    /// How many events led to it.
    pub hops: u32,
    pub writer: Writer,
}

impl Notes<'_> {
    /// Resolves `relative`, which may lead through links that the agent planted.
    pub fn target(&self, agent: &Agent, relative: &Path) -> Result<PathBuf> {
        self.check_present(&Workspace::of(self.viewer, agent)?)?;
        let real = safe_fs::real_path(&safe_fs::as_stored(&agent.workspace.join(relative)))?;
        // The twin that it takes in place of a new name may be a link too.
        let real = safe_fs::real_path(&self.fitted(&real)?)?;
        let is_inside = paths::of(self.viewer, agent).place(&real) == Place::Writable;
        let refusal = |why| Advice(format!("I do not write {}: {why}", relative.display()));
        ensure!(is_inside, refusal("it leads out of the notes. Remove the link, or add its target to sandbox.write."));
        ensure!(!real.ancestors().any(scan::is_repository), refusal("it is inside a .git. Choose another path."));
        ensure!(
            !memory::is_memory(self.viewer, &real),
            refusal("it is an instruction file, or linked to one. Choose another path, or remove the link.")
        );
        Ok(real)
    }

    /// Adds `more`, on lines of its own, or makes the file with `first`. It happens once for each `call`.
    fn append(&self, act: &Act, call: String, real: &Path, [first, more]: [&str; 2]) -> Result<()> {
        let append = |editor: Editor| {
            let editor = editor.for_call(Some(call));
            if editor.is_repeat()? {
                return Ok(());
            }
            let create =
                |present: &Present| Ok(if present.found.is_none() { Wanted::bytes(first) } else { Wanted::AsItIs });
            let is_written = editor.append(real, more)? || editor.write(real, create)? || editor.append(real, more)?;
            ensure!(is_written, "another program keeps replacing it");
            Ok(())
        };
        self.act(act, append)
            .with_context(|| format!("cannot write {}", real.file_name().unwrap_or_default().display()))
    }

    fn inbox_entry(&self, text: &str) -> String {
        format!(
            "- {} {}",
            self.store.now().with_timezone(&self.viewer.zone).format("%Y-%m-%d %H:%M"),
            as_list_item(text)
        )
    }

    /// Adds `text` to the inbox note. If the notes are gone or the disk is full, it waits in the database for
    /// [`Self::save_kept`], and this returns false.
    pub fn capture(&self, act: &Act, call: String, agent: &Agent, text: &str) -> Result<bool> {
        let entry = self.inbox_entry(text);
        if self.check_present(&Workspace::of(self.viewer, agent)?).is_ok() {
            let (real, line) = (self.target(agent, &self.viewer.notes.inbox)?, format!("{entry}\n"));
            match self.append(act, call, &real, [&line, &line]) {
                Ok(()) => return Ok(true),
                Err(error) => tracing::warn!("a note waits until it can be saved: {error:#}"),
            }
        }
        self.change_kept(agent, |kept| kept.push(entry.clone()))?;
        self.history.missed.notify_one();
        Ok(false)
    }

    pub fn save_kept(&self) -> Result<()> {
        self.viewer.all_agents().try_for_each(|agent| self.save_kept_for(agent))
    }

    fn save_kept_for(&self, agent: &Agent) -> Result<()> {
        let kept: Vec<String> = self.store.run_blocking(|db| db.fact(&unsaved_notes(&agent.name)))?.unwrap_or_default();
        for (index, entry) in kept.iter().enumerate() {
            let home = match self.viewer.member() {
                Some(member) => Some(member.chat.clone().into()),
                None => self.store.run_blocking(|db| people::owner(db, &self.viewer.config))?,
            };
            let act = Act::unasked(&home.unwrap_or(Conversation::main_terminal()), "Added a note that had to wait");
            let twins = kept.iter().skip(index).filter(|other| *other == entry).count();
            let call = format!("kept/{}/{}/{twins}", agent.name, sha256(entry));
            let line = format!("{entry}\n");
            let real = self.target(agent, &self.viewer.notes.inbox)?;
            // Here this keeps no other edit waiting.
            replace::wait_until_saved(&real).context("cannot write the inbox note")?;
            self.append(&act, call, &real, [&line, &line])?;
            self.change_kept(agent, |kept| drop(kept.drain(..kept.len().min(1))))?;
        }
        Ok(())
    }

    fn change_kept(&self, agent: &Agent, change: impl Fn(&mut Vec<String>)) -> Result<()> {
        self.store.run_retrying_blocking(|db| {
            let mut kept = db.fact(&unsaved_notes(&agent.name))?.unwrap_or_default();
            change(&mut kept);
            db.set_fact(&unsaved_notes(&agent.name), &kept)
        })
    }

    /// Takes the last entry with this text back out of the inbox. One that has been edited since stays.
    pub fn uncapture(&self, act: &Act, agent: &Agent, text: &str) -> Result<()> {
        let real = self.target(agent, &self.viewer.notes.inbox)?;
        let remove = |inbox: Option<&[u8]>| {
            let rest = without_entry(str::from_utf8(inbox.unwrap_or_default())?, &as_list_item(text));
            Ok(rest.map_or(Wanted::AsItIs, Wanted::bytes))
        };
        self.act(act, |editor| editor.edit(&real, remove))
            .map(drop)
            .context("cannot take an answered message out of the inbox")
    }

    /// A new note gets front matter. An existing one is added to, never overwritten.
    pub fn save_result(&self, result: &SavedResult) -> Result<()> {
        let SavedResult { to, call, path, source, front_matter: more, text, hops, writer } = result;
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
        let now = self.store.now().with_timezone(&self.viewer.zone);
        let header = format!(
            "---\nsource: {}\ncreated: {}\n{more}---\n",
            serde_json::json!(source),
            now.format("%Y-%m-%dT%H:%M:%S%:z")
        );
        let text = format!("\n{}\n", redact::text(text.trim()));
        let later = format!("\n## {}\n{text}", now.format("%Y-%m-%d %H:%M"));
        let act = Act { hops: *hops, writer: *writer, ..Act::unasked(to, &format!("Saved for the {source}")) };
        self.append(&act, call.clone(), &self.target(&self.viewer.default_agent, path)?, [&(header + &text), &later])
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

/// What waits to be added to an agent's inbox note, because that could not be written.
fn unsaved_notes(agent: &str) -> Fact<Vec<String>> {
    Fact::new(format!("unsaved-notes/{agent}"))
}
