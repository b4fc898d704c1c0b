//! A working folder beside its mirror: runs git on its files, and carries commits both ways.
//!
//! Git always runs with the mirror as its repository, so the folder's own hooks and config never count, and its
//! attributes name no program that git knows. It has no credential, and is confined to the two.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Seek,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    command::{Git, fields},
    dot_git::{DotGit, Head, quoted},
    mirror::{Id, Mirror},
};
use crate::{
    engine::{
        config::agent::Agent,
        failure::Advice,
        files::handle::NotesHandle,
        policy::{
            paths::{self, probe_sandbox},
            shell,
        },
    },
    sys::{
        blocking, safe_fs,
        sandbox::{SandboxRules, home::Home, probe::Support},
        text,
    },
};

const MAX_PACKS: usize = 30;
/// The folder's own settings that say how its files are stored. None of them can name a program.
const OBEYED: [&str; 5] = ["core.filemode", "core.autocrlf", "core.eol", "core.ignorecase", "core.symlinks"];

/// What a commit of the notes leaves out, beyond what any commit does.
pub struct Withheld {
    pub daily_log: bool,
    /// Files with keys or passwords are left out, except those that match one of these.
    pub allowed_secrets: Vec<String>,
}

pub struct Checkout<'a> {
    pub withheld: Option<Withheld>,
    pub mirror: &'a Mirror,
    pub notes: &'a NotesHandle,
    /// A real path.
    pub root: PathBuf,
    pub dot_git: DotGit,
    support: Support,
    /// Those of its `.git/config`.
    settings: HashMap<String, String>,
}

impl<'a> Checkout<'a> {
    pub async fn open(mirror: &'a Mirror, notes: &'a NotesHandle, folder: &Path) -> Result<Self> {
        let root = safe_fs::real_path(folder)?;
        let support = notes.run(|notes| Ok(probe_sandbox(notes.viewer))).await?;
        Ok(Self { withheld: None, mirror, notes, dot_git: DotGit::of(&root), root, support, settings: HashMap::new() })
    }

    pub async fn git(&self) -> Result<Git> {
        let (viewer, support, agent) = (self.mirror.viewer.clone(), self.support, Agent::new(self.root.clone()));
        let home = Home { dir: self.mirror.dir.clone(), temp: self.mirror.dir.join("tmp") };
        let prepare = move || {
            let paths = paths::of(&viewer, &agent);
            let rights =
                SandboxRules { paths, home, read_only: false, network: false, no_links_or_modes: false, support };
            shell::prepare_program("git", &viewer, &agent, Some(rights))
        };
        let git = Git::new(blocking::run(prepare).await??, &self.mirror.dir);
        let obeyed = OBEYED.iter().filter_map(|key| self.settings.get_key_value(*key));
        Ok(obeyed.fold(git, |git, (key, value)| git.set(key, value)).env("GIT_WORK_TREE", &self.root))
    }

    /// What is checked out, with its commits brought into the mirror. Where nothing is yet, it begins `branch`.
    pub async fn head(&mut self, branch: &str) -> Result<Head> {
        let (dot_git, url, branch) = (self.dot_git.clone(), self.mirror.remote.url.clone(), branch.to_owned());
        let mirror = self.mirror.dir.clone();
        let read = self.notes.run(move |notes| {
            let head = match dot_git.head()? {
                // `git switch --orphan` must not hide the commits that the branch has.
                Some(head) if head.commit.is_some() || head.branch == branch => head,
                Some(head) if dot_git.reference(&format!("refs/heads/{branch}"))?.is_some() => head,
                _ => {
                    notes.unrecorded(dot_git.path(), || dot_git.create(&url, &branch))?;
                    Head { commit: dot_git.reference(&format!("refs/heads/{branch}"))?, branch }
                }
            };
            fs::create_dir_all(mirror.join("info"))?;
            for rules in ["info/exclude", "info/attributes"] {
                fs::write(mirror.join(rules), dot_git.read(rules)?.unwrap_or_default())?;
            }
            // Members can write the attributes there, and a wrong encoding would stop git.
            let shared = format!("/{}/**", notes.viewer.notes.shared.display());
            safe_fs::append(
                &mirror.join("info/attributes"),
                &format!("\n{} !working-tree-encoding\n", quoted(&shared)),
            )?;
            Ok((head, dot_git.read("config")?.unwrap_or_default()))
        });
        let (head, viewer) = read.await?;
        let settings =
            self.mirror.git().input(viewer).text(&["config", "--file=-", "--no-includes", "--list", "-z"]).await?;
        let setting = |entry: &str| entry.split_once('\n').map(|(key, value)| (key.into(), value.into()));
        self.settings = settings.split('\0').filter_map(setting).collect();
        // The files that it leaves out would count as deleted.
        let sparse = format!("{} is a sparse checkout. Run `git sparse-checkout disable` there.", self.root.display());
        let is_sparse = self.dot_git.read("info/sparse-checkout")?.is_some()
            && (self
                .dot_git
                .read("config.worktree")?
                .is_some_and(|it| text::decode(&it).contains("sparseCheckout = true"))
                || self.settings.get("core.sparsecheckout").is_some_and(|value| value == "true"));
        ensure!(!is_sparse, Advice(sparse));
        if let Some(commit) = &head.commit {
            self.import(commit).await?;
        }
        Ok(head)
    }

    async fn import(&self, commit: &Id) -> Result<()> {
        if self.mirror.has(commit).await? {
            return Ok(());
        }
        let known: Vec<_> = self.mirror.branches().await?.into_values().collect();
        let from = self.git().await?.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
        self.copy_objects(from, self.mirror.git(), &[commit], &known).await
    }

