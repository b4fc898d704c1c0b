//! `git_pull`, `git_push` and `pull_request`, for an agent that works in a clone.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::PUBLIC;
use crate::{
    engine::{
        config::{Config, agent::Agent},
        log::message::Message,
        people::viewer::Viewer,
        policy::{Asks, Effect},
        store::Db,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::repos::{
        clone::{Fetched, Outgoing},
        forge::http::Client,
        jobs::RepoJob,
        settings::{Repo, RepoSettings},
    },
    sys::{redact, text},
};

fn in_clone(agent: &Agent, description: &str) -> Option<String> {
    agent.repo.as_ref().map(|_| description.into())
}

fn own_repo(context: &ToolContext) -> Result<&Repo> {
    context
        .viewer
        .settings::<RepoSettings>()
        .repo(context.agent.repo.as_ref().context("This agent does not work in a repository.")?)
}

pub fn check_can_open_pull_requests(config: &Config, repo: &Repo) -> Result<()> {
    let has_token = Client::of(config, repo)?.forge.token.is_some();
    ensure!(has_token, "A pull request needs a token in the [[repo]] of {}. Tell the user.", repo.name);
    Ok(())
}

pub async fn fetch(context: &ToolContext, repo: &Repo) -> Result<Fetched> {
    context.stop.run_until_cancelled(Fetched::open(&context.notes, repo)).await.context("The turn was stopped.")?
}

async fn job(context: &ToolContext) -> Result<Option<RepoJob>> {
    let id = context.task.clone_id();
    context.store.run(move |db| id.map(|id| RepoJob::of(db, id)).transpose()).await
}

/// Neither the command nor a grant covers a push that has a key in it.
fn pushing(context: &ToolContext, outgoing: &Outgoing, command: &str) -> Intent {
    let asks = if outgoing.has_secret {
        Asks::Always(PUBLIC)
    } else if context.task.is_command(command) {
        Asks::NotAgain
    } else {
        Asks::UnlessGranted("A push cannot be undone.")
    };
    Intent::new(Effect::Publish(asks), &outgoing.branch)
}

async fn outgoing(context: &ToolContext) -> Result<Outgoing> {
    let job = job(context).await?;
    fetch(context, own_repo(context)?).await?.outgoing(&context.agent.workspace, job.as_ref()).await
}

#[derive(Deserialize, JsonSchema)]
pub struct GitPull {}

impl Tool for GitPull {
    const NAME: &str = "git_pull";
    const DESCRIPTION: &str = "Fetch origin, and merge it into the current branch unless that conflicts.";
    const RESULT: Trust = Trust::Own;

    fn description(_: &Viewer, agent: &Agent) -> Option<String> {
        in_clone(agent, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let name = &own_repo(context)?.name;
        Ok(Intent::new(Effect::Change(Asks::Never), name).saying(format!("pull from {name}")))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        Ok(fetch(context, own_repo(context)?).await?.pull(&context.agent.workspace).await?.into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct GitPush {
    #[serde(skip)]
    approved: OnceLock<Outgoing>,
}

impl Tool for GitPush {
    const NAME: &str = "git_push";
    const DESCRIPTION: &str = "Push the current branch's commits to origin. The user may be asked.";
    const RESULT: Trust = Trust::Own;

    fn description(_: &Viewer, agent: &Agent) -> Option<String> {
        in_clone(agent, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let name = &own_repo(context)?.name;
        ensure!(context.task.clone_id().is_none(), "A job pushes only with pull_request.");
        let found = outgoing(context).await?;
        let outgoing @ Outgoing { branch, base, summary, .. } = self.approved.get_or_init(|| found);
        let may_push_base = context.task.is_attended();
        ensure!(branch != base || may_push_base, "A job never pushes to {base}. Make a branch, and use pull_request.");
        let intent = pushing(context, outgoing, "push");
        Ok(intent.saying(format!("push {branch} to {name}")).showing(summary.clone()))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let outgoing = self.approved.get().context("Nothing was approved.")?;
        outgoing.push(&context.notes, own_repo(context)?, &context.agent.workspace).await?;
        Ok(format!("Pushed: origin/{} is at {:.7}.", outgoing.branch, outgoing.commit).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PullRequest {
    /// One line
    title: String,
    /// What changed and why, in Markdown
    #[serde(default)]
    body: String,
    #[serde(skip)]
    approved: OnceLock<Outgoing>,
}

impl Tool for PullRequest {
    const NAME: &str = "pull_request";
    const DESCRIPTION: &str =
        "Push the current branch, and open its pull request or update it. The user may be asked, and gets the link.";
    const RESULT: Trust = Trust::Own;

    fn description(_: &Viewer, agent: &Agent) -> Option<String> {
        in_clone(agent, Self::DESCRIPTION)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let repo = own_repo(context)?;
        check_can_open_pull_requests(&context.viewer.config, repo)?;
        let found = outgoing(context).await?;
        let outgoing @ Outgoing { branch, base, summary, is_ahead_of_base, .. } = self.approved.get_or_init(|| found);
        ensure!(branch != base, "This is the base branch. Run `git switch -c NAME`, and try again.");
        ensure!(is_ahead_of_base, "{base} has every commit of this branch. Commit your changes first.");
        if let Some(id) = context.task.clone_id() {
            context.store.run(move |db| RepoJob::change(db, id, |job| job.is_ready = true)).await?;
        }
        let intent = pushing(context, outgoing, "pr");
        let intent = intent.saying(format!("push {branch} to {}, with a pull request into {base}", repo.name));
        Ok(intent.showing(format!("{}\n\n{}\n\n{summary}", self.title, self.body).replace("\n\n\n\n", "\n\n")))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let (repo, outgoing) = (own_repo(context)?, self.approved.get().context("Nothing was approved.")?);
        let client = Client::of(&context.viewer.config, repo)?;
        // The server is asked, and not a record of Evie's, so that a lost answer leads to no second one.
        let open = client.pull_request_from(&outgoing.branch).await?;
        let earlier = job(context).await?.and_then(|job| job.pull_request);
        if let (None, Some(url)) = (&open, &earlier) {
            return Ok(format!("This job's pull request has been merged or closed already: {url}").into());
        }
        outgoing.push(&context.notes, repo, &context.agent.workspace).await?;
        let (title, body) = (text::one_line(&self.title, 250), redact::text(&self.body));
        let (verb, pull) = match open {
            Some(open) => ("Updated", client.update_pull_request(open.number, &title, &body).await?),
            None => ("Opened", client.open_pull_request(&outgoing.branch, &outgoing.base, &title, &body).await?),
        };
        let news = format!("{verb} pull request #{} in {}: {title}\n{}", pull.number, repo.name, pull.html_url);
        let (task, message) = (context.task.clone(), Message::plain(&news));
        let tell = move |db: &Db| {
            if let Some(id) = task.clone_id() {
                RepoJob::change(db, id, |job| job.pull_request = Some(pull.html_url.clone()))?;
            }
            if earlier.is_none() {
                db.send(&task.conversation, message.clone().with_trust(db.trust_of(&task)?))?;
            }
            Ok(())
        };
        context.store.run_retrying(tell).await?;
        Ok(format!("{news}\nThe user has the link.").into())
    }
}
