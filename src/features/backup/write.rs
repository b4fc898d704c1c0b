//! Writes a backup. It needs no daemon, and does not disturb one.
//!
//! The database is copied before the rest of the state. All that it refers to is only ever added to, so what is
//! copied after it holds everything that it needs.

use std::{
    collections::BTreeSet,
    fmt,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{
    ABOUT, About, BESIDE, CONFIG, CONFIG_FILE, ELSEWHERE, END, ENVIRONMENT, NOTES, SET_ASIDE, STAGING,
    archive::{Amount, Archive},
    name_starts, variables,
};
use crate::{
    engine::{
        config::{Config, env::read_text, file::Folders},
        files::presence,
        layout,
        store::{Store, file},
    },
    sys::{clock::Clock, disk, safe_fs::real_path, text},
};

/// What a backup holds, and what it does not.
#[derive(Default)]
pub struct Contents {
    held: Vec<String>,
    left_out: Vec<String>,
    /// Files that should be in it, and that Evie may not read.
    pub unreadable: Vec<PathBuf>,
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unreadable = self.unreadable.iter().map(|path| format!("{}, which Evie may not read", path.display()));
        let left_out = Vec::from_iter(self.left_out.iter().cloned().chain(unreadable));
        write!(f, "It holds:\n  {}", self.held.join("\n  "))?;
        if left_out.is_empty() { Ok(()) } else { write!(f, "\nIt does not hold:\n  {}", left_out.join("\n  ")) }
    }
}

impl Contents {
    fn add(&mut self, what: &str, Amount { files, bytes }: Amount) {
        self.held.push(format!("{what}: {}, {:.1} MB", text::count(files, "file"), bytes as f64 / 1e6));
    }
}

pub fn is_backup(file: &Path) -> bool {
    let first = |file| Some(tar::Archive::new(file).entries().ok()?.next()?.ok()?.path().ok()?.into_owned());
    let first = File::open(file).ok().and_then(first);
    first.is_some_and(|first| first == Path::new(layout::DATABASE) || first == beside(ABOUT))
}

fn beside(name: &str) -> PathBuf {
    Path::new(BESIDE).join(name)
}

pub fn write(config: &Config, with_notes: bool, out: impl Write) -> Result<Contents> {
    let (notes, state, members) =
        (real_path(&config.owner.notes_dir)?, real_path(&config.state_dir)?, real_path(&config.members_dir)?);
    ensure!(state.join(layout::DATABASE).try_exists()?, "there is no state in {} yet", state.display());
    // A backup that is worth nothing must not replace a good one.
    file::check(&state.join(layout::DATABASE))?;
    if with_notes {
        presence::check_workspace(&Store::inspect(&state)?, &config.owner.default_agent)
            .context("no backup was made; you can make one without the notes")?;
    }
    let named = NamedFiles::of(config)?;
    let about = About {
        version: env!("CARGO_PKG_VERSION").into(),
        made: Clock::system().now(),
        folders: Folders {
            notes: config.owner.notes_dir.clone(),
            state: config.state_dir.clone(),
            members: config.members_dir.clone(),
        },
        has_notes: with_notes,
        elsewhere: named.elsewhere.iter().cloned().collect(),
    };
    let (mut archive, mut contents) = (Archive::new(out), Contents::default());
    archive.skipped = vec![notes.clone(), state.clone(), members.clone()];
    archive.add_text(&beside(ABOUT), &serde_json::to_string_pretty(&about)?)?;
    add_config(&mut archive, config, &named, &mut contents)?;
    contents.add(
        "the state, with reminders, conversations, settings, accounts and Undo",
        add_state(&mut archive, config, &state)?,
    );

    let mut amount = Amount::default();
    archive.add(&members, layout::MEMBERS.as_ref(), &mut amount)?;
    contents.add("members' notes", amount);
    if with_notes {
        let mut amount = Amount::default();
        archive.add(&notes, &beside(NOTES), &mut amount)?;
        contents.add("your notes", amount);
    } else {
        contents.left_out.push(format!("your notes, {}", notes.display()));
    }
    let is_held =
        |dir: &Path| real_path(dir).is_ok_and(|real| [&notes, &state].iter().any(|held| real.starts_with(held)));
    for agent in config.owner.all_agents().filter(|agent| !is_held(&agent.workspace)) {
        contents.left_out.push(format!("the folder of the agent {}, {}", agent.name, agent.workspace.display()));
    }
    let leads_out =
        |link: &&PathBuf| link.canonicalize().is_ok_and(|real| !is_held(&real) && !real.starts_with(&members));
    for link in
        archive.links.iter().filter(|link| link.starts_with(&notes) || link.starts_with(&members)).filter(leads_out)
    {
        contents.left_out.push(format!("what the link {} leads to", link.display()));
    }
    contents.unreadable = std::mem::take(&mut archive.unreadable);
    archive.add_text(&beside(END), &format!("{contents}\n"))?;
    archive.finish().map(|()| contents)
}

