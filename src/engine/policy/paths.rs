//! Which paths an agent may read and write. The shell, the file tools and the daemon share this.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{engine::{config::{Config, agent::Agent}, layout, people::viewer::Viewer}, sys::safe_fs::{anchored_path, real_path}};

const NIX_STORE: &str = "/nix/store";

/// Programs and libraries, and the few files that they cannot work without. `/proc` is left out on
/// purpose, and so is the rest of `/etc`.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /dev/zero /dev/random /dev/urandom
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/zoneinfo /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/tls/certs /etc/pki/ca-trust /etc/crypto-policies
    /etc/gitconfig /etc/gitattributes /etc/os-release /etc/mime.types /etc/magic /etc/terminfo /etc/fonts
    /etc/debian_version /etc/lsb-release /etc/system-release /etc/redhat-release /etc/fedora-release /etc/arch-release
    /etc/locale.alias /etc/perl /proc/cpuinfo /proc/meminfo /proc/loadavg /proc/uptime /sys/devices/system/cpu";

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
    /// Looks at the file system, so call it off the async threads.
    pub fn of(viewer: &Viewer, agent: &Agent) -> Self {
        let anchored = |path: &Path| anchored_path(path, viewer.writable_paths()).ok();
        let system = SYSTEM.split_whitespace().map(PathBuf::from).chain(interpreter_settings());
        let skills = if viewer.is_member() { Vec::new() } else { skills(&viewer.config) };
        let readable =
            system.chain(skills).chain(skills_and_uploads(viewer, agent)).chain(agent.sandbox.read.iter().cloned());
        // They are outside a member's paths anyway, unless they lie in a system folder.
        let owners = viewer.membership.iter().flat_map(|_| viewer.owners().writable_paths().cloned());
        let owners = owners.filter(|path| agent.writable_paths().all(|own| own != path));
        let private =
            viewer.config.private_paths().into_iter().chain(owners).chain(["/proc", "/dev", "/sys"].map(PathBuf::from));
        let mut roots: Vec<_> = readable.filter_map(|path| Some((anchored(&path)?, Place::Readable))).collect();
        roots.extend(agent.writable_paths().filter_map(|path| Some((anchored(path)?, Place::Writable))));
        roots.extend(private.filter_map(|path| Some((real_path(&path).ok()?, Place::Private))));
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

/// Debian keeps parts of Python and Java in `/etc`, under names with a version.
fn interpreter_settings() -> impl Iterator<Item = PathBuf> {
    let entries = Path::new("/etc").read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| ["python", "java-"].iter().any(|name| entry.file_name().to_string_lossy().starts_with(name)))
        .map(|entry| entry.path())
}

fn skills(config: &Config) -> Vec<PathBuf> {
    let pi = config.state_dir.join(layout::PI);
    let mut dirs =
        vec![pi.join("skills"), pi.join("npm"), pi.join("git"), config.state_dir.join(layout::SHIPPED_SKILLS)];
    dirs.extend(std::env::home_dir().map(|home| home.join(".agents/skills")));
    // A skill is often a link to a checkout.
    let linked = pi.join("skills").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    dirs.extend(linked.filter(|path| path.is_symlink()));
    dirs
}

/// The skills of the config file and those that were added, and the folders that features open to this agent. The
/// owner's agents do not get a member's.
pub fn skills_and_uploads(viewer: &Viewer, agent: &Agent) -> Vec<PathBuf> {
    let additions = viewer.skills.iter().map(|skill| skill.addition.as_ref());
    let own = additions.filter(|addition| addition.is_some_and(|it| it.member.is_some()) == viewer.is_member());
    let mut folders = Vec::from_iter(own.map(|it| viewer.config.files_of(it.map(|it| it.id)).join(layout::SKILLS)));
    folders.dedup();
    folders.extend(viewer.config.features.hooks().flat_map(|hooks| hooks.outside_folders(viewer, Some(agent))));
    folders.retain(|folder| folder.exists());
    folders
}
