//! Carries a plan out as one turn, or says what that would do. What is here already is not brought again.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    merge::merged,
    plan::{Content, Plan, PlannedFile, PlannedJob, PlannedSkill},
};
use crate::{
    engine::{
        files::{
            edit::{Editor, present::Wanted},
            handle::Notes,
            memory,
        },
        ids::TurnId,
        journal::act::{Act, Via},
        log::conversation::Conversation,
        people::{self, person::Person},
        store::fault,
    },
    features::{automations, reminders},
    sys::{safe_fs, text},
};

const MAX_READ_BYTES: u64 = 100_000_000;

struct Import<'a> {
    notes: Notes<'a>,
    /// Without one, nothing is changed.
    editor: Option<&'a Editor<'a>>,
    /// Where jobs report.
    conversation: &'a Conversation,
    brought: Vec<String>,
    /// How many things are here already.
    present: usize,
    left: Vec<String>,
}

/// Returns what to tell the user. `notes` are the owner's.
pub fn carry_out(notes: Notes, plan: Plan, is_for_real: bool) -> Result<String> {
    notes.check_all_present()?;
    let home = notes.store.run_blocking(|db| people::owner(db, &notes.viewer.config))?;
    let conversation = &home.unwrap_or(Conversation::main_terminal());
    let run = |editor: Option<&Editor>| {
        let mut import = Import { notes, editor, conversation, brought: Vec::new(), present: 0, left: Vec::new() };
        import.files(&plan.files)?;
        plan.skills.iter().try_for_each(|skill| import.skill(skill))?;
        plan.jobs.iter().try_for_each(|job| import.job(job))?;
        import.left.extend(plan.left.iter().cloned());
        Ok(import.report(!plan.jobs.is_empty()))
    };
    if !is_for_real {
        return run(None);
    }
    notes.act(&Act::by(&Person::Owner, conversation, Via::Page, "Imported from OpenClaw"), |editor| run(Some(&editor)))
}

/// `None` if `present` has it all.
fn new_content(file: &PlannedFile, present: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
    let bytes = match (&file.content, present) {
        (Content::Note(new), Some(old)) if !old.trim_ascii().is_empty() => {
            let own = text::decode_file(old);
            let Some(added) = merged(&own, new).strip_prefix(&own).map(|added| text::in_style_of(old, added)) else {
                return Ok(None);
            };
            [old, added.trim_start_matches('\u{feff}').as_bytes()].concat()
        }
        (Content::Note(new), _) => new.clone().into(),
        (Content::Bytes(encoded), _) => {
            let bytes = BASE64_STANDARD.decode(encoded)?;
            ensure!(present.is_none_or(|old| old == bytes), "the notes have another file of that name");
            bytes
        }
    };
    Ok((present != Some(&bytes)).then_some(bytes))
}

