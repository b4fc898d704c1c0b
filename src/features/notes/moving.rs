//! Moves a note, an attachment or a folder, and mends the links that this would break.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    indexing::{complete_index, read_text},
    links::{file_named, file_to_change},
    mending::{Mending, mend_links},
    resolver::name_key,
};
use crate::{
    engine::{
        config::agent::Agent,
        files::{edit::Editor, handle::Notes, scope::Scope},
        people::{names, profile::SHARED_AGENT},
    },
    sys::{markdown::note, portable, safe_fs, sandbox::paths::Place, text},
};

/// A link cannot hold these, or YAML would take them for its own.
const UNLINKABLE: [char; 7] = ['#', '^', '[', ']', '|', '"', '\\'];

/// Both paths are real, and in one workspace.
#[derive(Clone)]
pub struct PlannedMove {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// The real path of the file or folder that exists under this path or name, with or without `.md`.
pub fn file_meant(notes: Notes, scope: &Scope, name: &str) -> Result<PathBuf> {
    let resolve = |path: &str| safe_fs::real_path(&safe_fs::as_stored(&scope.base.join(path)));
    let mut source = resolve(name)?;
    if !source.exists() {
        source = resolve(&format!("{name}.md"))?;
    }
    if !source.exists()
        && let Some(found) = file_to_change(notes, scope, name)?
    {
        source = resolve(&found)?;
    }
    let is_in_reach = scope.paths.place(&source) == Place::Writable;
    ensure!(is_in_reach, "{name} must be inside the notes.");
    ensure!(source.exists(), "There is no {name}. search_notes finds its path.");
    ensure!(!scope.base.join(name).is_symlink(), "{name} is a symbolic link, which only a command can change.");
    Ok(source)
}

/// Works out what `from` and `to` mean, and refuses what cannot be done. It changes nothing.
pub fn plan_move(notes: Notes, agent: &Agent, from: &str, to: &str) -> Result<PlannedMove> {
    let scope = Scope::of(notes.viewer, agent)?;
    let resolve = |path: &Path| safe_fs::real_path(&safe_fs::as_stored(&scope.base.join(path)));
    let is_allowed = |real: &Path| {
        let inside = real.strip_prefix(&scope.base).ok().map(PathBuf::from).or(notes.viewer.through_shared_link(real));
        let inside = inside.filter(|inside| inside.iter().count() > 0);
        let is_visible =
            inside.is_some_and(|inside| !inside.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
        is_visible && scope.paths.place(real) == Place::Writable
    };
    let refusal = "Both paths must be inside the notes, and not hidden.";
    let source = file_meant(notes, &scope, from)?;
    if source.is_dir() && !from.contains('/') {
        let note = file_named(notes, &scope, &format!("{from}.md"));
        ensure!(
            note.is_ok_and(|note| note.is_none()) && !resolve(format!("{from}.md").as_ref())?.exists(),
            "{from} is a folder, and also a note's name. Ask which is meant, then give {from}/ or {from}.md."
        );
    }
    ensure!(is_allowed(&source), refusal);

    let mut target = resolve(if to == "/" { "." } else { to }.as_ref())?;
    // A new name alone keeps the folder.
    if !to.contains('/') && !target.is_dir() {
        target = resolve(&source.with_file_name(to))?;
    }
    let is_note = |path: &Path| note::is_markdown(&path.to_string_lossy());
    // A note must stay one, even if its new name is "Node.js".
    let lacks_ending = if is_note(&source) { !is_note(&target) } else { !has_an_ending(&target) };
    let ending = if source.is_file() { source.extension() } else { None };
    if to.ends_with('/') || (target.is_dir() && target != source) {
        target = safe_fs::as_stored(&target.join(source.file_name().unwrap_or_default()));
    } else if let Some(ending) = ending
        && lacks_ending
    {
        target = safe_fs::as_stored(&target.with_added_extension(ending));
    }
    ensure!(is_allowed(&target), refusal);
    let [leaves, enters] = [&source, &target].map(|real| notes.viewer.through_shared_link(real).is_some());
    ensure!(leaves == enters, "To move it into or out of the shared folder, use copy_file and then delete_note.");
    let shown = scope.shown(&target);
    ensure!(target.symlink_metadata().is_err(), "{shown} exists already, and is not overwritten. Choose another name.");
    ensure!(!target.starts_with(&source), "A folder cannot be moved into itself.");
    let is_unlinkable = |c: char| c.is_control() || (UNLINKABLE.contains(&c) && !scope.shown(&source).contains(c));
    ensure!(
        !shown.contains(is_unlinkable),
        "A link cannot lead to a name with any of # ^ [ ] | \" \\. Choose another."
    );

    // A name that differs only in case is its own twin, and a file keeps the name that its owner gave it.
    let folder = target.parent().unwrap_or(&target);
    let is_own_twin = source.parent() == Some(folder) && notes.fitted(&target)? == source;
    let keeps_name = source.file_name() == target.file_name() && portable::twin(&target).is_none();
    notes.check_name(if is_own_twin || keeps_name { folder } else { &target })?;
    let own_paths =
        notes.viewer.config.private_paths().into_iter().chain(notes.viewer.all_agents().map(|it| it.workspace.clone()));
    let is_needed = own_paths.filter_map(|path| safe_fs::real_path(&path).ok()).any(|real| real.starts_with(&source));
    ensure!(!is_needed, "The config names something in {from}, so it must stay where it is.");
    Ok(PlannedMove { from: source, to: target })
}

/// Returns what to tell the agent.
pub fn move_note(notes: Notes, editor: &Editor, agent: &Agent, plan: &PlannedMove) -> Result<String> {
    let scope = Scope::of(notes.viewer, agent)?;
    // To a member, the shared folder is a workspace of its own.
    let is_shared = notes.viewer.through_shared_link(&plan.from).is_some();
    let moving_in = Scope::of(notes.viewer, if is_shared { notes.viewer.agent(SHARED_AGENT)? } else { agent })?;
    let Mending { mends, links, out_of_reach } = mend_links(notes, &moving_in, &plan.from, &plan.to, &HashMap::new())?;
    // What was written where the history does not look can only be read where it lies now.
    notes.record_authors()?;
    editor.rename(&plan.from, &plan.to, Some(&mends), None).context("Cannot move it")?;
    let [links, count] = [text::count(links, "link"), text::count(mends.len(), "note")];
    let mut report = format!("Moved to {}. Mended {links} in {count}.", scope.shown(&plan.to));
    let border = notes.store.run_blocking(|db| names::border(db, notes.viewer))?;
    match border.map(|shared| [&plan.from, &plan.to].map(|real| real.starts_with(&shared))) {
        Some([true, true]) => report += " Links in the others' own notes are mended too.",
        Some([true, false]) => report += " It is no longer shared, so the others' links to it lead nowhere.",
        _ => {}
    }
    if out_of_reach > 0 {
        report += &format!(" Links are now broken in {} that could not be changed.", text::count(out_of_reach, "note"));
    }
    let mentions = other_mentions(notes, &scope, plan)?;
    if !mentions.is_empty() {
        let files = text::clip(&mentions.join(", "), 500);
        report += &format!(
            " The old name still stands in code, HTML or settings, which are not mended, in: {files}. Look at those, or tell the user."
        );
    }
    Ok(report)
}

/// The files that name what has moved in something other than a link, such as a query or a Base.
fn other_mentions(notes: Notes, scope: &Scope, plan: &PlannedMove) -> Result<Vec<String>> {
    let Some(from) = scope.in_vault(&plan.from) else { return Ok(Vec::new()) };
    let root = &scope.workspace.root;
    let refreshed = complete_index(notes)?;
    let path = from.strip_suffix(".md").unwrap_or(from);
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_name_gone = refreshed.under(root).all(|file| name_key(file) != name_key(from)) && !plan.to.is_dir();
    let old_names = [from, path].into_iter().chain(is_name_gone.then_some(name));
    let in_data: Vec<_> = old_names.clone().flat_map(|old| [format!("\"{old}\""), format!("\"{old}/")]).collect();
    let in_notes = old_names
        .flat_map(|old| [format!("[[{old}]]"), format!("[[{old}|"), format!("=\"{old}\""), format!("FROM \"{old}")]);
    let in_notes: Vec<_> = in_notes.collect();
    let settings = [".obsidian/app.json", ".obsidian/daily-notes.json", ".obsidian/templates.json"];
    let mentions = |file: &&str| {
        let signs = match note::is_markdown(file) {
            true => &in_notes,
            false if file.ends_with(".base") || settings.contains(file) => &in_data,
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

/// `Plan v1.2` and `Dr. Who` have none.
fn has_an_ending(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    ending.len() <= 8
        && ending.chars().all(|c| c.is_ascii_alphanumeric())
        && ending.contains(|c: char| c.is_ascii_lowercase())
}
