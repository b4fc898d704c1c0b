//! What is kept of a repository job: its folder, its branch and its pull request.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        failure::Advice,
        files::handle::Notes,
        hooks::Shortfall,
        ids::TurnId,
        layout,
        policy::home,
        queue::task::Task,
        store::{Db, facts::Fact},
    },
    sys::{random, timing::Time},
};

/// How long a job that did not end in a pull request can be taken up again.
pub const KEPT_DAYS: u32 = 7;

#[derive(Clone, Serialize, Deserialize)]
pub struct RepoJob {
    /// The only one that it can push to.
    pub branch: String,
    /// It has come as far as asking to push.
    pub is_ready: bool,
    pub pull_request: Option<String>,
}

impl RepoJob {
    /// The first call chooses the branch.
    pub fn of(db: &Db, id: TurnId) -> Result<Self> {
        if let Some(job) = db.fact(&job_fact(id))? {
            return Ok(job);
        }
        let job = Self { branch: format!("evie/{id}-{}", random::hex(3)?), is_ready: false, pull_request: None };
        db.set_fact(&job_fact(id), &job).map(|()| job)
    }

    pub fn change(db: &Db, id: TurnId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut job = Self::of(db, id)?;
        change(&mut job);
        db.set_fact(&job_fact(id), &job)
    }
}

/// Removes the folders of jobs that have their pull request, or are too old to go on.
pub fn prune_jobs(notes: Notes) -> Result<()> {
    for entry in notes.viewer.config.state_dir.join(layout::JOBS).read_dir().into_iter().flatten().flatten() {
        let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(TurnId) else { continue };
        let changed = Time::from(entry.metadata()?.modified()?);
        let is_over = |db: &Db| {
            for turn in db.open_turns()? {
                if db.task(turn.id)?.is_some_and(|task| task.clone_id() == Some(id)) {
                    return Ok(false);
                }
            }
            let is_done =
                db.turn(id)?.is_some_and(|turn| turn.error.is_none()) && RepoJob::of(db, id)?.pull_request.is_some();
            let is_over = is_done || changed + Duration::from_hours(24) * KEPT_DAYS < db.settled;
            if is_over { db.forget(&job_fact(id)).map(|()| true) } else { Ok(false) }
        };
        if notes.store.run_blocking(is_over)? {
            home::remove(&entry.path());
        }
    }
    Ok(())
}

/// A job's branch and pull request.
fn job_fact(id: TurnId) -> Fact<RepoJob> {
    Fact::new(format!("job/{id}"))
}

/// The job that this message has started in that repository.
pub fn started_by(db: &Db, message: TurnId, repo: &str) -> Result<Option<TurnId>> {
    let sql = "SELECT id FROM tasks WHERE id > ?1 AND details ->> '$.job.asked_in' = ?1 AND source = ?2 LIMIT 1";
    Ok(db.column(sql, params![message, repo])?.pop())
}

/// What the model says of a pull request is not taken on trust.
pub fn judge(db: &Db, task: &Task, is_silent: bool) -> Result<Option<Shortfall>> {
    let Some(id) = task.clone_id() else { return Ok(None) };
    let job = RepoJob::of(db, id)?;
    if job.pull_request.is_some() {
        return Ok(None);
    }
    if job.is_ready {
        return Ok(Some(Shortfall::Failure(Advice(format!(
            "It opened no pull request: the push was not approved, or did not work. Its work is kept for {KEPT_DAYS} \
             days, and Retry goes on with it."
        )))));
    }
    Ok((!is_silent).then(|| Shortfall::Notice("The job opened no pull request.".into())))
}