impl Import<'_> {
    fn turn(&self) -> Option<TurnId> {
        self.editor.and_then(Editor::turn)
    }

    /// One thing that does not fit holds up no other. A full disk does.
    fn count(&mut self, what: String, outcome: Result<bool>) -> Result<bool> {
        match outcome {
            Ok(is_new) => {
                self.present += usize::from(!is_new);
                Ok(is_new)
            }
            Err(error) if !fault::is_lasting(&error) => Err(error),
            Err(error) => {
                self.left.push(format!("{what}: {}", text::one_line(&format!("{error:#}"), 300)));
                Ok(false)
            }
        }
    }

    fn place(&self, path: &str) -> Result<PathBuf> {
        let root = safe_fs::real_path(&self.notes.viewer.notes_dir)?;
        let real = safe_fs::real_path(&root.join(path))?;
        let is_plain = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain && real.starts_with(&root), "its place in the notes leads out of them");
        if real.exists() { Ok(real) } else { self.notes.fitted(&real) }
    }

    /// Whether anything of it is new.
    fn file(&self, file: &PlannedFile) -> Result<bool> {
        let real = self.place(&file.path)?;
        let Some(editor) = self.editor else {
            let present = real.exists().then(|| safe_fs::read(&real, MAX_READ_BYTES)).transpose()?;
            return Ok(new_content(file, present.as_deref())?.is_some());
        };
        let mode = file.is_executable.then_some(0o755);
        editor.edit(&real, |present| {
            Ok(new_content(file, present)?.map_or(Wanted::AsItIs, |bytes| Wanted::File { bytes, mode }))
        })
    }

    fn files(&mut self, files: &[PlannedFile]) -> Result<()> {
        let mut in_folders = Vec::new();
        for file in files {
            if !self.count(file.path.clone(), self.file(file))? {
                continue;
            }
            match (file.path.split_once('/'), &file.content) {
                (Some((folder, _)), _) => in_folders.push(folder),
                (None, Content::Note(text))
                    if memory::FILES.contains(&file.path.as_str())
                        && text.len() > self.notes.viewer.notes.max_memory_bytes =>
                {
                    self.brought.push(format!(
                        "{}, which is too long to be loaded whole; shorten it, or raise notes.max_memory_kb",
                        file.path
                    ));
                }
                (None, _) => self.brought.push(file.path.clone()),
            }
        }
        for same in in_folders.chunk_by(|one, other| one == other) {
            self.brought.extend(same.first().map(|folder| format!("{} in {folder}/", text::count(same.len(), "file"))));
        }
        Ok(())
    }

    fn skill(&mut self, PlannedSkill { name, description, text }: &PlannedSkill) -> Result<()> {
        let skill = toml::toml! { description = (description.as_str()) text = (text.as_str()) };
        let toml = format!("[skills.{}]\n{skill}", toml::Value::from(name.as_str()));
        let added = automations::add_for_owner(self.notes, self.turn(), self.conversation, &toml);
        if self.count(format!("the skill {name}"), added)? {
            self.brought.push(format!("the skill {name}"));
        }
        Ok(())
    }

    fn job(&mut self, PlannedJob { setup, is_paused, remarks }: &PlannedJob) -> Result<()> {
        let what = format!("the job {}", setup.name.as_deref().unwrap_or_default());
        let (viewer, turn) = (self.notes.viewer, self.turn());
        let added = self
            .notes
            .store
            .run_blocking(|db| reminders::add_for_owner(db, viewer, turn, self.conversation, setup, *is_paused));
        let when = added.as_ref().ok().cloned().flatten();
        if self.count(what.clone(), added.map(|when| when.is_some()))? {
            let details = when.into_iter().chain(is_paused.then(|| "paused".into())).chain(remarks.iter().cloned());
            self.brought.push(format!("{what}: {}", Vec::from_iter(details).join("; ")));
        }
        Ok(())
    }

    fn report(&self, has_jobs: bool) -> String {
        let list =
            |lines: &[String]| String::from_iter(lines.iter().map(|line| format!("\n  {}", text::visible(line))));
        let mut parts = vec![match self.turn() {
            _ if self.brought.is_empty() => "There is nothing new to bring over.".into(),
            Some(_) => format!("Brought over:{}", list(&self.brought)),
            None => format!("This would bring over:{}", list(&self.brought)),
        }];
        parts.extend((self.present > 0).then(|| format!("Here already: {}.", text::count(self.present, "item"))));
        parts.push(format!("Left:{}", list(&self.left)));
        if !self.brought.is_empty() {
            if has_jobs {
                let place = if self.conversation.is_terminal() {
                    "the web app's main chat, since no bot is paired"
                } else {
                    "your chat in Telegram"
                };
                parts.push(format!("The jobs report to {place}. Stop OpenClaw, or they run in both."));
            }
            parts.push(match self.turn() {
                Some(turn) => format!("`evie undo {turn}` takes back what this run has brought."),
                None => "Nothing has changed yet. Add --apply to do it.".into(),
            });
        }
        parts.join("\n\n")
    }
}
