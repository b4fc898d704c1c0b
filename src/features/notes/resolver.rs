//! Which file a link leads to, by Obsidian's rules. Paths start at the top of the vault.

use std::{collections::HashMap, sync::OnceLock};

use unicode_normalization::UnicodeNormalization;

use crate::sys::markdown::link::{Link, Syntax};

/// The files of a vault, by [`name_key`].
pub struct Resolver(HashMap<String, Namesakes>);

/// The files of one name. A vault can have thousands of `index.md`, so none is found by going through them all.
#[derive(Default)]
struct Namesakes {
    paths: Vec<String>,
    lookup: OnceLock<Lookup>,
}

/// Each key is [`comparable`], and is there with and without `.md`. Each value is a place among the namesakes.
#[derive(Default)]
struct Lookup {
    by_path: HashMap<String, usize>,
    /// By a folder, or "" for any, and the end of a path: the shortest such path in that folder.
    by_ending: HashMap<(String, String), usize>,
}

impl Namesakes {
    fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| {
            let mut lookup = Lookup::default();
            let mut shortest_first = Vec::from_iter(self.paths.iter().enumerate());
            shortest_first.sort_by_key(|(_, path)| (path.len(), *path));
            for (index, path) in shortest_first {
                let whole = comparable(path);
                for whole in whole.strip_suffix(".md").into_iter().chain([whole.as_str()]) {
                    lookup.by_path.entry(whole.into()).or_insert(index);
                    for (_, ending) in cuts(whole) {
                        cuts(path).for_each(|(folder, _)| {
                            _ = lookup.by_ending.entry((folder.into(), ending.into())).or_insert(index)
                        });
                    }
                }
            }
            lookup
        })
    }

    fn at(&self, path: &str) -> Option<&String> {
        self.paths.get(*self.lookup().by_path.get(&comparable(path))?)
    }

    fn nearest(&self, ending: &str, folder: &str) -> Option<&String> {
        let within = |folder: &str| self.lookup().by_ending.get(&(folder.into(), comparable(ending)));
        self.paths.get(*within(folder).or(within(""))?)
    }
}

/// Each way to cut a path at a slash, and the whole of it after an empty folder.
fn cuts(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let at_slash = |(at, _)| Some((path.get(..at)?, path.get(at + 1..)?));
    [("", path)].into_iter().chain(path.match_indices('/').filter_map(at_slash))
}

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
        let mut files = HashMap::<_, Namesakes>::new();
        paths.into_iter().for_each(|path| files.entry(name_key(&path)).or_default().paths.push(path));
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
            candidates.at(&path).map(|found| (found.as_str(), form))
        };
        let from_note = || exactly(folder(source), Form::FromNote);
        if target.starts_with('/') {
            return exactly("", Form::FromTop);
        }
        if target.starts_with("./") || target.starts_with("../") {
            return from_note();
        }
        let from_top = || exactly("", if target.contains('/') { Form::FromTop } else { Form::Short });
        let by_its_end = || candidates.nearest(target, folder(source)).map(|found| (found.as_str(), Form::Short));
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
        let is_unique = after.0.get(&name_key(name)).is_some_and(|files| files.paths.len() == 1);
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
