//! One sync of the notes: fetch, commit, merge, push.

use std::{collections::BTreeMap, fmt, path::PathBuf, pin::pin};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::{
    conflicts::tell_of_conflicts, message::CommitMessage, push::push, settings::SyncSettings, worker::told_problem,
};
use crate::{
    engine::{
        failure::Advice,
        files::{
            handle::{Notes, NotesHandle},
            workspace::Workspace,
        },
        store::Queue,
    },
    features::git::{Checkout, Head, Id, Mirror, Pushed, Withheld, finish_pull, is_copy, merge},
    sys::text,
};

/// A try is lost if a note is edited, or somebody else pushes, in the middle of it.
const TRIES: usize = 5;
/// The loss of this many files, if they are most of the notes, is more likely an accident than meant.
const MANY_FILES: usize = 20;
/// So is that of all the notes, if they are this many.
const A_FEW_FILES: usize = 5;
/// In the mirror: the commit that both sides had at the end of the last sync.
const LAST_SYNCED: &str = "refs/heads/synced";
const NOT_SET_UP: &str = "The notes have no remote. Add [sync] with a remote to the config; see docs/git.md.";

#[derive(Default)]
pub struct Report {
    pub pulled: usize,
    pub pushed: bool,
    /// How many files the commits from here have deleted.
    pub deleted: usize,
    /// The conflict copies in the notes.
    pub conflicts: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
    /// Left out because they hold a key or a password.
    pub secret: Vec<PathBuf>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pulled = text::count(self.pulled, "changed file");
        match (self.pulled, self.pushed) {
            (0, false) => write!(f, "The notes are in sync already."),
            (0, true) => write!(f, "Pushed the changes from here. There was nothing to pull."),
            (_, false) => write!(f, "Pulled {pulled}. There was nothing to push."),
            (_, true) => write!(f, "Pulled {pulled}, and pushed the changes from here."),
        }?;
        if self.deleted > 0 {
            write!(f, " Deleted or moved here: {}.", text::count(self.deleted, "file"))?;
        }
        if !self.conflicts.is_empty() {
            write!(
                f,
                " Still to be settled: {}: {}.",
                text::count(self.conflicts.len(), "file"),
                names(&self.conflicts)
            )?;
        }
        self.left_out_notice().map_or(Ok(()), |notice| write!(f, " {notice}"))
    }
}

fn names(paths: &[PathBuf]) -> String {
    text::one_line(&Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", "), 300)
}

impl Report {
    pub fn left_out_notice(&self) -> Option<String> {
        let unfit =
            "I leave out files that are over 100 MB, or that I cannot read. Mend these, or add them to .gitignore";
        let secret = "I keep keys and passwords from the git remote. List a file in sync.secret_files to push it all \
                      the same, or in .gitignore to hear no more of it. Left out";
        let lists =
            [(unfit, &self.left_out), (secret, &self.secret)].into_iter().filter(|(_, paths)| !paths.is_empty());
        lists
            .map(|(why, paths)| format!("{why}: {}", names(paths)))
            .reduce(|first, second| format!("{first}\n{second}"))
    }
}

/// For the chat, which gets git's own words too: they hold no secret, and are what the user needs.
pub fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Advice>() {
        Some(advice) => format!("I cannot sync the notes. {advice}"),
        None => {
            let cause = text::one_line(&format!("{error:#}"), 500);
            format!("I cannot sync the notes: {}. Nothing is lost, and I try again later.", cause.trim_end_matches('.'))
        }
    }
}

/// Who wants the sync.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    /// Only a person's word lets it delete most of the notes on either side, or put back what was removed there.
    Person,
    Evie,
}

/// It runs in a task of its own, so that it is finished even if the asker goes away.
pub fn sync_now(notes: NotesHandle, asker: Asker) -> JoinHandle<Result<Report>> {
    tokio::spawn(async move {
        let outcome = run(&notes, asker, async {}).await;
        // The daemon's own next try sets the status, and tells the owner that a problem has begun or ended.
        let has_failed = outcome.is_err();
        let wake = move |notes: Notes| {
            let told: Option<Option<String>> = notes.store.run_blocking(|db| db.fact(&told_problem()))?;
            if has_failed || told.flatten().is_some() {
                notes.store.wake(Queue::CHANGES);
            }
            Ok(())
        };
        notes.run(wake).await.and(outcome)
    })
}

