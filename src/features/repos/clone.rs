//! The clone in which a repository's agent works. The agent commits there; only the daemon talks to the remote.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{jobs::RepoJob, settings::Repo};
use crate::{
    engine::{failure::Advice, files::handle::NotesHandle},
    features::git::{self, Checkout, DotGit, Head, Id, Mirror, Pushed, fields, merge},
    sys::{safe_fs, text},
};

/// Of commits, and of files. Their totals are always shown.
const MAX_SHOWN: usize = 30;

/// A repository, with its mirror freshly fetched.
pub struct Fetched {
    pub mirror: Mirror,
    /// The branch that pull requests go to.
    pub base: String,
    notes: NotesHandle,
}

/// What a push would send. The commit is fixed, so that what is approved is what goes out.
pub struct Outgoing {
    pub branch: String,
    pub base: String,
    pub commit: Id,
    /// The new commits and the files that they change.
    pub summary: String,
    pub is_ahead_of_base: bool,
    /// A new commit has a file whose name says that it holds a key or a password. The summary names it.
    pub has_secret: bool,
}

/// Clones the repository into `folder`, unless that has been done. A job starts on its own branch.
pub async fn clone_once(notes: &NotesHandle, repo: &Repo, folder: &Path, job: Option<&RepoJob>) -> Result<()> {
    // An unfinished merge and the like are for the agent to mend.
    let has_commit = |head: Option<Head>| head.is_some_and(|head| head.commit.is_some());
    if DotGit::of(&safe_fs::real_path(folder)?).head().map_or(true, has_commit) {
        return Ok(());
    }
    let clone = async {
        std::fs::create_dir_all(folder)?;
        let fetched = Fetched::open(notes, repo).await?;
        let mut checkout = Checkout::open(&fetched.mirror, notes, folder).await?;
        let mut head = checkout.head(job.map_or(&fetched.base, |job| &job.branch)).await?;
        let branches = fetched.mirror.branches().await?;
        checkout.track(&head, branches.clone()).await?;
        let Some(tip) = branches.get(&head.branch).or(branches.get(&fetched.base)) else {
            ensure!(branches.is_empty(), "it has no branch named {}", fetched.base);
            return Ok(());
        };
        checkout.update_files(None, tip).await?.context("its folder changed meanwhile")?;
        checkout.advance(&mut head, tip).await
    };
    clone.await.map_err(|error| Advice(format!("I cannot clone {}: {error:#}", repo.name)).into())
}

impl Fetched {
    pub async fn open(notes: &NotesHandle, repo: &Repo) -> Result<Self> {
        let mirror = Mirror::open(notes.viewer(), &repo.remote, &repo.name).await?;
        mirror.fetch().await?;
        Ok(Self { base: mirror.base().await?.unwrap_or("main".into()), mirror, notes: notes.clone() })
    }

    /// With the clone's `origin/…` up to date.
    async fn checkout(&self, folder: &Path) -> Result<(Checkout<'_>, Head)> {
        let mut checkout = Checkout::open(&self.mirror, &self.notes, folder).await?;
        let head = checkout.head(&self.base).await?;
        checkout.track(&head, self.mirror.branches().await?).await?;
        Ok((checkout, head))
    }

    /// More work on a branch that has been merged and deleted would bring its old commits along again.
    async fn check_not_deleted(&self, checkout: &Checkout<'_>, branch: &str) -> Result<()> {
        let was_pushed =
            checkout.dot_git.reference(&format!("refs/remotes/origin/{branch}")).is_ok_and(|it| it.is_some());
        ensure!(
            !was_pushed || self.mirror.branches().await?.contains_key(branch),
            "{branch} has been deleted at the remote, most likely after a merge. Run `git switch -c NEW origin/{}`, \
             and cherry-pick only the commits that are new.",
            self.base
        );
        Ok(())
    }

    /// Merges the branch's counterpart at the remote, else the base, where that needs no judgement. The answer is
    /// for the agent.
    pub async fn pull(&self, folder: &Path) -> Result<String> {
        let (checkout, mut head) = self.checkout(folder).await?;
        self.check_not_deleted(&checkout, &head.branch).await?;
        let branches = self.mirror.branches().await?;
        let Some((name, theirs)) = branches.get_key_value(&head.branch).or(branches.get_key_value(&self.base)) else {
            return Ok("The remote has nothing yet.".into());
        };
        let target = match &head.commit {
            Some(ours) if self.mirror.contains(ours, theirs).await? => {
                return Ok(format!("Up to date with origin/{name}."));
            }
            Some(ours) if !self.mirror.contains(theirs, ours).await? => {
                let merged = merge(&self.mirror, ours, theirs, None).await?;
                if merged.needed_help {
                    return Ok(format!(
                        "Fetched, but not merged: origin/{name} conflicts with this branch. Run `git merge \
                         origin/{name}`, resolve the conflicts, and commit."
                    ));
                }
                self.mirror.commit(&merged.tree, &[ours, theirs], &format!("Merge origin/{name}")).await?
            }
            _ => theirs.clone(),
        };
        let Some(pulled) = checkout.update_files(head.commit.as_ref(), &target).await? else {
            bail!("Fetched, but not merged: it would overwrite uncommitted changes. Commit them, and pull again.");
        };
        checkout.advance(&mut head, &target).await?;
        Ok(format!("Pulled {} from origin/{name}.", text::count(pulled, "changed file")))
    }