    /// The receiver works out each object's id for itself, so none can pose as another.
    async fn copy_objects(&self, from: Git, to: Git, wanted: &[&Id], known: &[Id]) -> Result<()> {
        let wanted = wanted.iter().map(|id| format!("{id}\n"));
        let revisions: String = wanted.chain(known.iter().map(|id| format!("^{id}\n"))).collect();
        let mut pack = tempfile::tempfile_in(&self.mirror.dir)?;
        from.input(revisions)
            .writing(pack.try_clone()?)
            .run(&["pack-objects", "--quiet", "--revs", "--stdout"])
            .await?;
        // A pack with no object has only its header and its checksum.
        if pack.metadata()?.len() > 32 {
            pack.rewind()?;
            to.reading(pack).run(&["index-pack", "--stdin"]).await?;
        }
        Ok(())
    }

    async fn export(&self, wanted: &[&Id], known: &[Id]) -> Result<()> {
        let objects = self.dot_git.path().join("objects");
        let there = async || anyhow::Ok(self.git().await?.env("GIT_OBJECT_DIRECTORY", &objects));
        self.copy_objects(self.mirror.git(), there().await?, wanted, known).await?;
        let files = objects.join("pack").read_dir().into_iter().flatten().flatten();
        if files.filter(|file| file.path().extension().is_some_and(|end| end == "pack")).count() > MAX_PACKS {
            // With no refs to go by, it drops no object.
            let empty = self.mirror.dir.join("empty.git");
            self.mirror.git().env("GIT_DIR", &empty).run(&["init", "--quiet", "--bare", "--template="]).await?;
            if let Err(error) = there().await?.env("GIT_DIR", &empty).run(&["repack", "-qdn", "--geometric=2"]).await {
                tracing::warn!("cannot repack {}: {error:#}", objects.display());
            }
        }
        Ok(())
    }

    /// Makes the mirror's index that of `commit`, and notes which files still match it.
    async fn reset_index(&self, commit: Option<&Id>) -> Result<()> {
        self.git().await?.run(&["read-tree", "--reset", "-i", commit.unwrap_or(&Id::empty_tree()).as_str()]).await?;
        self.git().await?.run(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await.map(drop)
    }

    /// The files of `commit` that have been changed or deleted, each with whether it is deleted.
    pub async fn changed_since(&self, commit: Option<&Id>) -> Result<Vec<(PathBuf, bool)>> {
        self.reset_index(commit).await?;
        // `git status` and `git add` would run git inside each submodule, on that one's config.
        let changes = self.git().await?.run(&["diff-files", "-z", "--name-status", "--ignore-submodules=all"]).await?;
        let fields: Vec<_> = fields(&changes).collect();
        Ok(fields.as_chunks().0.iter().map(|[status, path]| (path.into(), *status == "D")).collect())
    }

    /// Evie's state and secrets, where somebody keeps them in this folder. They are relative to it.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let viewer = &self.mirror.viewer;
        let private = viewer.config.private_paths().into_iter().filter(|path| !viewer.config.scripts.contains(path));
        private.filter_map(|path| Some(safe_fs::real_path(&path).ok()?.strip_prefix(&self.root).ok()?.into())).collect()
    }

    /// Moves the branch to `commit`, whose files are in place already.
    pub async fn advance(&self, head: &mut Head, commit: &Id) -> Result<()> {
        self.export(&[commit], head.commit.as_slice()).await?;
        self.reset_index(Some(commit)).await?;
        let (dot_git, index, old, new) =
            (self.dot_git.clone(), self.mirror.dir.join("index"), head.clone(), commit.clone());
        let write = move || {
            ensure!(dot_git.head()?.as_ref() == Some(&old), "somebody else used git there at the same time");
            // In this order, a kill in between is mended by the next commit.
            dot_git.write("index", fs::read(index)?)?;
            dot_git.write(&format!("refs/heads/{}", old.branch), format!("{new}\n"))
        };
        blocking::run(write).await??;
        head.commit = Some(commit.clone());
        // The mirror's own `git gc` then keeps it, also while it cannot be pushed.
        self.mirror.git().run(&["update-ref", "refs/heads/latest", commit.as_str()]).await.map(drop)
    }

    pub fn is_notes(&self) -> bool {
        safe_fs::real_path(&self.mirror.viewer.notes_dir).is_ok_and(|notes| notes == self.root)
    }

    pub fn has_this_origin(&self) -> bool {
        self.settings.get("remote.origin.url") == Some(&self.mirror.remote.url)
    }

    /// Brings the folder's `origin/…` up to date, as `git fetch` would.
    pub async fn track(&self, head: &Head, branches: BTreeMap<String, Id>) -> Result<()> {
        let dot_git = self.dot_git.clone();
        let sort = move || {
            let refs = branches.into_iter().map(|(name, id)| (format!("refs/remotes/origin/{name}"), id));
            refs.partition::<Vec<_>, _>(|(name, id)| dot_git.reference(name).is_ok_and(|old| old.as_ref() == Some(id)))
        };
        let (same, moved) = blocking::run(sort).await?;
        if moved.is_empty() {
            return Ok(());
        }
        let known: Vec<_> = same.into_iter().map(|(_, id)| id).chain(head.commit.clone()).collect();
        self.export(&Vec::from_iter(moved.iter().map(|(_, id)| id)), &known).await?;
        let dot_git = self.dot_git.clone();
        let write = move || {
            for (name, id) in moved {
                // A branch that is gone may be in the way: `a` of `a/b`.
                if let Err(error) = dot_git.write(&name, format!("{id}\n")) {
                    tracing::warn!("{error:#}");
                }
            }
        };
        blocking::run(write).await
    }
}
