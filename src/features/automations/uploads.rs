//! Files that come with events. An event names its file in `payload.path`.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::settings::Automations;
use crate::{
    engine::{config::agent::Agent, log::message::Attachment, people::viewer::Viewer, policy::paths},
    features::notes,
    sys::{blocking, disk, media::image_type, portable, random, safe_fs, text},
};

/// Among the files of a set-up, or of the config file.
pub const FOLDER: &str = "uploads";

const PICTURE_ENDINGS: [&str; 5] = ["jpg", "jpeg", "png", "gif", "webp"];
/// Telegram's limit.
const MAX_SENT_BYTES: u64 = 50_000_000;

/// A hidden file in `dir`, which becomes an upload once it is whole.
pub fn begin(dir: &Path) -> Result<NamedTempFile> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let name = safe_fs::temporary_name()?;
    let made = tempfile::Builder::new().prefix(&name).rand_bytes(0).make_in(dir, |path| File::create_new(path));
    made.with_context(|| format!("cannot write in {}", dir.display()))
}

/// Removes the uploads that a kill has cut off. Their senders were never told that they had arrived.
pub fn remove_cut_off(dir: &Path) {
    let Ok(dir) = safe_fs::real_path(dir) else { return };
    safe_fs::leftovers_beside(&dir.join("upload")).for_each(|upload| _ = safe_fs::remove_file(&upload));
}

/// Gives the file a harmless name that is not taken, and returns the payload of its event. It replaces nothing.
pub fn finish(mut file: NamedTempFile, wanted: &str, is_reserved: impl Fn(&Path) -> bool) -> Result<Value> {
    file.as_file().sync_all()?;
    let size = file.as_file().metadata()?.len();
    let wanted = portable::name(&text::file_name(wanted));
    let (stem, ending) =
        wanted.rsplit_once('.').map_or((&*wanted, String::new()), |(stem, it)| (stem, format!(".{it}")));
    // Many cameras give every picture the same name, so counting up would take ever longer.
    for stem in [stem.into(), format!("{stem}-{}", random::hex(6)?)] {
        let name = format!("{stem}{ending}");
        let path = file.path().with_file_name(&name);
        if is_reserved(&path) {
            continue;
        }
        match file.persist_noclobber(&path) {
            Ok(_) => return Ok(json!({ "path": path.to_string_lossy(), "name": name, "stem": stem, "size": size })),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => file = taken.file,
            Err(failed) => bail!(failed.error),
        }
    }
    bail!("the name {wanted} is taken")
}

/// The payload for `bytes`, if they are a picture and can be kept in `dir`.
pub async fn keep_picture(dir: PathBuf, bytes: &[u8]) -> Option<Value> {
    let name = image_type(bytes)?.replace("image/", "picture.");
    let bytes = bytes.to_vec();
    let keep = move || {
        let mut file = begin(&dir)?;
        ensure!(disk::has_room(&dir, bytes.len() as u64), "the disk is full");
        file.write_all(&bytes)?;
        finish(file, &name, |_| false)
    };
    let kept = blocking::run(keep).await.ok()?;
    kept.inspect_err(|error| tracing::warn!("an event's picture is not kept: {error:#}")).ok()
}

/// Judged by its name alone. Whoever opens it checks that the agent may read it, since anybody can write a payload.
pub fn picture_of(payload: &Value) -> Option<PathBuf> {
    let path = Path::new(payload["path"].as_str()?);
    let is_picture = PICTURE_ENDINGS.contains(&path.extension()?.to_str()?.to_lowercase().as_str());
    (is_picture && path.is_absolute() && payload["event"] != "removed").then(|| path.into())
}

/// A copy of the event's picture, for a message. It blocks.
pub fn attachment(viewer: &Viewer, payload: &Value) -> Result<Attachment> {
    let real = safe_fs::real_path(&picture_of(payload).context("the event has no picture")?)?;
    let is_readable = paths::of(viewer, &viewer.default_agent).may_read(&real);
    ensure!(is_readable, "the picture is outside the notes; add its folder to sandbox.read");
    let file = safe_fs::open(&real, OFlags::RDONLY).context("the picture cannot be read")?;
    let bytes = file.metadata()?.len();
    ensure!((1..=MAX_SENT_BYTES).contains(&bytes), "the picture is empty, or over 50 MB");
    let name = text::file_name(&real.file_name().unwrap_or_default().to_string_lossy());
    Ok(Attachment { name, copy: notes::keep_copy(file, bytes, &viewer.config.state_dir)? })
}

/// The folders with the viewer's uploads. With an `agent`, only those that it may read: the owner's agents do not get a
/// member's, and uploads are only for the agents that their events can reach.
pub fn folders(viewer: &Viewer, agent: Option<&Agent>) -> Vec<PathBuf> {
    let Automations { routes, setups, .. } = viewer.settings();
    let gets_those_of_file = |agent: &Agent| {
        let is_on_route = routes.iter().any(|route| route.overrides.agent.as_ref() == Some(&agent.name));
        !viewer.is_member() && (agent.workspace == viewer.notes_dir || is_on_route)
    };
    let mut owners = Vec::new();
    for setup in setups.iter().map(|setup| &setup.stored) {
        if agent.is_none_or(|agent| setup.member.is_some() == viewer.is_member() && setup.agent == agent.root_name()) {
            owners.push(Some(setup.id));
        }
    }
    if agent.is_none_or(gets_those_of_file) {
        owners.push(None);
    }
    owners.into_iter().map(|id| viewer.config.files_of(id).join(FOLDER)).collect()
}
