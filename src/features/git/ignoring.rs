//! Keeps what was ignored from being pushed while ignore rules are on their way, or after a pull has dropped one.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::Result;

use super::{checkout::Checkout, command::fields, conflict_names::shown, dot_git::DotGit, mirror::Id};
use crate::{
    engine::{
        files::{
            edit::present::{Present, Wanted},
            handle::Notes,
            history::scan,
        },
        people,
    },
    sys::{safe_fs, text},
};

/// A file in the mirror, so that a kill between the pull and the next commit changes nothing.
const WAS_IGNORED: &str = "was-ignored";

pub fn is_rules(path: &Path) -> bool {
    path.ends_with(".gitignore")
}

/// Adds those of `rules` that it lacks to `.git/info/exclude`.
pub fn exclude(dot_git: &DotGit, rules: &[String]) -> Result<()> {
    let old = dot_git.read("info/exclude")?.unwrap_or_default();
    let known = text::decode_file(&old);
    let new = rules.iter().filter(|rule| known.lines().all(|line| line != *rule));
    dot_git.write("info/exclude", [old, new.map(|rule| format!("\n{rule}\n")).collect::<String>().into()].concat())
}

fn rule_for(path: &Path) -> String {
    let literal = |c: char| match c {
        '\n' | '\r' | char::REPLACEMENT_CHARACTER => "*".into(),
        '*' | '?' | '[' | '\\' | ' ' => format!("\\{c}"),
        _ => c.to_string(),
    };
    format!("/{}", path.to_string_lossy().chars().map(literal).collect::<String>())
}

impl Checkout<'_> {
    /// Before the first commit.
    pub async fn take_rules_from(&self, theirs: &Id) -> Result<()> {
        let all = self.mirror.files(theirs).await?;
        let is_plain = |path: &Path| {
            path.components().all(|part| matches!(part, Component::Normal(_)))
                && !path.ancestors().any(scan::is_repository)
        };
        for path in all.iter().filter(|path| is_rules(path) && is_plain(path)) {
            let object = format!("{theirs}:{}", path.display());
            let rules = self.mirror.git().try_run(&["cat-file", "blob", &object]).await?.output;
            let real = self.root.join(path);
            if path == Path::new(".gitignore") {
                safe_fs::append(&self.mirror.dir.join("info/exclude"), &format!("\n{}", text::decode(&rules)))?;
            } else if real.parent().is_some_and(Path::is_dir) && real.symlink_metadata().is_err() {
                let write = move |notes: Notes| {
                    let unless_there = |present: &Present| {
                        Ok(if present.found.is_some() { Wanted::AsItIs } else { Wanted::bytes(&*rules) })
                    };
                    notes.editor(None)?.change(&real, unless_there)
                };
                self.notes.run(write).await?;
            }
        }
        Ok(())
    }

    /// Before a pull that changes the rules.
    pub async fn remember_ignored(&self) -> Result<()> {
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = self.git().await?.run(&list).await?;
        Ok(safe_fs::write(&self.mirror.dir.join(WAS_IGNORED), &ignored, None)?)
    }

    /// Takes out of `new` what only a pull has made visible, and ignores it for good.
    pub async fn keep_ignoring(&self, new: &mut Vec<PathBuf>) -> Result<()> {
        let file = self.mirror.dir.join(WAS_IGNORED);
        let Ok(ignored) = fs::read(&file) else { return Ok(()) };
        let ignored: HashSet<_> = fields(&ignored).map(Path::new).collect();
        let mut exposed = BTreeSet::new();
        new.retain(|path| {
            let holder = path.ancestors().find(|it| ignored.contains(it));
            exposed.extend(holder.map(Path::to_owned));
            holder.is_none()
        });
        let dot_git = self.dot_git.clone();
        let keep = move |notes: Notes| {
            if !exposed.is_empty() {
                exclude(&dot_git, &Vec::from_iter(exposed.iter().map(|path| rule_for(path))))?;
                let names = text::clip(&Vec::from_iter(exposed.iter().map(|path| shown(path))).join(", "), 300);
                let news = format!(
                    "A pull has dropped the rule that ignored {names}. I keep that out of git all the same. To sync \
                     it, take it out of .git/info/exclude."
                );
                notes.store.run_blocking(|db| people::tell_owner(db, &notes.viewer.config, &news))?;
            }
            Ok(fs::remove_file(file)?)
        };
        self.notes.run(keep).await
    }
}
