//! `delegate` and `subagents`: tasks for another agent, or for copies of this one, through the same queue.

mod hooks;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::engine::{
    config::agent::Agent,
    feature::Feature,
    ids::TurnId,
    people::viewer::Viewer,
    policy::{Asks, Effect},
    queue::{
        Ending,
        task::{NewTask, Origin, Subagent},
        turn::State,
    },
    store::Db,
    tools::{
        permit::Permit,
        question::Layout,
        tool::{Intent, Output, Tool, ToolContext},
        tool_type::ToolType,
    },
    trust::Trust,
};

pub const FEATURE: Feature = Feature {
    tools: &[ToolType::of::<Delegate>(), ToolType::of::<Subagents>()],
    hooks: Some(&hooks::DelegationHooks),
    ..Feature::EMPTY
};

const MAX_DEPTH: usize = 3;
const MAX_SUBAGENTS: usize = 4;
/// From one message.
const MAX_IN_BACKGROUND: usize = 10;
const NO_SPAWNING: &str = "A sub-agent cannot hand work on. Do this yourself.";

#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    /// Its name
    agent: String,
    /// All that it needs to know
    task: String,
    /// Do not wait; its answer reaches the user later
    #[serde(default)]
    background: bool,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const DESCRIPTION: &str = "Hand a task to another agent and get its answer. The agents:";
    const RESULT: Trust = Trust::Own;
    const CAN_RUN_BESIDE: bool = false;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        let line = |name: &String| Some(format!("\n{name}: {}", viewer.agents.get(name)?.description));
        let lines: String = agent.delegates.iter().filter_map(line).collect();
        (!lines.is_empty()).then(|| format!("{}{lines}", Self::DESCRIPTION))
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let known = &context.agent.delegates;
        ensure!(known.contains(&self.agent), "You can only delegate to: {}.", known.join(", "));
        let depth = context.task.origin.callers().len();
        ensure!(depth < MAX_DEPTH, "Delegation is at most {MAX_DEPTH} deep. Do this yourself.");
        ensure!(!context.task.is_subagent(), NO_SPAWNING);
        let subject = format!("{}: {}", self.agent, self.task);
        if !self.background {
            return Ok(Intent::lookup(subject));
        }
        ensure!(
            context.task.is_message(),
            "Only a person's message can start work in the background. Wait for it instead."
        );
        // Like a schedule, it is a prompt that runs later and unwatched.
        let intent = Intent::new(Effect::Later(Asks::Never), subject).laid_out(Layout::Text);
        Ok(intent.saying(format!("have {} work in the background", self.agent)))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        if !self.background {
            let task = handed_on(context, &permit, &self.agent, self.task, None);
            return answer(context, context.store.run(move |db| db.enqueue(&task)).await?, &self.agent).await;
        }
        let (callers, asked_in) = (vec![context.agent.name.clone()], context.task.repeats.unwrap_or(context.task.id));
        let origin = Origin::Background { agent: self.agent.clone(), callers, asked_in };
        let task = NewTask { origin, ..handed_on(context, &permit, &self.agent, self.task, None) };
        let start = move |db: &Db| {
            // After a restart the model may ask again.
            let started = db.prompts_with_origin(&task.origin)?;
            if let Some((id, _)) = started.iter().find(|(_, prompt)| *prompt == task.prompt) {
                return Ok(*id);
            }
            ensure!(started.len() < MAX_IN_BACKGROUND, "One message can give an agent {MAX_IN_BACKGROUND} such tasks.");
            db.enqueue(&task)
        };
        Ok(format!("Started as task {}. It reports to the user by itself.", context.store.run(start).await?).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Subagents {
    /// Up to four. Each must hold all that is needed, since a copy has not seen this chat
    tasks: Vec<String>,
}

impl Tool for Subagents {
    const NAME: &str = "subagents";
    const DESCRIPTION: &str =
        "Run copies of yourself in parallel, one for each independent task, and get their answers.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;
    const CAN_RUN_BESIDE: bool = false;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        ensure!(!context.task.is_subagent(), NO_SPAWNING);
        ensure!(context.task.clone_id().is_none(), "A job in a repository has no sub-agents. Do this yourself.");
        let is_sound =
            (1..=MAX_SUBAGENTS).contains(&self.tasks.len()) && self.tasks.iter().all(|task| !task.trim().is_empty());
        ensure!(is_sound, "Give 1 to {MAX_SUBAGENTS} tasks, none of them empty.");
        Ok(Intent::lookup(self.tasks.join("\n")))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let copy = |(prompt, number)| {
            let copy = Subagent { number, of: context.task.origin.overrides() };
            handed_on(context, &permit, &context.agent.name, prompt, Some(copy))
        };
        let tasks: Vec<_> = self.tasks.into_iter().zip(1..).map(copy).collect();
        let ids =
            context.store.run(move |db| tasks.iter().map(|task| db.enqueue(task)).collect::<Result<Vec<_>>>()).await?;
        let answers = join_all(ids.into_iter().map(|id| answer(context, id, &context.agent.name))).await;
        let mut all = Output::from("");
        for (answer, number) in answers.into_iter().zip(1..) {
            let Output { text, trust } = answer.unwrap_or_else(|error| error.to_string().into());
            all.text += &format!("## Task {number}\n{text}\n\n");
            all.trust = all.trust.min(trust);
        }
        Ok(all)
    }
}

fn handed_on(context: &ToolContext, permit: &Permit, agent: &str, prompt: String, copy: Option<Subagent>) -> NewTask {
    let caller = &context.task;
    let origin = Origin::Delegate {
        agent: agent.into(),
        root: caller.root(),
        callers: caller.origin.callers().iter().chain([&context.agent.name]).cloned().collect(),
        is_attended: caller.is_attended(),
        grants: caller.origin.job_rights(),
        hops: caller.origin.hops(),
        copy,
    };
    NewTask {
        conversation: caller.conversation.clone(),
        person: caller.person.clone(),
        origin,
        prompt,
        trust: permit.trust,
        repeats: None,
        words: String::new(),
    }
}

/// What the task has changed is on this turn's receipt, also if it fails.
async fn answer(context: &ToolContext, id: TurnId, agent: &str) -> Result<Output> {
    let Some(done) = context.stop.run_until_cancelled(context.store.finished(id)).await else {
        stop(context, id).await?;
        bail!("The turn was stopped.");
    };
    let done = done?;
    if done.state != State::Done {
        context.lower_trust(done.trust).await?;
        bail!("The agent {agent} did not finish (task {id}).");
    }
    Ok(Output { text: done.result.unwrap_or_default(), trust: done.trust })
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