    /// What a branch gains by moving from `old` to `new`.
    async fn summary(&self, new: &Id, old: Option<&Id>) -> Result<String> {
        let common = match old {
            Some(old) => self.mirror.common_ancestor(old, new).await?,
            None => None,
        };
        let range = old.map_or(new.to_string(), |old| format!("{old}..{new}"));
        let log = self.mirror.git().text(&["log", "--format=%h %<(80,trunc)%s", &range, "--"]).await?;
        let from = self.mirror.tree_of(common.as_ref()).await?;
        let stat = format!("--stat=70,50,{MAX_SHOWN}");
        let files = self.mirror.git().text(&["diff-tree", "-r", &stat, from.as_str(), new.as_str()]).await?;
        let subjects: String = log.lines().take(MAX_SHOWN).flat_map(|line| [line.trim_end(), "\n"]).collect();
        Ok(format!("{}, newest first:\n{subjects}{files}", text::count(log.lines().count(), "commit")))
    }

    /// A job's commits go to its own branch, whichever is checked out.
    pub async fn outgoing(&self, folder: &Path, job: Option<&RepoJob>) -> Result<Outgoing> {
        let (checkout, head) = self.checkout(folder).await?;
        if job.is_none() {
            self.check_not_deleted(&checkout, &head.branch).await?;
        }
        let commit = head.commit.context("There is no commit yet. Commit first.")?;
        let branch = job.map_or(head.branch, |job| job.branch.clone());
        let branches = self.mirror.branches().await?;
        let (pushed, base) = (branches.get(&branch), branches.get(&self.base));
        if let Some(pushed) = pushed
            && !self.mirror.contains(&commit, pushed).await?
        {
            bail!("origin/{branch} has commits that this branch lacks, and a push is never forced. Pull first.");
        }
        if job.is_some() {
            let is_clean = checkout.snapshot(Some(&commit)).await?.tree == self.mirror.tree_of(Some(&commit)).await?;
            ensure!(is_clean, "Some changes or new files are not committed. Commit or remove them, and try again.");
            if let (None, Some(base)) = (pushed, base)
                && !self.mirror.contains(&commit, base).await?
            {
                bail!(
                    "{0} has moved on. Run `git rebase origin/{0}`, resolve any conflicts, and try again.",
                    self.base
                );
            }
        }
        let is_ahead_of_base = match base {
            Some(base) => !self.mirror.contains(base, &commit).await?,
            None => true,
        };
        let mut summary = self.summary(&commit, pushed.or(base)).await?;
        let range = pushed.or(base).map_or(commit.to_string(), |old| format!("{old}..{commit}"));
        let log = ["log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=AM", &range, "--"];
        let files = self.mirror.git().run(&log).await?;
        let secret = BTreeSet::from_iter(fields(&files).map(Path::new).filter(|path| git::has_secret_name(path)));
        summary.extend(secret.iter().map(|path| format!("\n⚠️ {} may hold a key or a password.", path.display())));
        Ok(Outgoing {
            branch,
            base: self.base.clone(),
            commit,
            summary,
            is_ahead_of_base,
            has_secret: !secret.is_empty(),
        })
    }
}

impl Outgoing {
    pub async fn push(&self, notes: &NotesHandle, repo: &Repo, folder: &Path) -> Result<()> {
        let mirror = Mirror::open(notes.viewer(), &repo.remote, &repo.name).await?;
        let pushed = mirror.push(&self.commit, &self.branch).await?;
        ensure!(pushed == Pushed::Done, "Somebody else has just pushed to {}. Pull, and try again.", self.branch);
        let fetched = Fetched { mirror, base: self.base.clone(), notes: notes.clone() };
        if let Err(error) = fetched.checkout(folder).await {
            tracing::warn!("pushed {}, but its clone does not know yet: {error:#}", repo.name);
        }
        Ok(())
    }
}
