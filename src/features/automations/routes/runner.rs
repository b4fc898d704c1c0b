//! The matches that could not finish at once: debounces, model calls, scripts, notes, and those that wait their turn.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    acting,
    actions::{self, Plan, Prepared},
    changes::Changer,
    outcome::{Outcome, settle},
    pacing,
    route::{Call, Route, RouteText},
    store::{RUNS, Run, add_outcome, end_run, next_run, routes_with_runs, start_run},
};
use crate::{
    engine::{
        files::{
            handle::{NotesHandle, Workspaces},
            saving::SavedResult,
        },
        log::conversation::Conversation,
        people::{registry::Registry, viewer::Viewer},
        queue::{
            task::{NewTask, Origin},
            turn::{self, State},
        },
        store::{Db, Store, facts::Fact, lanes::Lanes},
        trust::{Trust, provenance::Writer},
    },
    features::automations::{
        settings::Automations,
        setups::stored::{StoredSetup, viewer_for},
        uploads,
    },
    prompt_script::{self, Trigger},
    sys::{blocking, timing::Time},
};

const MAX_CALL_TRIES: usize = 3;
const NOT_REPEATED: &str =
    "I was shut down during its mqtt, http or run. That may have happened, so I do not repeat it";

#[derive(Clone)]
pub struct Runner {
    pub registry: Registry,
    pub store: Store,
    pub workspaces: Workspaces,
}

enum Next {
    Nothing,
    Wait(Time),
    /// It has ended already; look again.
    Ended,
    Go {
        run: Run,
        route: Box<Route>,
        context: Value,
    },
}

fn next(db: &Db, viewer: &Viewer, name: &str) -> Result<Next> {
    let Some(run) = next_run(db, name)? else { return Ok(Next::Nothing) };
    if run.is_debounced && run.due > db.now {
        return Ok(Next::Wait(run.due));
    }
    let event = &run.event;
    let route = viewer
        .settings::<Automations>()
        .routes
        .iter()
        .find(|route| route.name == name && route.listens_to(&event.topic));
    let end_with = |outcome| end(db, &run, name, route, outcome).map(|_| Next::Ended);
    let Some(route) = route else { return end_with(Ok(Outcome::dropped("the route is no longer in the config"))) };
    if run.tries >= turn::MAX_TRIES {
        return end_with(Err(turn::given_up().into()));
    }
    if run.tries == 0
        && let Some(later) = pacing::take_turn(db, route)?
    {
        return Ok(Next::Wait(later));
    }
    let mut context = actions::context(db, viewer, &event.topic, &event.payload, event.time)?;
    // Any other run was past its throttle and `set` when it was stored.
    if run.is_debounced
        && let Some(outcome) = actions::begin(db, route, &mut context).transpose()
    {
        return end_with(outcome);
    }
    start_run(db, &run)?;
    Ok(Next::Go { run, route: Box::new(route.clone()), context })
}

fn end(db: &Db, run: &Run, name: &str, route: Option<&Route>, result: Result<Outcome>) -> Result<String> {
    let outcome = settle(db, name, route, &run.event, result)?;
    add_outcome(db, run.event.id, name, &outcome)?;
    db.forget(&has_acted(run.id))?;
    end_run(db, run.id).map(|()| outcome)
}

impl Runner {
    pub async fn run(&self, closing: &CancellationToken) -> Result<()> {
        let work = |route| {
            let serving = closing.clone().run_until_cancelled_owned(self.clone().serve_route(route));
            async { serving.await.unwrap_or(Ok(())) }
        };
        let set_aside = |db: &Db, route: &String, why: &str| {
            next_run(db, route)?.map_or(Ok(()), |run| end(db, &run, route, None, Err(anyhow!("{why}"))).map(drop))
        };
        let lanes = Lanes { queue: RUNS, busy: |db| routes_with_runs(db), set_aside };
        lanes.drain(&self.store, closing, work).await
    }

    async fn serve_route(self, name: String) -> Result<()> {
        let mut changed = self.store.watch(RUNS);
        let mut configs = self.registry.watch();
        loop {
            let viewer = self.registry.owner();
            let name = name.clone();
            match self.store.run(move |db| next(db, &viewer, &name)).await? {
                Next::Nothing => return Ok(()),
                Next::Ended => {}
                Next::Wait(due) => tokio::select! {
                    () = self.store.clock().sleep_until(Some(due)) => {}
                    _ = changed.changed() => {}
                    _ = configs.changed() => {}
                },
                Next::Go { run, route, context } => self.finish(run, *route, context).await?,
            }
        }
    }

    async fn finish(&self, run: Run, route: Route, context: Value) -> Result<()> {
        let viewer = self.registry.owner();
        let notes = self.workspaces.of(&viewer_for(&viewer, route.setup.as_deref()));
        let plan = self.prepare(&notes, &route, &run, context).await.map_err(|error| format!("{error:#}"));
        let target = route.target.clone();
        let commit = move |db: &Db| {
            let outcome = match &plan {
                Ok(plan) => plan.commit(db, &viewer.config, &route),
                Err(error) => Err(anyhow!("{error}")),
            };
            let outcome = end(db, &run, &route.name, Some(&route), outcome)?;
            Ok(format!("Route {} on {}: {outcome}.", route.name, run.event.topic))
        };
        self.workspaces.log(target.as_ref(), self.store.run_retrying(commit).await?).await;
        Ok(())
    }