/// The scripts and keys that the config names, unless they are in the folder `scripts`.
struct NamedFiles {
    config_dir: PathBuf,
    /// Relative to the config's folder.
    nearby: BTreeSet<PathBuf>,
    elsewhere: BTreeSet<PathBuf>,
}

impl NamedFiles {
    fn of(config: &Config) -> Result<Self> {
        let config_dir = config.file.parent().context("the config has no folder")?.to_owned();
        let mut named = Self { config_dir, nearby: BTreeSet::new(), elsewhere: BTreeSet::new() };
        let scripts = real_path(&named.config_dir.join("scripts"))?;
        let token = config.telegram.as_ref().and_then(|telegram| telegram.token_file.clone());
        let certificates =
            config.env.filled("SSL_CERT_FILE").map(PathBuf::from).filter(|it| it.starts_with(&named.config_dir));
        for file in config.scripts.iter().chain(&config.key_files).chain(&token).chain(&certificates) {
            let real = real_path(file)?;
            let is_plain =
                |inside: &&Path| inside.components().all(|part| matches!(part, std::path::Component::Normal(_)));
            match file.strip_prefix(&named.config_dir).ok().filter(is_plain) {
                _ if real.starts_with(&scripts) || !real.is_file() => false,
                Some(inside) => named.nearby.insert(inside.into()),
                None => named.elsewhere.insert(real),
            };
        }
        Ok(named)
    }
}

fn add_config(
    archive: &mut Archive<impl Write>,
    config: &Config,
    named: &NamedFiles,
    contents: &mut Contents,
) -> Result<()> {
    let (folder, text) = (beside(CONFIG), read_text(&config.file)?);
    archive.add_text(&folder.join(CONFIG_FILE), &text)?;
    contents.held.push(format!("the config, {}", config.file.display()));
    let dotenv = named.config_dir.join(".env");
    if dotenv.exists() {
        archive.add_text(&folder.join(".env"), &read_text(&dotenv)?)?;
        contents.held.push(dotenv.display().to_string());
    }
    let variables = variables::from_the_environment(config, &text);
    if !variables.is_empty() {
        let lines = String::from_iter(variables.iter().map(|(name, value)| variables::line(name, value)));
        archive.add_text(&beside(ENVIRONMENT), &lines)?;
        let names = Vec::from_iter(variables.into_iter().map(|(name, _)| name));
        contents.held.push(format!("for .env, the variables {}", names.join(", ")));
    }
    let mut amount = Amount::default();
    for inside in named.nearby.iter().map(PathBuf::as_path).chain([Path::new("scripts")]) {
        archive.add(&real_path(&named.config_dir.join(inside))?, &folder.join(inside), &mut amount)?;
    }
    for real in &named.elsewhere {
        archive.add(real, &beside(ELSEWHERE).join(real.strip_prefix("/")?), &mut amount)?;
    }
    contents.add("scripts, and keys that the config names", amount);
    Ok(())
}

fn add_state(archive: &mut Archive<impl Write>, config: &Config, state: &Path) -> Result<Amount> {
    let mut amount = Amount::default();
    // On a full disk it must still be possible to make a backup.
    let has_room = disk::has_room(state, state.join(layout::DATABASE).metadata()?.len());
    let cache = state.join(layout::CACHE);
    let database = NamedTempFile::with_prefix_in(
        "tmp-backup-",
        if has_room && cache.is_dir() { cache } else { std::env::temp_dir() },
    )?;
    Store::inspect(state)?.copy_to(database.path())?;
    archive.add(database.path(), layout::DATABASE.as_ref(), &mut amount)?;
    drop(database);
    let mut passing = vec![layout::CACHE, layout::HOMES, layout::LOCK, layout::NIGHTLY, layout::MEMBERS, BESIDE];
    passing.extend(config.features.caches());
    for entry in state.read_dir()? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let is_passing = passing.iter().any(|passing| name == *passing)
            || [layout::DATABASE, SET_ASIDE, STAGING].iter().any(|start| name_starts(&path, start));
        if !is_passing && !archive.skipped.contains(&path) {
            archive.add(&path, name.as_ref(), &mut amount)?;
        }
    }
    Ok(amount)
}
