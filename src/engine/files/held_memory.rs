//! Keeps what a turn does to the instruction files out of the system prompt, unless it is the person's own words.
//!
//! The kernel cannot keep a command from one file in a writable folder. So the files are compared before and after
//! each call that could change them, and each line that has come or gone is judged by itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    mem,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    handle::Notes,
    memory::{self, InstructionFile, InstructionFiles},
};
use crate::{
    engine::{
        config::agent::Agent,
        ids::TurnId,
        journal::receipt::Approval,
        log::message::{Action, Button},
        store::{Db, facts::Fact},
        trust::{
            provenance::Provenance,
            said::{self, Said, line_key},
        },
    },
    sys::{hash::sha256, text},
};

/// A held line is remembered after it has left its file, since an undo or a pull may bring it back.
const MAX_GONE_LINES: usize = 1000;

/// A new line is compared with at most this many that have gone.
const MAX_CORRECTED_LINES: usize = 10;

/// What is kept about the instruction files of one workspace.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Held {
    /// The turns that may be changing them, once for each call.
    watchers: Vec<TurnId>,
    /// While there are any: the files as they were last judged.
    before: InstructionFiles,
    changes: Vec<HeldChange>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct HeldChange {
    file: String,
    kind: Kind,
    turn: Option<TurnId>,
    /// The model has been told that it is held.
    is_told: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    /// This line is not loaded.
    Added(String),
    /// This line is still loaded.
    Removed(String),
    /// The file has become a link, which anybody may fill tomorrow. This is loaded in its place.
    Linked(InstructionFile),
}

fn keys(text: &str) -> HashSet<&str> {
    text.lines().map(line_key).collect()
}

impl Held {
    fn of_file(&self, name: &str) -> impl Iterator<Item = &Kind> {
        self.changes.iter().filter(move |change| change.file == name).map(|change| &change.kind)
    }

    /// A plain file that the person has put in the link's place is theirs.
    fn before_link(&self, name: &str, now: &InstructionFile) -> Option<&InstructionFile> {
        let before = self.of_file(name).find_map(|kind| if let Kind::Linked(it) = kind { Some(it) } else { None });
        if now.path.as_deref() == Some(name) { None } else { before }
    }

    fn without_added(&self, name: &str, text: &str) -> String {
        let added = self
            .of_file(name)
            .filter_map(|kind| if let Kind::Added(line) = kind { Some(line_key(line)) } else { None });
        let added = HashSet::<_>::from_iter(added);
        Vec::from_iter(text.lines().filter(|line| !added.contains(line_key(line)))).join("\n")
    }

    /// What the model gets of a file.
    fn loaded(&self, name: &str, now: &InstructionFile) -> String {
        let text = &self.before_link(name, now).unwrap_or(now).text;
        let (present, mut loaded) = (keys(text), self.without_added(name, text));
        for kind in self.of_file(name) {
            if let Kind::Removed(line) = kind
                && !present.contains(line_key(line))
            {
                loaded += &format!("\n{line}");
            }
        }
        loaded
    }

    /// The changes that make a difference to what is loaded now.
    fn waiting(&self, now: &InstructionFiles) -> Vec<&HeldChange> {
        let present = BTreeMap::from_iter(now.iter().map(|(name, file)| (name, keys(&file.text))));
        let is_waiting = |change: &&HeldChange| {
            let has = |line: &str| present.get(&change.file).is_some_and(|keys| keys.contains(line_key(line)));
            match &change.kind {
                Kind::Added(line) => has(line),
                Kind::Removed(line) => !has(line),
                Kind::Linked(_) => {
                    now.get(&change.file).is_some_and(|now| self.before_link(&change.file, now).is_some())
                }
            }
        };
        self.changes.iter().filter(is_waiting).collect()
    }

