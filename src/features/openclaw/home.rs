//! Finds things in OpenClaw's folder, and only ever reads there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    engine::config::env::read_text,
    sys::{hash::sha256, safe_fs, text},
};

pub const MAX_FILE_BYTES: u64 = 10_000_000;
const CONFIG: &str = "openclaw.json";
/// Since 2026.6. Before, the jobs were in `JOBS_FILE`.
const DATABASE: &str = "state/openclaw.sqlite";
const JOBS_FILE: &str = "cron/jobs.json";
/// The SHA-256 of the files with which 2026.5 starts a workspace. Later releases keep theirs in the database.
const TEMPLATES: [&str; 6] = [
    "472b409c47f0a1ef1fdd9f26682de9fc0eec9903d5f8f1cb7f2d43870799386f",
    "5a840ad5adc7bb6140b955bfb7a9fa2f47365e1cb7087ac9197831fbfef79888",
    "d93cd095ac3b8d8135110230bc6f09738fb8029ca6f270001a928a1c1614bffb",
    "daab0d62045d0a00ea0f968f4463ea09fd06c71f59066f686b0e9b361f929b43",
    "15cdfe57fcfa6d83888e215176f40b415ff2b9a51afe96b4d4134f2f5a8cfe68",
    "e418ca9a680553b3ad8f54aecb0d403330810bb77826ab5251cc1dc13368fe16",
];

pub struct Home {
    pub dir: PathBuf,
    pub config: Value,
    /// The id of the agent that is brought over.
    pub agent: String,
    pub other_agents: Vec<String>,
    pub workspace: PathBuf,
    /// A copy: even reading a database can write to the files beside it.
    database: Option<(Connection, TempDir)>,
}

pub fn read_json5(file: &Path) -> Result<Value> {
    let text = read_text(file).with_context(|| file.display().to_string())?;
    // The parser's own error could quote a secret.
    json5::from_str(&text)
        .ok()
        .with_context(|| format!("{} is not valid JSON5; `openclaw doctor` finds the place", file.display()))
}

fn copy_of_database(file: &Path) -> Result<(Connection, TempDir)> {
    let dir = TempDir::new()?;
    let copy = dir.path().join("copy.sqlite");
    for ending in ["sqlite", "sqlite-wal"].into_iter().filter(|ending| file.with_extension(ending).exists()) {
        std::io::copy(
            &mut fs::File::open(file.with_extension(ending))?,
            &mut fs::File::create(copy.with_extension(ending))?,
        )?;
    }
    Ok((Connection::open(copy)?, dir))
}

/// Each with its id. They are a table in later releases, and a list in earlier ones.
fn agents(config: &Value) -> Vec<(String, &Value)> {
    let named = config["agents"]["entries"].as_object().into_iter().flatten().map(|(id, agent)| (id.clone(), agent));
    let listed = config["agents"]["list"].as_array().into_iter().flatten();
    named.chain(listed.filter_map(|agent| Some((agent["id"].as_str()?.into(), agent)))).collect()
}

/// The folder may have been copied or mounted, so what the config names inside `.openclaw` is looked for inside `dir`.
fn locate(dir: &Path, named: &str) -> PathBuf {
    let inside = named.split_once("/.openclaw/").map(|(_, inside)| dir.join(inside)).filter(|path| path.exists());
    inside.unwrap_or_else(|| dir.join(&*shellexpand::tilde(named)))
}

impl Home {
    pub fn open(dir: &Path) -> Result<Self> {
        let has_config = dir.join(CONFIG).try_exists().with_context(|| format!("cannot read {}", dir.display()))?;
        ensure!(has_config, "{} has no {CONFIG}; name OpenClaw's folder, which is usually ~/.openclaw", dir.display());
        let config = read_json5(&dir.join(CONFIG))?;
        let all = agents(&config);
        let main = all
            .iter()
            .find(|(_, agent)| agent["default"] == true)
            .or(all.iter().find(|(id, _)| id == "main"))
            .or(all.first());
        let agent = main.map_or("main".into(), |(id, _)| id.clone());
        let named = main
            .and_then(|(_, agent)| agent["workspace"].as_str())
            .or(config["agents"]["defaults"]["workspace"].as_str());
        let workspace = locate(dir, named.unwrap_or("workspace"));
        ensure!(
            workspace.is_dir(),
            "OpenClaw's workspace, {}, is not there; in Docker, mount it at that path too",
            workspace.display()
        );
        let other_agents = all.into_iter().map(|(id, _)| id).filter(|id| *id != agent).collect();
        let file = dir.join(DATABASE);
        let database = file
            .exists()
            .then(|| copy_of_database(&file))
            .transpose()
            .with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self { dir: dir.into(), config, agent, other_agents, workspace, database })
    }

    /// Nothing, if this release has no such table.
    pub fn column(&self, table: &str, column: &str) -> Result<Vec<String>> {
        let Some((database, _)) = &self.database else { return Ok(Vec::new()) };
        let read = || {
            if !database.table_exists(None, table)? {
                return Ok(Vec::new());
            }
            let mut query =
                database.prepare(&format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL ORDER BY rowid"))?;
            query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()
        };
        read().with_context(|| format!("cannot read {table} in {DATABASE}; stop OpenClaw, and try again"))
    }

    pub fn jobs(&self) -> Result<Vec<Value>> {
        let stored = self.column("cron_jobs", "job_json")?;
        let file = self.dir.join(JOBS_FILE);
        if stored.is_empty() && file.exists() {
            return read_json5(&file)?["jobs"]
                .as_array()
                .cloned()
                .with_context(|| format!("{} has no list of jobs", file.display()));
        }
        Ok(stored.iter().map(|job| serde_json::from_str(job)).collect::<Result<_, _>>()?)
    }

    /// What the person has given a job to work through, as the heartbeat's checklist is in later releases.
    pub fn scratch_of(&self, job: &Value) -> Result<Option<String>> {
        let prefix = format!("{} ", job["id"].as_str().unwrap_or_default());
        let all = self.column("cron_job_scratch", "job_id || ' ' || content")?;
        Ok(all.iter().find_map(|row| row.strip_prefix(&prefix)).map(Into::into))
    }

    /// The text of a file at the top of the workspace, if it is there, and whether that is as OpenClaw made it.
    pub fn workspace_file(&self, name: &str) -> Result<Option<(String, bool)>> {
        let file = self.workspace.join(name);
        if !file.is_file() {
            return Ok(None);
        }
        let bytes = safe_fs::read(&file.canonicalize()?, MAX_FILE_BYTES)
            .with_context(|| format!("cannot read {}", file.display()))?;
        let text = text::decode_file(&bytes);
        let hash = sha256(text.as_bytes());
        let is_template = TEMPLATES.contains(&hash.as_str())
            || self.column("workspace_generated_bootstrap_hashes", "sha256")?.contains(&hash);
        Ok(Some((text, is_template)))
    }
}
