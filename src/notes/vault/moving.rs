//! Moves a note, an attachment or a folder, and mends the links that this would break.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;

use super::{
    Scope,
    indexing::{MAX_TEXT_BYTES, read_text},
};
use crate::{
    domain::{
        setup::agent::Agent,
        vault::{
            link::Link,
            note::{self, Note},
            resolver::{Resolver, name_key},
        },
    },
    guard::Place,
    notes::Notes,
    sys::{safe_fs, text},
};

/// A link cannot hold these, or YAML would take them for its own.
const UNLINKABLE: [char; 7] = ['#', '^', '[', ']', '|', '"', '\\'];

/// Both paths are real, and in the agent's workspace.
#[derive(Clone)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// A note with its links mended.
struct Mended {
    /// Where it will be.
    real: PathBuf,
    old: Vec<u8>,
    new: Vec<u8>,
    links: usize,
}

impl Notes<'_> {
    /// Works out what `from` and `to` mean, and refuses what cannot be done. It changes nothing.
    pub fn plan_move(&self, agent: &Agent, from: &str, to: &str) -> Result<Move> {
        let scope = Scope::of(self.config, agent)?;
        let resolve = |path: &Path| safe_fs::real_path(&safe_fs::as_stored(&scope.base.join(path)));
        let is_allowed = |real: &Path| {
            let inside = real.strip_prefix(&scope.base).ok().filter(|inside| inside.iter().count() > 0);
            let is_visible =
                inside.is_some_and(|inside| !inside.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
            is_visible && scope.paths.place(real) == Place::Writable
        };
        let refusal = "Both paths must be inside the notes, and not hidden.";
        let mut source = resolve(from.as_ref())?;
        if !source.exists() {
            source = resolve(format!("{from}.md").as_ref())?;
        }
        if !source.exists()
            && let Some(found) = self.file_named(&scope, from)?
        {
            source = resolve(found.as_ref())?;
        }
        if source.is_dir() && !from.contains('/') {
            let note = self.file_named(&scope, &format!("{from}.md"));
            ensure!(
                note.is_ok_and(|note| note.is_none()) && !resolve(format!("{from}.md").as_ref())?.exists(),
                "{from} is a folder, and also a note's name. Ask which is meant, then give {from}/ or {from}.md."
            );
        }
        ensure!(is_allowed(&source), refusal);
        ensure!(source.exists(), "There is no {from}. search_notes finds its path.");
        ensure!(!scope.base.join(from).is_symlink(), "{from} is a symbolic link. Use bash to move it.");

        let mut target = resolve(if to == "/" { "." } else { to }.as_ref())?;
        // A new name alone keeps the folder.
        if !to.contains('/') && !target.is_dir() {
            target = resolve(&source.with_file_name(to))?;
        }
        let is_note = |path: &Path| note::is_markdown(&path.to_string_lossy());
        // A note must stay one, even if its new name is "Node.js".
        let lacks_ending = if is_note(&source) { !is_note(&target) } else { !has_an_ending(&target) };
        let ending = source.extension().filter(|_| source.is_file());
        if to.ends_with('/') || (target.is_dir() && target != source) {
            target = safe_fs::as_stored(&target.join(source.file_name().unwrap_or_default()));
        } else if let Some(ending) = ending.filter(|_| lacks_ending) {
            target = safe_fs::as_stored(&target.with_added_extension(ending));
        }
        ensure!(is_allowed(&target), refusal);
        let shown = scope.shown(&target);
        ensure!(
            target.symlink_metadata().is_err(),
            "{shown} exists already, and is not overwritten. Choose another name."
        );
        ensure!(!target.starts_with(&source), "A folder cannot be moved into itself.");
        let is_unlinkable = |c: char| c.is_control() || (UNLINKABLE.contains(&c) && !scope.shown(&source).contains(c));
        ensure!(
            !shown.contains(is_unlinkable),
            "A link cannot lead to a name with any of # ^ [ ] | \" \\. Choose another."
        );

        let own_paths =
            self.config.private_paths().into_iter().chain(self.config.all_agents().map(|it| it.workspace.clone()));
        let is_needed =
            own_paths.filter_map(|path| safe_fs::real_path(&path).ok()).any(|real| real.starts_with(&source));
        ensure!(!is_needed, "The config names something in {from}, so it must stay where it is.");
        Ok(Move { from: source, to: target })
    }

    /// Returns what to tell the agent. The caller records the changes.
    pub fn move_note(&self, agent: &Agent, plan: &Move) -> Result<String> {
        let scope = Scope::of(self.config, agent)?;
        let (mended, mut left) = self.mend_links(&scope, plan)?;
        let (old_dir, old_name) = safe_fs::parent(&plan.from, false)?;
        let (new_dir, new_name) = safe_fs::parent(&plan.to, true)?;
        ensure!(plan.to.symlink_metadata().is_err(), "{} exists already.", scope.shown(&plan.to));
        rustix::fs::renameat(old_dir, old_name, new_dir, new_name).context("Cannot move it")?;

        let mut links = 0;
        let mut notes = 0;
        for note in mended {
            // Somebody may have saved it meanwhile, or made it read-only.
            let is_as_read = safe_fs::read(&note.real, MAX_TEXT_BYTES).is_ok_and(|now| now == note.old);
            if is_as_read
                && safe_fs::open(&note.real, OFlags::WRONLY).is_ok()
                && safe_fs::write(&note.real, &note.new, None).is_ok()
            {
                links += note.links;
                notes += 1;
            } else {
                left += 1;
            }
        }
        let mut report = format!(
            "Moved to {}. Mended {} in {}.",
            scope.shown(&plan.to),
            text::count(links, "link"),
            text::count(notes, "note")
        );
        if left > 0 {
            report += &format!(" Links are now broken in {} that could not be changed.", text::count(left, "note"));
        }
        let mentions = self.other_mentions(&scope, plan)?;
        if !mentions.is_empty() {
            let files = text::clip(&mentions.join(", "), 500);
            report += &format!(
                " The old name still stands in code, HTML or settings, which are not mended, in: {files}. Look at those, or tell the user."
            );
        }
        Ok(report)
    }

    /// The files that name what has moved in something other than a link, such as a query, a Base or a canvas.
    fn other_mentions(&self, scope: &Scope, plan: &Move) -> Result<Vec<String>> {
        let Some(from) = scope.in_vault(&plan.from) else { return Ok(Vec::new()) };
        let root = &scope.workspace.root;
        let refreshed = self.complete_index()?;
        let path = from.strip_suffix(".md").unwrap_or(from);
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_name_gone = refreshed.under(root).all(|file| name_key(file) != name_key(from)) && !plan.to.is_dir();
        let old_names = [from, path].into_iter().chain(is_name_gone.then_some(name));
        let in_data: Vec<_> = old_names.clone().flat_map(|old| [format!("\"{old}\""), format!("\"{old}/")]).collect();
        let in_notes = old_names.flat_map(|old| {
            [format!("[[{old}]]"), format!("[[{old}|"), format!("=\"{old}\""), format!("FROM \"{old}")]
        });
        let in_notes: Vec<_> = in_notes.collect();
        let settings = [".obsidian/app.json", ".obsidian/daily-notes.json", ".obsidian/templates.json"];
        let mentions = |file: &&str| {
            let signs = match note::is_markdown(file) {
                true => &in_notes,
                false if file.ends_with(".base") || file.ends_with(".canvas") || settings.contains(file) => &in_data,
                false => return false,
            };
            let text = if scope.includes(&root.join(file)) { read_text(&root.join(file)) } else { String::new() };
            signs.iter().any(|sign| text.contains(sign))
        };
        Ok(settings
            .into_iter()
            .chain(refreshed.under(root))
            .filter(mentions)
            .map(|file| scope.shown(&root.join(file)))
            .collect())
    }

    /// Also returns how many notes need mending that the agent may not write.
    fn mend_links(&self, scope: &Scope, plan: &Move) -> Result<(Vec<Mended>, usize)> {
        let root = &scope.workspace.root;
        let (from, to) =
            scope.in_vault(&plan.from).zip(scope.in_vault(&plan.to)).context("The path is not UTF-8; use bash.")?;
        let moved = |path: &str| match path.strip_prefix(from) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{to}{rest}"),
            _ => path.to_owned(),
        };
        let refreshed = self.complete_index()?;
        let before = refreshed.resolver(root);
        let after = Resolver::new(refreshed.under(root).map(moved));
        let moving: Vec<_> = refreshed.under(root).filter(|path| moved(path) != *path).collect();
        // The new name may be one that links to another file already use.
        let mut sources =
            BTreeSet::from_iter(self.index(|index| index.notes_naming(moving.iter().copied().chain([to])))?);
        sources.extend(moving.iter().filter(|path| note::is_markdown(path)).map(|path| root.join(path)));

        let mut mended = Vec::new();
        let mut left = 0;
        for real in sources {
            let Some(source) = scope.in_vault(&real) else { continue };
            let Ok(old) = safe_fs::read(&real, MAX_TEXT_BYTES) else {
                left += 1;
                continue;
            };
            let (new, links) = rewrite(&old, |link| before.retarget(link, source, &after, moved));
            if links > 0 && scope.paths.place(&real) == Place::Writable {
                mended.push(Mended { real: root.join(moved(source)), old, new, links });
            } else if links > 0 {
                left += 1;
            }
        }
        Ok((mended, left))
    }
}

/// `Plan v1.2` and `Dr. Who` have none.
fn has_an_ending(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    ending.len() <= 8
        && ending.chars().all(|c| c.is_ascii_alphanumeric())
        && ending.contains(|c: char| c.is_ascii_lowercase())
}

/// Changes the targets for which `retarget` has a new one, and no other byte. Also returns how many.
fn rewrite(bytes: &[u8], retarget: impl Fn(&Link) -> Option<String>) -> (Vec<u8>, usize) {
    let text = text::decode_in_place(bytes);
    let note = Note::parse(&text);
    let mut new = Vec::new();
    let mut copied = 0;
    let mut count = 0;
    for link in &note.links {
        let Some(target) = retarget(link) else { continue };
        let mut written = link.spell(&target);
        if note.is_in_single_quotes(link, &text) {
            written = written.replace('\'', "''");
        }
        new.extend(bytes.get(copied..link.range.start).unwrap_or_default());
        new.extend(written.as_bytes());
        copied = link.range.end;
        count += 1;
    }
    new.extend(bytes.get(copied..).unwrap_or_default());
    (new, count)
}