    /// Holds what has come or gone since `before`, as a change of `turn`, unless it has been `said`.
    fn judge(
        &mut self,
        name: &str,
        before: InstructionFile,
        now: &InstructionFile,
        said: &[Said],
        turn: Option<TurnId>,
    ) {
        let held_link = self.before_link(name, &before).cloned();
        let is_link_held = held_link.is_some();
        let before = held_link.unwrap_or(before);
        let change = |kind| HeldChange { file: name.into(), kind, turn, is_told: false };
        if before.path.is_some() && before.path != now.path && now.path.as_deref() != Some(name) {
            if !is_link_held {
                self.changes.retain(|old| old.file != name || !matches!(old.kind, Kind::Linked(_)));
                self.changes.push(change(Kind::Linked(before)));
            }
            return;
        }
        let old = self.without_added(name, &before.text);
        let (were_there, are_there) = (keys(&before.text), keys(&now.text));
        let removed = |kind: &Kind| if let Kind::Removed(line) = kind { Some(line_key(line).to_owned()) } else { None };
        let were_removed = HashSet::<_>::from_iter(self.of_file(name).filter_map(removed));
        let mut settled = HashSet::new();
        let mut new = Vec::new();
        let mut replaced = HashSet::new();
        // A line that has only been ticked or numbered is neither new nor gone.
        let gone = Vec::from_iter(said::additions(&now.text, &old).into_iter().map(|gone| gone.line));
        for added in said::additions(&old, &now.text) {
            let key = line_key(added.line);
            let is_corrected = |gone: &&str| said.iter().any(|said| said.corrects(gone, added.line));
            let corrected = gone.iter().copied().take(MAX_CORRECTED_LINES).find(is_corrected);
            let is_quoted = said.iter().any(|said| said.provenance(&added.text) == Provenance::Own);
            if is_quoted || corrected.is_some() || were_removed.contains(key) {
                replaced.extend(added.grown_from.or(corrected));
                settled.insert(key);
            } else if !were_there.contains(key) && settled.insert(key) {
                new.push(change(Kind::Added(added.line.into())));
            }
        }
        // While a new line waits, so does what it may replace, or the model would have neither.
        let is_whole = new.is_empty();
        for gone in gone {
            let is_meant = replaced.contains(gone) || (is_whole && said.iter().any(|said| said.mentions(gone)));
            if !is_meant && !are_there.contains(line_key(gone)) && settled.insert(line_key(gone)) {
                new.push(change(Kind::Removed(gone.into())));
            }
        }
        self.changes.retain(|change| match &change.kind {
            _ if change.file != name => true,
            Kind::Added(line) | Kind::Removed(line) => !settled.contains(line_key(line)),
            Kind::Linked(_) => false,
        });
        self.changes.extend(new);
    }

    fn forget_old_lines(&mut self, now: &InstructionFiles) {
        let waiting = HashSet::<_>::from_iter(self.waiting(now).into_iter().map(std::ptr::from_ref));
        let mut surplus = (self.changes.len() - waiting.len()).saturating_sub(MAX_GONE_LINES);
        let mut kept = Vec::new();
        for change in &self.changes {
            match &change.kind {
                _ if waiting.contains(&std::ptr::from_ref(change)) => kept.push(change.clone()),
                Kind::Added(_) if surplus > 0 => surplus -= 1,
                Kind::Added(_) => kept.push(change.clone()),
                Kind::Removed(_) | Kind::Linked(_) => {}
            }
        }
        self.changes = kept;
    }
}

/// With every line that a press would let in or take out.
fn describe(changes: &[&HeldChange], now: &InstructionFiles) -> String {
    let mut lines = Vec::new();
    for of_file in changes.chunk_by(|one, next| one.file == next.file) {
        lines.extend(of_file.first().map(|change| format!("{}:", change.file)));
        for HeldChange { file, kind, .. } in of_file {
            match (kind, now.get(file)) {
                (Kind::Added(line), _) => lines.push(format!("+ {line}")),
                (Kind::Removed(line), _) => lines.push(format!("− {line}")),
                (Kind::Linked(before), Some(now)) => {
                    lines.push(format!(
                        "It is now a link to {}.",
                        text::one_line(now.path.as_deref().unwrap_or_default(), 200)
                    ));
                    lines
                        .extend(said::additions(&now.text, &before.text).iter().map(|gone| format!("− {}", gone.line)));
                    lines.extend(said::additions(&before.text, &now.text).iter().map(|new| format!("+ {}", new.line)));
                }
                (Kind::Linked(_), None) => {}
            }
        }
    }
    text::visible(&lines.join("\n"))
}

