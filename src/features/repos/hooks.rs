//! Gives an agent its clone and its skills, and sees a job through.

use anyhow::Result;
use async_trait::async_trait;

use super::{
    clone,
    jobs::{self, RepoJob},
    settings::RepoSettings,
};
use crate::engine::{
    backend::skills::ShippedSkill,
    config::agent::Agent,
    files::handle::{Notes, NotesHandle},
    hooks::{Hooks, Shortfall},
    people::viewer::Viewer,
    queue::task::Task,
    store::Db,
    tools::offer::Toolset,
    turn::context::TurnContext,
};

pub struct ReposHooks;

#[async_trait]
impl Hooks for ReposHooks {
    async fn before_start(&self, context: &TurnContext, notes: &NotesHandle) -> Result<()> {
        let Some(name) = &context.agent.repo else { return Ok(()) };
        if context.toolset == Toolset::Empty {
            return Ok(());
        }
        let id = context.clone_id;
        let job = notes.store().run(move |db| id.map(|id| RepoJob::of(db, id)).transpose()).await?;
        let repo = context.viewer.settings::<RepoSettings>().repo(name)?;
        clone::clone_once(notes, repo, &context.agent.workspace, job.as_ref()).await
    }

    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        (!viewer.settings::<RepoSettings>().repos.is_empty()).then_some("git tools (push, PRs, issues)")
    }

    fn skills(&self, _: &Viewer, agent: &Agent) -> &'static [ShippedSkill] {
        if agent.repo.is_some() { SKILLS } else { &[] }
    }

    fn about_missing_skill(&self, name: &str) -> Option<String> {
        SKILLS.iter().any(|skill| skill.name == name).then(|| {
            format!(
                "/{name} is for a chat whose agent works in a [[repo]]; /agent picks one. For the notes, use /sync."
            )
        })
    }

    fn instead_of_git(&self, _: &Viewer, agent: &Agent) -> Option<&'static str> {
        agent.repo.is_some().then_some("the shell cannot reach the remote. Use git_pull, git_push or pull_request.")
    }

    fn judge_job(&self, db: &Db, task: &Task, is_silent: bool) -> Result<Option<Shortfall>> {
        jobs::judge(db, task, is_silent)
    }

    fn prune(&self, notes: Notes) -> Result<()> {
        jobs::prune_jobs(notes)
    }
}

const SKILLS: &[ShippedSkill] = &[
    ShippedSkill { name: "commit", text: include_str!("skills/commit.md") },
    ShippedSkill { name: "push", text: include_str!("skills/push.md") },
    ShippedSkill { name: "pull", text: include_str!("skills/pull.md") },
    ShippedSkill { name: "pr", text: include_str!("skills/pr.md") },
    ShippedSkill { name: "job", text: include_str!("skills/job.md") },
    ShippedSkill { name: "triage", text: include_str!("skills/triage.md") },
];
