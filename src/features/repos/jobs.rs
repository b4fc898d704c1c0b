//! What is kept of a repository job: its folder, its branch and its pull request.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        config::Config,
        files::handle::Notes,
        ids::TurnId,
        layout,
        policy::home,
        store::{Db, facts::Fact},
    },
    sys::{random, timing::Time},
};

/// How long a job that did not end in a pull request can be taken up again.
pub const KEPT_DAYS: u32 = 7;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The only one that it can push to.
    pub branch: String,
    /// It has come as far as asking to push.
    pub is_ready: bool,
    pub pull_request: Option<String>,
}

impl Job {
    /// The first call chooses the branch.
    pub fn of(db: &Db, id: TurnId) -> Result<Self> {
        if let Some(job) = db.fact(Fact::Job(id))? {
            return Ok(job);
        }
        let job = Self { branch: format!("evie/{id}-{}", random::hex(3)?), is_ready: false, pull_request: None };
        db.set_fact(Fact::Job(id), &job).map(|()| job)
    }

    pub fn change(db: &Db, id: TurnId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut job = Self::of(db, id)?;
        change(&mut job);
        db.set_fact(Fact::Job(id), &job)
    }
}

pub fn folder(config: &Config, id: TurnId) -> PathBuf {
    config.state_dir.join(layout::JOBS).join(id.to_string())
}

impl Notes<'_> {
    /// Removes the folders of jobs that have their pull request, or are too old to go on.
    pub fn prune_jobs(&self) -> Result<()> {
        for entry in self.viewer.config.state_dir.join(layout::JOBS).read_dir().into_iter().flatten().flatten() {
            let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(TurnId) else { continue };
            let changed = Time::from(entry.metadata()?.modified()?);
            let is_over = |db: &Db| {
                for turn in db.open_turns()? {
                    if db.task(turn.id)?.is_some_and(|task| task.repo_job() == Some(id)) {
                        return Ok(false);
                    }
                }
                let is_done =
                    db.turn(id)?.is_some_and(|turn| turn.error.is_none()) && Job::of(db, id)?.pull_request.is_some();
                let is_over = is_done || changed + Duration::from_hours(24) * KEPT_DAYS < db.settled;
                if is_over { db.forget(Fact::Job(id)).map(|()| true) } else { Ok(false) }
            };
            if self.store.run_blocking(is_over)? {
                home::remove(&entry.path());
            }
        }
        Ok(())
    }
}
