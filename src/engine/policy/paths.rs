//! Which paths an agent may read and write. The shell, the file tools and the daemon share this.

use std::path::{Path, PathBuf};

use crate::{
    engine::{
        config::{Config, agent::Agent},
        layout,
        people::viewer::Viewer,
    },
    sys::{
        safe_fs::{anchored_path, real_path},
        sandbox::{
            paths::{Paths, Place},
            probe::Support,
        },
    },
};

/// Programs and libraries, and the few files that they cannot work without. `/proc` is left out on
/// purpose, and so is the rest of `/etc`.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /dev/zero /dev/random /dev/urandom
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/zoneinfo /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/tls/certs /etc/pki/ca-trust /etc/crypto-policies
    /etc/gitconfig /etc/gitattributes /etc/os-release /etc/mime.types /etc/magic /etc/terminfo /etc/fonts
    /etc/debian_version /etc/lsb-release /etc/system-release /etc/redhat-release /etc/fedora-release /etc/arch-release
    /etc/locale.alias /etc/perl /proc/cpuinfo /proc/meminfo /proc/loadavg /proc/uptime /sys/devices/system/cpu";

/// Looks at the file system, so call it off the async threads.
pub fn of(viewer: &Viewer, agent: &Agent) -> Paths {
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
    Paths::new(roots)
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
    folders.extend(viewer.hooks().flat_map(|hooks| hooks.outside_folders(viewer, Some(agent))));
    folders.retain(|folder| folder.exists());
    folders
}

/// Which parts of the sandbox work here, on the viewer's notes. It blocks.
pub fn probe_sandbox(viewer: &Viewer) -> Support {
    Support::probe(&viewer.notes_dir, &of(viewer, &viewer.default_agent))
}