/// `calm` is awaited after the fetch, before any file is looked at.
pub async fn run(notes: &NotesHandle, asker: Asker, calm: impl Future<Output = ()>) -> Result<Report> {
    let viewer = notes.viewer();
    let sync = viewer.settings::<SyncSettings>().sync.as_ref().context(Advice(NOT_SET_UP.into()))?;
    let open = || Mirror::open(viewer.clone(), &sync.remote, "[sync]");
    let mut mirror = open().await?;
    let mut fetched = mirror.fetch().await;
    let mut calm = pin!(calm);
    if calm.as_mut().now_or_never().is_none() {
        // A turn that is waited for may need the mirror itself.
        drop(mirror);
        calm.await;
        mirror = open().await?;
    }
    let mut report = Report::default();
    for _ in 0..TRIES {
        notes.run(|notes| notes.check_present(&Workspace::of(notes.viewer, &notes.viewer.default_agent)?)).await?;
        let mut checkout = Checkout::open(&mirror, notes, &viewer.notes_dir).await?;
        checkout.withheld = Some(Withheld { daily_log: !sync.chat_text, allowed_secrets: sync.secret_files.clone() });
        if try_once(&mut checkout, asker, fetched, &mut report).await? {
            return Ok(report);
        }
        fetched = mirror.fetch().await;
    }
    if let Some(notice) = report.left_out_notice() {
        bail!(Advice(format!("The remote has changed a file that I cannot commit. {notice}")));
    }
    bail!("the notes or the remote kept changing while I merged them")
}

/// False if it must be done again. Offline, it still commits.
async fn try_once(checkout: &mut Checkout<'_>, asker: Asker, fetched: Result<()>, report: &mut Report) -> Result<bool> {
    let mirror = checkout.mirror;
    let current = checkout.dot_git.head()?;
    let has_commits = current.as_ref().is_some_and(|head| head.commit.is_some());
    let branches = mirror.branches().await?;
    let base = match fetched {
        Err(error) if !has_commits => return Err(error),
        Err(error) if branches.is_empty() && mirror.remote.branch.is_none() => return Err(error),
        _ => mirror.base().await?,
    };
    let branch = base.or(current.map(|head| head.branch)).unwrap_or("main".into());
    if !has_commits && !branches.is_empty() && !branches.contains_key(&branch) {
        let others = text::one_line(&Vec::from_iter(branches.into_keys()).join(", "), 200);
        bail!(Advice(format!(
            "The remote has no branch {branch}, only {others}. Correct sync.branch, or make it there."
        )));
    }
    let mut head = checkout.head(&branch).await?;
    let (here, place) = (&head.branch, checkout.root.display());
    let advice =
        format!("They are on the branch {here}, and I sync {branch}. Switch back in {place}, or set sync.branch.");
    ensure!(*here == branch, Advice(advice));

    finish_pull(checkout, &mut head).await?;
    let theirs = branches.get(&branch).cloned();
    if let (None, Some(theirs)) = (&head.commit, &theirs) {
        checkout.take_rules_from(theirs).await?;
    }
    let ours = commit(checkout, asker, &mut head, report).await?;
    fetched?;
    if let (Some(ours), Some(theirs), Asker::Evie) = (&ours, &theirs, asker) {
        check_not_rewritten(mirror, ours, theirs).await?;
    }
    let Some(target) = combine(checkout, &head, ours.as_ref(), theirs.as_ref()).await? else { return Ok(true) };
    if Some(&target) != ours.as_ref() {
        if let Some(ours) = ours.as_ref()
            && asker == Asker::Evie
        {
            let advice = "Most of the notes have been deleted on another device, and I have kept them here. If it is meant, send /sync. If not, undo that commit there with `git revert`, and push.";
            ensure!(!is_wipe(mirror, ours, &target).await?, Advice(advice.into()));
        }
        let Some(pulled) = checkout.update_files(ours.as_ref(), &target).await? else { return Ok(false) };
        report.pulled += pulled;
    }
    if Some(&target) != head.commit.as_ref() {
        checkout.advance(&mut head, &target).await?;
        finish_pull(checkout, &mut head).await?;
    }
    let mut copies = mirror.files(&target).await?;
    copies.retain(|path| is_copy(path));
    report.conflicts = copies.clone();
    checkout.notes.run(move |notes| tell_of_conflicts(notes, copies.into_iter().collect())).await?;

    if Some(&target) != theirs.as_ref() {
        if push(checkout, &mut head, &target, theirs.as_ref()).await? == Pushed::Behind {
            return Ok(false);
        }
        report.pushed = true;
    }
    let target = head.commit.clone().unwrap_or(target);
    mirror.git().run(&["update-ref", LAST_SYNCED, target.as_str()]).await?;
    if checkout.has_this_origin() {
        checkout.track(&head, BTreeMap::from([(branch, target)])).await?;
    }
    Ok(true)
}

