//! What has been confirmed, and what the notes hold. Each line has a mark of its own, such as `owner3-17`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
};

use regex::Regex;

static LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^- (?:\[(.)\] )?([a-z]+[0-9]+-[0-9]+)( .*)?$").unwrap());
static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\[(?:.*/)?(.*?)\]\]").unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Add,
    Tick,
    Move,
}

pub struct Ledger {
    /// The folder of the notes.
    pub shared: PathBuf,
    /// Who made each edit, and the mark of its line.
    edits: Mutex<BTreeSet<(&'static str, Edit, String)>>,
}

/// The notes in `shared`, and in the one folder below it.
pub fn lists(shared: &Path) -> Vec<PathBuf> {
    let entries = [shared.to_owned(), shared.join("Old")].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let paths = entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    Vec::from_iter(BTreeSet::from_iter(paths))
}

impl Ledger {
    pub fn new(shared: PathBuf) -> Self {
        Self { shared, edits: Mutex::default() }
    }

    pub fn confirm(&self, who: &'static str, edit: Edit, mark: &str) {
        self.edits.lock().unwrap().insert((who, edit, mark.into()));
    }

    pub fn edits_by_evie(&self) -> usize {
        self.edits.lock().unwrap().iter().filter(|(who, ..)| !["program", "laptop"].contains(who)).count()
    }

    /// The marks that begin so, of the lines that an agent has added or ticked.
    pub fn confirmed(&self, start: &str) -> Vec<String> {
        let edits = self.edits.lock().unwrap();
        let own = edits
            .iter()
            .filter(|(who, edit, mark)| *who != "program" && *edit != Edit::Move && mark.starts_with(start));
        own.map(|(.., mark)| mark.clone()).collect()
    }

    pub fn assert_all_in(&self, lines: &Lines) {
        let is_lost = |(_, edit, mark): &&(&str, Edit, String)| match edit {
            Edit::Add => !lines.marks.contains_key(mark),
            Edit::Tick => lines.marks.get(mark) != Some(&vec![true]),
            Edit::Move => false,
        };
        let edits = self.edits.lock().unwrap();
        let lost = Vec::from_iter(edits.iter().filter(is_lost));
        assert!(lost.is_empty(), "lost: {lost:?}");
    }

    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::<_, BTreeMap<_, usize>>::new();
        for (who, edit, _) in self.edits.lock().unwrap().iter() {
            *counts.entry(*who).or_default().entry(*edit).or_default() += 1;
        }
        format!("{} edits confirmed by Evie; all: {counts:?}", self.edits_by_evie())
    }
}

pub struct Lines {
    /// By mark: whether each line with it is ticked.
    marks: BTreeMap<String, Vec<bool>>,
    links: Vec<String>,
    names: Vec<String>,
}

impl Lines {
    pub fn of(shared: &Path) -> Self {
        let mut lines = Self { marks: BTreeMap::new(), links: Vec::new(), names: Vec::new() };
        for path in lists(shared) {
            let text = fs::read_to_string(&path).unwrap();
            for line in LINE.captures_iter(&text) {
                lines.marks.entry(line[2].into()).or_default().push(line.get(1).is_some_and(|it| it.as_str() == "x"));
            }
            lines.links.extend(LINK.captures_iter(&text).map(|link| link[1].to_owned()));
            lines.names.push(path.file_stem().unwrap().to_string_lossy().into());
        }
        lines
    }

    pub fn assert_sound(&self, when: &str) {
        let doubled = Vec::from_iter(self.marks.iter().filter(|(_, all)| all.len() > 1).map(|(mark, _)| mark).take(20));
        let broken = Vec::from_iter(self.links.iter().filter(|link| !self.names.contains(link)));
        let is_sound = doubled.is_empty() && broken.is_empty() && self.links.len() == 12;
        assert!(
            is_sound,
            "doubled {doubled:?}, broken {broken:?} of {} in {:?}, at {when}",
            self.links.len(),
            self.names
        );
    }

    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let all = self.marks.keys().chain(other.marks.keys());
        all.filter(|mark| self.marks.get(*mark) != other.marks.get(*mark)).cloned().collect()
    }
}
