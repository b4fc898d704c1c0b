//! `delegate`: a task for another agent, through the same queue, whose answer is the tool's result.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    permit::Permit,
    tool::{Intent, Output, Tool, ToolContext},
};
use crate::{
    config::Config,
    domain::{
        ids::TurnId,
        setup::agent::Agent,
        task::{NewTask, Origin},
        trust::Trust,
        turn::State,
    },
    store::Ending,
};

const MAX_DEPTH: usize = 3;

#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    /// Its name
    agent: String,
    /// All that it needs to know
    task: String,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const DESCRIPTION: &str = "Hand a task to another agent and get its answer. The agents:";
    const RESULT: Trust = Trust::Own;

    fn description(config: &Config, agent: &Agent) -> Option<String> {
        let line = |name: &String| Some(format!("\n{name}: {}", config.agents.get(name)?.description));
        let lines: String = agent.delegates.iter().filter_map(line).collect();
        (!lines.is_empty()).then(|| format!("{}{lines}", Self::DESCRIPTION))
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let known = &context.agent.delegates;
        ensure!(known.contains(&self.agent), "You can only delegate to: {}.", known.join(", "));
        let depth = context.task.origin.callers().len();
        ensure!(depth < MAX_DEPTH, "Delegation is at most {MAX_DEPTH} deep. Do this yourself.");
        Ok(Intent::lookup(format!("{}: {}", self.agent, self.task)))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let ToolContext { store, task: caller, .. } = context;
        let mut callers = caller.origin.callers().to_vec();
        callers.push(context.agent.name.clone());
        let new = NewTask {
            conversation: caller.conversation.clone(),
            person: caller.person.clone(),
            origin: Origin::Delegate {
                agent: self.agent.clone(),
                root: caller.root(),
                callers,
                is_attended: caller.is_attended(),
                grants: caller.origin.job_rights(),
                hops: caller.origin.hops(),
            },
            prompt: self.task,
            trust: permit.trust,
            repeats: None,
        };
        let id = store.run(move |db| db.enqueue(&new)).await?;
        let Some(done) = context.stop.run_until_cancelled(store.finished(id)).await else {
            stop(context, id).await?;
            bail!("The turn was stopped.");
        };
        let done = done?;
        if done.state != State::Done {
            // What it has changed is on this turn's receipt all the same.
            context.lower_trust(done.trust).await?;
            bail!("The agent {} did not finish (task {id}).", self.agent);
        }
        Ok(Output { text: done.result.unwrap_or_default(), trust: done.trust })
    }
}

async fn stop(context: &ToolContext, id: TurnId) -> Result<()> {
    let was_running = !context.turns.stop(|running| running == id).is_empty();
    if !was_running {
        context.store.run(move |db| db.end_turn(id, &Ending::Stopped)).await?;
    }
    // Its last changes belong on this turn's receipt. Only a shutdown leaves it unfinished.
    context.closing.run_until_cancelled(context.store.finished(id)).await;
    Ok(())
}
