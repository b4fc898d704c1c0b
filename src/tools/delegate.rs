//! `delegate`: a task for another agent, through the same queue, whose answer is the tool's result.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{Toolbox, argument};
use crate::{
    store::Ending,
    task::{Caller, NewTask, Options, Origin, State},
};

const MAX_DEPTH: usize = 3;

impl Toolbox {
    pub(super) async fn delegate(&mut self, input: &Value) -> Result<String> {
        let name = argument(input, "agent")?;
        let prompt = argument(input, "task")?;
        let known = &self.agent.delegates;
        ensure!(known.iter().any(|known| known == name), "You can only delegate to: {}.", known.join(", "));
        let mut agents = self.task.options.caller.as_ref().map(|caller| caller.agents.clone()).unwrap_or_default();
        agents.push(self.agent.name.clone());
        ensure!(agents.len() <= MAX_DEPTH, "Delegation is at most {MAX_DEPTH} deep. Do this yourself.");
        let terms = self.authorise_lookup("delegate", &format!("{name}: {prompt}")).await?;

        let own = &self.task.options;
        let options = Options {
            fresh: true,
            agent: Some(name.into()),
            caller: Some(Caller { root: self.task.root(), agents, attended: self.task.is_attended() }),
            outside: terms.marked || own.outside,
            untrusted: own.untrusted,
            network: own.network,
            may_schedule: own.may_schedule,
            hops: own.hops,
            ..Options::default()
        };
        let conversation = self.task.conversation.clone();
        let new =
            NewTask { conversation, origin: Origin::Delegate, source: name.into(), prompt: prompt.into(), options };
        let store = self.app.store.clone();
        let id = store.run(move |db| db.enqueue(&new)).await?;
        let done = match self.stop.run_until_cancelled(store.finished(id)).await {
            Some(done) => done?,
            None => {
                if self.app.turns.stop(|running| running == id).is_empty() {
                    store.run(move |db| db.end_task(id, &Ending::Stopped)).await?;
                }
                // Its last changes belong on this turn's receipt. Only a shutdown leaves it unfinished.
                self.app.closing.run_until_cancelled(store.finished(id)).await;
                bail!("The turn was stopped.");
            }
        };
        if done.options.outside {
            self.mark().await?;
        }
        ensure!(done.state == State::Done, "The agent {name} did not finish (task {id}).");
        Ok(done.result.unwrap_or_default())
    }
}
