//! The mirror of one remote. It is a cache: all in it is also at the remote, or in a working folder.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, PoisonError},
};

use anyhow::{Result, bail, ensure};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{
    access,
    command::{Git, fields},
    remote::{Remote, is_branch},
};
use crate::{
    engine::{failure::Advice, people::viewer::Viewer},
    sys::{blocking, hash::sha256, safe_fs, text},
};

/// In the state: a bare copy of each remote.
pub const MIRRORS: &str = "mirrors";

const BRANCHES: &str = "refs/remotes/origin/";
/// A file in the mirror, so that the default branch is asked for only once.
const DEFAULT_BRANCH: &str = "default-branch";

/// That of a commit, a tree or a file's content.
#[derive(Clone, Debug, PartialEq)]
pub struct Id(String);

impl FromStr for Id {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_id = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id, "{:?} is not an id of git's; only repositories with SHA-1 ids work", text::one_line(text, 70));
        Ok(Self(text.into()))
    }
}

impl Id {
    pub fn empty_tree() -> Self {
        Self("4b825dc642cb6eb9a060e54bf8d69288fbee4904".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(PartialEq)]
pub enum Pushed {
    Done,
    /// The remote's branch has commits that this one lacks.
    Behind,
}

/// Whoever holds it has the mirror alone.
pub struct Mirror {
    pub viewer: Viewer,
    pub remote: Remote,
    pub dir: PathBuf,
    _alone: OwnedMutexGuard<()>,
}

impl Mirror {
    /// `user` tells apart the mirrors of one remote.
    pub async fn open(viewer: Viewer, remote: &Remote, user: &str) -> Result<Self> {
        static LOCKS: std::sync::Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>> = std::sync::Mutex::new(BTreeMap::new());
        let name = sha256(format!("{user} {}", remote.url));
        let dir = safe_fs::real_path(&viewer.config.state_dir.join(MIRRORS))?.join(format!("{name:.16}.git"));
        let lock = LOCKS.lock().unwrap_or_else(PoisonError::into_inner).entry(dir.clone()).or_default().clone();
        let mirror = Self { viewer, remote: remote.clone(), dir: dir.clone(), _alone: lock.lock_owned().await };
        blocking::run(move || fs::create_dir_all(&dir).map(|()| remove_locks(&dir))).await??;
        // It also completes one that a kill left half made.
        mirror.git().run(&["init", "--quiet", "--bare", "--template="]).await?;
        Ok(mirror)
    }

    /// Git in the mirror, with no way to the remote.
    pub fn git(&self) -> Git {
        Git::new(access::command(&self.viewer.config, "git"), &self.dir)
    }

    async fn talk(&self, arguments: &[&str]) -> Result<String> {
        let ran = access::connect(&self.viewer.config, &self.remote, &self.dir).await?.try_run(arguments).await?;
        if ran.code != Some(0) {
            return Err(access::explain(&self.viewer.config, &self.remote, &ran.errors).await);
        }
        Ok(text::decode(&ran.output))
    }

    pub async fn fetch(&self) -> Result<()> {
        let all = format!("+refs/heads/*:{BRANCHES}*");
        self.talk(&["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "origin", &all])
            .await
            .map(drop)
    }

    /// The remote's, as of the last fetch or push.
    pub async fn branches(&self) -> Result<BTreeMap<String, Id>> {
        let listed = self.git().text(&["for-each-ref", "--format=%(objectname) %(refname)", BRANCHES]).await?;
        let branch = |(id, name): (&str, &str)| Some((name.strip_prefix(BRANCHES)?.to_owned(), id.parse().ok()?));
        Ok(listed.lines().filter_map(|line| branch(line.split_once(' ')?)).collect())
    }

    /// The config's, else the remote's default. `None` for a remote that is still empty.
    pub async fn base(&self) -> Result<Option<String>> {
        if self.remote.branch.is_some() {
            return Ok(self.remote.branch.clone());
        }
        let branches = self.branches().await?;
        let file = self.dir.join(DEFAULT_BRANCH);
        if let Some(known) = fs::read_to_string(&file).ok().filter(|name| branches.contains_key(name)) {
            return Ok(Some(known));
        }
        let heads = self.talk(&["ls-remote", "--symref", "origin", "HEAD"]).await?;
        let named = heads.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        // A repository that was made by hand often names a branch that it never got.
        let only = if branches.len() == 1 { branches.keys().next().map(String::as_str) } else { None };
        match named.into_iter().chain(only).chain(["main", "master"]).find(|name| branches.contains_key(*name)) {
            Some(name) => safe_fs::write(&file, name.as_bytes(), None).map(|()| Ok(Some(name.into())))?,
            None if branches.is_empty() => Ok(None),
            None => bail!(Advice(format!("{} has no default branch. Set branch in the config.", self.remote.url))),
        }
    }

    /// It is never forced.
    pub async fn push(&self, commit: &Id, branch: &str) -> Result<Pushed> {
        ensure!(is_branch(branch), "{branch:?} is no name of a branch");
        let git = access::connect(&self.viewer.config, &self.remote, &self.dir).await?;
        let ran = git.try_run(&["push", "--porcelain", "origin", &format!("{commit}:refs/heads/{branch}")]).await?;
        let report = text::decode(&ran.output);
        let lost_race = ["cannot lock ref", "failed to update ref", "incorrect old value"];
        if ran.code == Some(0) {
            self.git().run(&["update-ref", &format!("{BRANCHES}{branch}"), commit.as_str()]).await?;
            Ok(Pushed::Done)
        } else if report.contains("[rejected]") || lost_race.iter().any(|sign| report.contains(sign)) {
            Ok(Pushed::Behind)
        } else if report.contains("[remote rejected]") {
            // Without the commit's id, the words stay the same, so the owner is told only once.
            let reason =
                report.lines().find_map(|line| Some(line.split_once("[remote rejected]")?.1)).unwrap_or_default();
            let said = format!("{} {reason}", ran.errors).replace(commit.as_str(), "the commit");
            let (url, why) = (&self.remote.url, text::one_line(&said, 400));
            bail!(Advice(format!(
                "{url} refuses my push to {branch}. Change its rules, or use another branch. It says: {why}"
            )))
        } else {
            Err(access::explain(&self.viewer.config, &self.remote, &ran.errors).await)
        }
    }

    pub async fn has(&self, commit: &Id) -> Result<bool> {
        Ok(self.git().try_run(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).await?.code == Some(0))
    }

    /// All that a commit or a tree holds.
    pub async fn files(&self, id: &Id) -> Result<Vec<PathBuf>> {
        let listed = self.git().run(&["ls-tree", "-r", "-z", "--name-only", id.as_str()]).await?;
        Ok(fields(&listed).map(PathBuf::from).collect())
    }

    pub async fn tree_of(&self, commit: Option<&Id>) -> Result<Id> {
        let Some(commit) = commit else { return Ok(Id::empty_tree()) };
        self.git().text(&["rev-parse", &format!("{commit}^{{tree}}")]).await?.parse()
    }

    /// The latest commit that both have. `None` if their histories are unrelated.
    pub async fn common_ancestor(&self, one: &Id, other: &Id) -> Result<Option<Id>> {
        let ran = self.git().try_run(&["merge-base", one.as_str(), other.as_str()]).await?;
        match ran.code {
            Some(0) => text::decode(&ran.output).trim().parse().map(Some),
            Some(1) => Ok(None),
            _ => bail!("git merge-base failed: {}", text::one_line(&ran.errors, 400)),
        }
    }

    pub async fn contains(&self, commit: &Id, earlier: &Id) -> Result<bool> {
        Ok(self.common_ancestor(commit, earlier).await?.as_ref() == Some(earlier))
    }

    pub async fn commit(&self, tree: &Id, parents: &[&Id], message: &str) -> Result<Id> {
        let mut arguments = vec!["commit-tree", tree.as_str()];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let git = self.git().set("user.name", "Evie").set("user.email", "evie@localhost");
        git.env("TZ", self.viewer.zone.name()).input(format!("{message}\n")).text(&arguments).await?.parse()
    }
}

/// Git's own, which a kill leaves behind.
fn remove_locks(dir: &Path) {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !path.ends_with("objects") {
                remove_locks(&path);
            }
        } else if path.extension().is_some_and(|end| end == "lock") {
            let _ = fs::remove_file(path);
        }
    }
}
