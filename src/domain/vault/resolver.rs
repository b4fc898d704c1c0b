//! Which file a link leads to, by Obsidian's rules. Paths start at the top of the vault.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::link::{Link, Syntax};

/// The files of a vault, by [`name_key`].
pub struct Resolver(HashMap<String, Vec<String>>);

/// Links ignore letter case, and how an accent is stored.
fn comparable(path: &str) -> String {
    if path.is_ascii() { path.to_ascii_lowercase() } else { path.to_lowercase().nfc().collect() }
}

/// What a file has in common with every link that can lead to it: its name, without `.md`.
pub fn name_key(path: &str) -> String {
    let name = comparable(path.rsplit('/').next().unwrap_or(path));
    name.strip_suffix(".md").unwrap_or(&name).into()
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `None` if it leads out of the vault.
fn join(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn relative(from_folder: &str, to: &str) -> String {
    let from: Vec<_> = from_folder.split('/').filter(|part| !part.is_empty()).collect();
    let shared = from.iter().zip(folder(to).split('/')).take_while(|(a, b)| **a == *b).count();
    let ups = from.iter().skip(shared).map(|_| "..");
    ups.chain(to.split('/').skip(shared)).collect::<Vec<_>>().join("/")
}

/// Whether `written` is the whole of `path`, with or without `.md`.
fn names(written: &str, path: &str) -> bool {
    let (written, path) = (comparable(written), comparable(path));
    written == path || path.strip_suffix(".md") == Some(&written)
}

/// How a link names its file.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    FromNote,
    FromTop,
    /// By its name, or the end of its path.
    Short,
}

impl Resolver {
    pub fn new(paths: impl IntoIterator<Item = String>) -> Self {
        let mut files = HashMap::<_, Vec<_>>::new();
        paths.into_iter().for_each(|path| files.entry(name_key(&path)).or_default().push(path));
        Self(files)
    }

    /// `source` is the note that holds the link.
    pub fn resolve<'a>(&'a self, link: &Link, source: &'a str) -> Option<&'a str> {
        if link.target.is_empty() {
            return Some(source);
        }
        self.find(&link.target, link.syntax, source).map(|(path, _)| path)
    }

    fn find(&self, target: &str, syntax: Syntax, source: &str) -> Option<(&str, Form)> {
        let candidates = self.0.get(&name_key(target))?;
        let exactly = |base: &str, form| {
            let path = join(base, target)?;
            candidates.iter().find(|candidate| names(&path, candidate)).map(|found| (found.as_str(), form))
        };
        let from_note = || exactly(folder(source), Form::FromNote);
        if target.starts_with('/') {
            return exactly("", Form::FromTop);
        }
        if target.starts_with("./") || target.starts_with("../") {
            return from_note();
        }
        let from_top = || exactly("", if target.contains('/') { Form::FromTop } else { Form::Short });
        let by_its_end = || {
            let parts = target.split('/').count();
            let ends_so = |path: &&String| {
                let above = path.split('/').count().saturating_sub(parts);
                names(target, &path.split('/').skip(above).collect::<Vec<_>>().join("/"))
            };
            let here = format!("{}/", folder(source));
            let nearest =
                candidates.iter().filter(ends_so).min_by_key(|path| (!path.starts_with(&here), path.len(), *path));
            nearest.map(|found| (found.as_str(), Form::Short))
        };
        // Other editors read a Markdown link from its note.
        (syntax != Syntax::Wiki).then(from_note).flatten().or_else(from_top).or_else(by_its_end)
    }

    /// What `link` must say once files have moved, in the form that it has now. `None` if it can stay.
    /// `after` has the files in their new places, and `moved` gives the new place of any path.
    pub fn retarget(&self, link: &Link, source: &str, after: &Self, moved: impl Fn(&str) -> String) -> Option<String> {
        let (old_path, form) = self.find(&link.target, link.syntax, source)?;
        let (path, source) = (moved(old_path), moved(source));
        let leads_there = |target: &str| after.find(target, link.syntax, &source).filter(|(found, _)| *found == path);
        if leads_there(&link.target).is_some_and(|(_, new_form)| new_form == form || form != Form::FromNote) {
            return None;
        }
        let has_ending = comparable(&link.target).ends_with(".md");
        let whole = if has_ending { &path } else { path.strip_suffix(".md").unwrap_or(&path) };
        let from_note = relative(folder(&source), whole);
        let name = whole.rsplit('/').next().unwrap_or(whole);
        let is_unique = after.0.get(&name_key(name)).is_some_and(|files| files.len() == 1);
        let needs_dot = link.target.starts_with("./") || link.syntax == Syntax::Wiki;
        let usual = match form {
            Form::FromNote if needs_dot && !from_note.starts_with("../") => format!("./{from_note}"),
            Form::FromNote => from_note,
            Form::FromTop if link.target.starts_with('/') => format!("/{whole}"),
            Form::Short if is_unique => name.into(),
            Form::FromTop | Form::Short => whole.into(),
        };
        Some(if leads_there(&usual).is_some() { usual } else { format!("/{path}") })
    }
}