    /// Does the slow steps.
    async fn prepare(&self, notes: &NotesHandle, route: &Route, run: &Run, mut context: Value) -> Result<Plan> {
        let (viewer, event) = (&notes.viewer(), &run.event);
        let hops = event.hops;
        let (own_viewer, own_route) = (viewer.clone(), route.clone());
        let target = self.store.run(move |db| actions::target(db, &own_viewer.config, &own_route)).await?;
        if let Some(call) = &route.call {
            let (template, values) = (call.prompt.clone(), context.clone());
            let script_context = viewer.prompt_context(Trigger::SystemPrompt, Some(&target));
            let system_prompt = match &call.system_prompt {
                Some(source) => Some(prompt_script::resolve(source, &script_context).await?),
                None => None,
            };
            let picture = uploads::picture_of(&event.payload);
            let task = NewTask {
                conversation: target.clone(),
                person: route.person(),
                origin: Origin::Call {
                    name: route.name.clone(),
                    cause: route.cause(),
                    hops,
                    model: call.model.clone(),
                    picture,
                    system_prompt,
                    agent: route.setup.as_ref().map(|setup| setup.agent.clone()),
                },
                prompt: blocking::run(move || actions::labelled(&template, &values)).await??,
                trust: Trust::Untrusted,
                repeats: None,
                words: String::new(),
            };
            context["result"] = self.ask_model(call, task).await?;
        }
        let is_left = |setup: &Arc<StoredSetup>| {
            self.registry.owner().settings::<Automations>().setups.iter().any(|it| it.stored.id == setup.id)
        };
        ensure!(route.setup.as_ref().is_none_or(is_left), "its set-up has been removed meanwhile");
        let changer = Changer { store: &self.store, notes, route, event, target: &target, context: &context };
        let mut done: Vec<_> = changer.mail().await?.into_iter().chain(changer.move_note().await?).collect();
        if !route.acts.is_empty() {
            let id = run.id;
            let begin = move |db: &Db| {
                let was_begun = db.fact::<bool>(&has_acted(id))?.is_some();
                db.set_fact(&has_acted(id), &true).map(|()| was_begun)
            };
            ensure!(!self.store.run_retrying(begin).await?, NOT_REPEATED);
            done.extend(acting::act(viewer, route, &target, &context).await?);
        }
        let mut attachment = None;
        if route.sends_picture {
            let payload = event.payload.clone();
            let copied = notes.run(move |notes| uploads::attachment(notes.viewer, &payload)).await;
            // The message may be an alarm, so it goes out all the same.
            attachment = copied.inspect_err(|error| done.push(format!("sent no picture: {error:#}"))).ok();
        }
        let prepared = Prepared {
            done,
            attachment,
            message: run_script(viewer, &route.message, &target, &context).await?,
            prompt: run_script(viewer, &route.prompt, &target, &context).await?,
        };
        let own_route = route.clone();
        let mut plan = blocking::run(move || Plan::new(&own_route, hops, &context, prepared)).await??;
        if let Some((path, text)) = plan.note() {
            let result = SavedResult {
                writer: Writer::Outside,
                to: target,
                call: format!("run/{}", run.id),
                path,
                source: route.cause(),
                front_matter: plan.front_matter.clone(),
                text,
                hops: hops + 1,
            };
            let saved = notes.run(move |notes| notes.save_result(&result)).await;
            plan.save_error = saved.err().map(|error| format!("{error:#}"));
        }
        Ok(plan)
    }

    /// One call without tools. With a schema, a wrong answer is shown to the model, and it tries again.
    async fn ask_model(&self, call: &Call, mut task: NewTask) -> Result<Value> {
        let Some(schema) = &call.schema else { return self.answer(task).await.map(Value::String) };
        task.prompt = format!("[Answer with JSON alone, matching this schema: {}]\n{}", schema.source, task.prompt);
        let mut result = schema.read(&self.answer(task.clone()).await?);
        for _ in 1..MAX_CALL_TRIES {
            let Err(flaw) = result else { break };
            let prompt = format!("[Your last answer was refused: {flaw:#}]\n{}", task.prompt);
            result = schema.read(&self.answer(NewTask { prompt, ..task.clone() }).await?);
        }
        result.with_context(|| format!("no answer matched the schema in {MAX_CALL_TRIES} tries"))
    }

    async fn answer(&self, task: NewTask) -> Result<String> {
        let id = self.store.run_retrying(move |db| db.enqueue(&task)).await?;
        let done = self.store.finished(id).await?;
        ensure!(done.state == State::Done, "the call (task {id}) failed: {}", done.error.unwrap_or_default());
        Ok(done.result.unwrap_or_default())
    }
}

/// `None` unless `text` is a script. That finds the event in a file.
async fn run_script(
    viewer: &Viewer,
    text: &Option<RouteText>,
    target: &Conversation,
    context: &Value,
) -> Result<Option<String>> {
    let Some(RouteText::Script(script)) = text else { return Ok(None) };
    let (_file, script_context) = acting::for_script(viewer, target, context).await?;
    prompt_script::resolve_script(script, &script_context).await.map(Some)
}

/// This run of a route has begun what has no undo.
fn has_acted(run: i64) -> Fact<bool> {
    Fact::new(format!("acting/{run}"))
}
