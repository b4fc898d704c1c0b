//! Which paths a confined program may read and write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const NIX_STORE: &str = "/nix/store";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    Outside,
    Readable,
    Writable,
    /// Secrets, and files that decide what Evie does. Not even an approval opens them.
    Private,
}

/// Real paths. Where several hold a file, the deepest decides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paths {
    roots: Vec<(PathBuf, Place)>,
}

impl Paths {
    pub fn new(roots: Vec<(PathBuf, Place)>) -> Self {
        Self { roots }
    }

    pub fn with_writable(mut self, real: PathBuf) -> Self {
        self.roots.push((real, Place::Writable));
        self
    }

    pub fn without_writing(mut self) -> Self {
        for (_, place) in self.roots.iter_mut().filter(|(_, place)| *place == Place::Writable) {
            *place = Place::Readable;
        }
        self
    }

    /// Landlock can only add rights. So each folder above `real` becomes read-only too, and its other entries writable.
    pub fn with_read_only(mut self, real: &Path) -> Self {
        let mut beside = Vec::new();
        for (root, place) in self.roots.iter_mut().filter(|(_, place)| *place == Place::Writable) {
            if real.starts_with(&root) || root.starts_with(real) {
                *place = Place::Readable;
                let above = real.ancestors().skip(1).take_while(|folder| folder.starts_with(&root));
                let entries = above.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
                beside.extend(
                    entries.map(|entry| entry.path()).filter(|path| !real.starts_with(path) && !path.is_symlink()),
                );
            }
        }
        self.roots.extend(beside.into_iter().map(|path| (path, Place::Writable)));
        self
    }

    /// It becomes readable even if it is private.
    pub fn with_readable(mut self, real: PathBuf) -> Self {
        self.roots.retain(|(root, place)| *root != real || *place != Place::Private);
        self.roots.push((real, Place::Readable));
        self
    }

    pub fn place(&self, real: &Path) -> Place {
        let holders = || self.roots.iter().filter(|(root, _)| real.starts_with(root));
        match holders().max_by_key(|(root, place)| (root.components().count(), *place)) {
            None => Place::Outside,
            // A readable folder inside a writable one is writable too, because Landlock can only add rights.
            Some((_, Place::Readable)) if self.shell_can_write(real) => Place::Writable,
            Some((_, place)) => *place,
        }
    }

    pub fn may_read(&self, real: &Path) -> bool {
        matches!(self.place(real), Place::Readable | Place::Writable)
    }

    /// Landlock cannot take a file out of a writable directory, so this may hold for a private one.
    pub fn shell_can_write(&self, real: &Path) -> bool {
        self.writable().any(|root| real.starts_with(root))
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.of_kind(Place::Writable)
    }

    /// Every root that may be read, without regard to the private paths inside it.
    pub fn readable_roots(&self) -> impl Iterator<Item = &Path> {
        self.of_kind(Place::Readable).chain(self.writable())
    }

    /// The readable roots. One that holds a private path is replaced by its other entries.
    pub fn readable(&self) -> Vec<PathBuf> {
        let mut pending: Vec<PathBuf> = self.of_kind(Place::Readable).map(Into::into).collect();
        let mut granted = Vec::new();
        while let Some(root) = pending.pop() {
            // Everybody can read the Nix store, so it holds no secrets.
            let holds_private =
                root != Path::new(NIX_STORE) && self.of_kind(Place::Private).any(|path| path.starts_with(&root));
            if !holds_private {
                granted.push(root);
            } else if self.place(&root) != Place::Private {
                let entries = root.read_dir().into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
            }
        }
        granted
    }

    fn of_kind(&self, kind: Place) -> impl Iterator<Item = &Path> {
        self.roots.iter().filter(move |(_, place)| *place == kind).map(|(root, _)| root.as_path())
    }
}