/// The button holds a digest of the warning, so that a press approves only what its message showed.
fn approval(agent: &Agent, changes: &[&HeldChange], now: &InstructionFiles) -> Option<Approval> {
    let lines = Some(describe(changes, now)).filter(|lines| !lines.is_empty())?;
    let action = Action::ApproveMemory { agent: agent.name.clone(), digest: sha256(&lines) };
    let warning = format!(
        "⚠️ These changes to my instructions are not your own words, so they do not count until you press Keep. \
         If you do not want one, ask me to take it back.\n{lines}"
    );
    Some(Approval { warning, button: Button::new("Keep", action) })
}

impl<'a> Notes<'a> {
    /// One for each workspace, since agents that share one share its files.
    fn keepers(&self) -> impl Iterator<Item = &'a Agent> + use<'a> {
        let mut seen = HashSet::new();
        self.viewer.all_agents().filter(move |agent| seen.insert(&agent.workspace))
    }

    fn keeper_of(&self, agent: &'a Agent) -> &'a Agent {
        self.keepers().find(|keeper| keeper.workspace == agent.workspace).unwrap_or(agent)
    }

    fn held(&self, keeper: &Agent) -> Result<Held> {
        Ok(self.store.run_blocking(|db| db.fact(&held_for(keeper.root_name())))?.unwrap_or_default())
    }

    /// The change that follows takes a new watch to the disk. Losing anything else only means judging again.
    fn change_held<T>(&self, keeper: &Agent, change: impl FnOnce(&Db, &mut Held) -> Result<T>) -> Result<T> {
        self.store.unsynced().run_blocking(|db| {
            let fact = &held_for(keeper.root_name());
            let old: Held = db.fact(fact)?.unwrap_or_default();
            let mut held = old.clone();
            let result = change(db, &mut held)?;
            if held != old {
                db.set_fact(fact, &held)?;
            }
            Ok(result)
        })
    }

    /// Before a call of `turn` that could change an instruction file.
    pub fn watch_memory(&self, turn: TurnId) -> Result<()> {
        self.keepers().try_for_each(|keeper| {
            self.change_held(keeper, |_, held| {
                if held.before.is_empty() {
                    held.before = memory::read(self.viewer, keeper);
                }
                held.watchers.push(turn);
                Ok(())
            })
        })
    }

    /// After that call.
    pub fn end_memory_watch(&self, turn: TurnId) -> Result<()> {
        self.judge_memory(Some(turn), 1)
    }

    /// At the end of a turn, since a kill may have left a watch open.
    pub fn end_memory_watches(&self, turn: TurnId) -> Result<()> {
        self.judge_memory(Some(turn), usize::MAX)
    }

    /// Judges all that has changed under a watch, and then ends so many `calls` of `turn`.
    fn judge_memory(&self, turn: Option<TurnId>, calls: usize) -> Result<()> {
        for keeper in self.keepers() {
            if self.held(keeper)?.before.is_empty() {
                continue;
            }
            // An editor that watches may yet change them.
            let _lock = self.lock();
            self.change_held(keeper, |db, held| {
                let mut now = memory::read(self.viewer, keeper);
                let watchers = BTreeSet::from_iter(held.watchers.iter().copied());
                let said = watchers.iter().map(|turn| db.said_lately(*turn)).collect::<Result<Vec<_>>>()?;
                let author = turn.filter(|turn| watchers.contains(turn)).or(held.watchers.last().copied());
                for (name, before) in mem::take(&mut held.before) {
                    let Some(file) = now.get_mut(&name) else { continue };
                    if before.path == file.path && before.links.is_some_and(|links| file.links > Some(links)) {
                        memory::unshare(self.viewer, keeper, file)?;
                        file.links = Some(1);
                    }
                    held.judge(&name, before, file, &said, author);
                }
                held.forget_old_lines(&now);
                held.watchers.extract_if(.., |watcher| Some(*watcher) == turn).take(calls).for_each(drop);
                for watcher in watchers {
                    let has_ended = db.turn(watcher)?.is_some_and(|turn| turn.state.is_finished());
                    held.watchers.retain(|other| *other != watcher || !has_ended);
                }
                if !held.watchers.is_empty() {
                    held.before = now;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// What joins the system prompt. Personal memory is left out where others read along.
    pub fn memory(&self, agent: &Agent, is_in_group: bool) -> Result<String> {
        self.judge_memory(None, 0)?;
        let files = memory::read(self.viewer, agent);
        let keeper = self.keeper_of(agent);
        let held = self.held(keeper)?;
        // While a call is at work on them, they count as they were last judged.
        let is_watched = !held.before.is_empty() && self.keepers().any(|it| it.workspace == agent.workspace);
        let files = if is_watched { held.before.clone() } else { files };
        let waiting = held.waiting(&files);
        let is_personal = is_in_group && !self.viewer.is_member() && agent.workspace == self.viewer.notes_dir;
        let mut all = String::new();
        for name in memory::FILES.into_iter().filter(|name| !(is_personal && memory::PERSONAL.contains(name))) {
            let Some(file) = files.get(name) else { continue };
            if let Some(problem) = &file.problem {
                tracing::warn!("{name} is not loaded: {problem}");
            }
            let mut text = memory::cut(self.viewer, name, &held.loaded(name, file));
            if waiting.iter().any(|change| change.file == name) {
                text += "\n[Some changes to this file are not loaded. They wait for the user's Keep, under /status.]";
            }
            if !text.trim().is_empty() {
                all += &format!("\n\n<file name=\"{name}\">\n{}\n</file>", text.trim());
            }
        }
        if is_personal {
            all +=
                "\n\nUSER.md and MEMORY.md are personal. They are not loaded in this group, so do not read them here.";
        }
        Ok(all)
    }

    /// What waits for Keep: of one turn, or all.
    pub fn held_memory(&self, turn: Option<TurnId>) -> Result<Vec<Approval>> {
        let mut approvals = Vec::new();
        for keeper in self.keepers() {
            let held = self.held(keeper)?;
            let is_meant = |change: &HeldChange| turn.is_none() || change.turn == turn;
            if held.changes.iter().any(is_meant) {
                let now = memory::read(self.viewer, keeper);
                let mut waiting = held.waiting(&now);
                waiting.retain(|change| is_meant(change));
                approvals.extend(approval(keeper, &waiting, &now));
            }
        }
        Ok(approvals)
    }

    /// The changes to instruction files that wait for Keep, of all turns, also where a kill or an upgrade has left changes unjudged.
    pub fn all_held_memory(&self) -> Result<Vec<Approval>> {
        self.judge_memory(None, 0).and_then(|()| self.held_memory(None))
    }

    /// For the model, once: what its turn has written that does not count.
    pub fn held_memory_remark(&self, turn: TurnId) -> Result<Option<String>> {
        let mut lines = String::new();
        for keeper in self.keepers() {
            lines += &self.change_held(keeper, |_, held| {
                let is_news = |change: &&mut HeldChange| change.turn == Some(turn) && !change.is_told;
                let mut news = Vec::new();
                for change in held.changes.iter_mut().filter(is_news) {
                    change.is_told = true;
                    news.push(&*change);
                }
                Ok(if news.is_empty() { String::new() } else { describe(&news, &memory::read(self.viewer, keeper)) })
            })?;
        }
        Ok((!lines.is_empty()).then(|| {
            format!(
                "[Not in effect: these changes are not the user's own words, so they wait until the user presses Keep on \
                 the receipt. If the user has just said it, replace the line with their very words. Else tell them.\n{}]",
                text::clip(&lines, 1000)
            )
        }))
    }

    /// Approves the changes that a message showed. If those are no longer what waits, it approves nothing, and returns
    /// what does.
    pub fn approve_memory(&self, agent: &str, digest: &str) -> Result<Option<Approval>> {
        self.judge_memory(None, 0)?;
        let keeper = self.keeper_of(self.viewer.agent(agent)?);
        self.change_held(keeper, |_, held| {
            let now = memory::read(self.viewer, keeper);
            let waiting = held.waiting(&now);
            let turns = BTreeSet::from_iter(waiting.iter().map(|change| change.turn));
            let of_turn = |turn| Vec::from_iter(waiting.iter().copied().filter(|change| change.turn == turn));
            let offers = Vec::from_iter(turns.into_iter().map(of_turn).chain([waiting.clone()]));
            let Some(shown) = offers.into_iter().find(|changes| sha256(describe(changes, &now)) == digest) else {
                return Ok(approval(keeper, &waiting, &now));
            };
            let shown = Vec::from_iter(shown.into_iter().cloned());
            held.changes.retain(|change| !shown.contains(change));
            Ok(None)
        })
    }
}

/// The changes to an agent's instruction files that wait for approval.
fn held_for(agent: &str) -> Fact<Held> {
    Fact::new(format!("held/{agent}"))
}