/// Returns the commit that holds the files as they are. `None` if there are none, and never were.
async fn commit(checkout: &Checkout<'_>, asker: Asker, head: &mut Head, report: &mut Report) -> Result<Option<Id>> {
    let (mirror, notes) = (checkout.mirror, checkout.notes);
    let with_chat_text = mirror.viewer.settings::<SyncSettings>().sync.as_ref().is_some_and(|sync| sync.chat_text);
    let message = notes.store().run(move |db| CommitMessage::next(db, with_chat_text)).await?;
    let snapshot = checkout.snapshot(head.commit.as_ref()).await?;
    (report.left_out, report.secret) = (snapshot.left_out, snapshot.secret);
    if let Some(old) = head.commit.as_ref()
        && asker == Asker::Evie
        && snapshot.deleted >= A_FEW_FILES
    {
        let advice = "Most of the notes are gone here, and I have not passed that on. If it is meant, send /sync. If \
                      not, bring them back with /undo, or with `git restore .` in the notes.";
        ensure!(!is_wipe(mirror, old, &snapshot.tree).await?, Advice(advice.into()));
    }
    report.deleted += snapshot.deleted;
    let mut ours = head.commit.clone();
    if snapshot.tree != mirror.tree_of(ours.as_ref()).await? {
        let new = mirror.commit(&snapshot.tree, ours.as_ref().as_slice(), &message.text(&snapshot.changed)).await?;
        // The very first is kept only once it is merged, or it would be a history that the remote does not share.
        if head.commit.is_some() {
            checkout.advance(head, &new).await?;
        }
        ours = Some(new);
    }
    notes.run(move |notes| notes.store.run_blocking(|db| message.mark_used(db))).await?;
    Ok(ours)
}

/// A file that has only moved is still counted, and a hidden one is not.
async fn is_wipe(mirror: &Mirror, old: &Id, new: &Id) -> Result<bool> {
    let is_note = |path: &&PathBuf| !path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    let [before, after] =
        [mirror.files(old).await?, mirror.files(new).await?].map(|files| files.iter().filter(is_note).count());
    Ok((after * 2 < before && before - after >= MANY_FILES) || (after == 0 && before >= A_FEW_FILES))
}

/// Somebody may have forced a push to get a secret out of the remote, and a merge would put it back.
async fn check_not_rewritten(mirror: &Mirror, ours: &Id, theirs: &Id) -> Result<()> {
    let last = mirror.git().try_run(&["rev-parse", "--verify", "--quiet", LAST_SYNCED]).await?.output;
    let Ok(last) = text::decode(&last).trim().parse() else { return Ok(()) };
    let advice = "Commits have been removed from the remote, and I would push them back. If you want that, send /sync. \
                  If not, fetch the remote in the notes, and `git reset --keep` to it.";
    ensure!(mirror.contains(theirs, &last).await? || !mirror.contains(ours, &last).await?, Advice(advice.into()));
    Ok(())
}

/// A commit that has all of both.
async fn combine(checkout: &Checkout<'_>, head: &Head, ours: Option<&Id>, theirs: Option<&Id>) -> Result<Option<Id>> {
    let mirror = checkout.mirror;
    let (Some(ours), Some(theirs)) = (ours, theirs) else { return Ok(ours.or(theirs).cloned()) };
    Ok(Some(match mirror.common_ancestor(ours, theirs).await? {
        Some(common) if common == *theirs => ours.clone(),
        Some(common) if common == *ours => theirs.clone(),
        None if head.commit.is_some() => bail!(Advice(format!(
            "They are a repository that shares no commit with {}. Check sync.remote. If it is right, move the notes' \
             .git away, and I merge all files that no .gitignore names.",
            mirror.remote.url
        ))),
        common => {
            let moves = checkout.notes.store().run(|db| db.moves_after(0)).await?;
            let moved_to = moves.iter().filter_map(|moved| moved.change.path.file_name().map(Into::into)).collect();
            let tree = merge(mirror, ours, theirs, Some(moved_to)).await?.tree;
            if common.is_none() && tree == mirror.tree_of(Some(theirs)).await? {
                return Ok(Some(theirs.clone()));
            }
            mirror.commit(&tree, &[ours, theirs], "Merge the edits from other devices").await?
        }
    }))
}
