//! `start_job`.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{chosen, remote::check_can_open_pull_requests, with_repos};
use crate::{
    engine::{
        config::agent::Agent,
        people::viewer::Viewer,
        policy::{Asks, Effect},
        queue::task::{Job, NewTask, Origin, Overrides},
        store::Db,
        tools::{
            permit::Permit,
            question::Layout,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::repos::jobs,
};

#[derive(Deserialize, JsonSchema)]
pub struct StartJob {
    /// Its name
    repo: Option<String>,
    /// All that the job needs to know. It sees neither this chat nor the notes
    task: String,
}

impl Tool for StartJob {
    const NAME: &str = "start_job";
    const DESCRIPTION: &str = "Fix or change something in a git repository, in a background job that ends in a pull \
                               request (PR). The user gets the link later.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        with_repos(Self::DESCRIPTION, viewer, agent)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let repo = chosen(context, &self.repo)?;
        check_can_open_pull_requests(&context.viewer.config, repo)?;
        // A job has rights and grants of its own, which no other job and no delegate may borrow.
        ensure!(context.task.is_message(), "Only a person's message can start a job. In the config, repo = NAME does.");
        let asks = Asks::IfComposed(context.said().await?.provenance(&self.task));
        let intent = Intent::new(Effect::Later(asks), format!("{}: {}", repo.name, self.task));
        Ok(intent.laid_out(Layout::Text).saying(format!("start a job in {}", repo.name)))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let repo = chosen(context, &self.repo)?.name.clone();
        let task = &context.task;
        let asked_in = task.repeats.unwrap_or(task.id);
        let job = Job {
            kind: "job".into(),
            name: repo.clone(),
            cause: format!("job in {repo}"),
            asked_in: Some(asked_in),
            overrides: Overrides {
                agent: Some(repo.clone()),
                fresh_session: true,
                in_clone: true,
                ..Overrides::default()
            },
            ..Job::default()
        };
        let new = NewTask {
            conversation: task.conversation.clone(),
            person: task.person.clone(),
            origin: Origin::Job(Box::new(job)),
            prompt: self.task,
            trust: permit.trust,
            repeats: None,
            words: String::new(),
        };
        // After a restart the model may ask again, in other words.
        let start = move |db: &Db| match jobs::started_by(db, asked_in, &repo)? {
            Some(id) => {
                Ok(format!("This message has started job {id} in {repo} already. One more needs a new message."))
            }
            None => Ok(format!("Started job {} in {repo}. It reports to the user by itself.", db.enqueue(&new)?)),
        };
        Ok(context.store.run(start).await?.into())
    }
}
