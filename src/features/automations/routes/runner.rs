//! The matches that could not finish at once: debounces, model calls, scripts, notes, and those that wait their turn.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    action::RouteEffect,
    outcome::{Outcome, settle},
    pacing,
    plan::{self, Plan, Prepared},
    route::Route,
    step::Step,
    store::{RUNS, Run, add_outcome, end_run, next_run, routes_with_runs, start_run},
};
use crate::{
    engine::{
        files::{
            handle::{NotesHandle, Workspaces},
            saving::SavedResult,
        },
        people::{registry::Registry, viewer::Viewer},
        queue::turn,
        store::{Db, Store, facts::Fact, lanes::Lanes},
        trust::provenance::Writer,
    },
    features::automations::{settings::Automations, setups::stored::viewer_for},
    sys::{blocking, timing::Time},
};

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
    let mut context = plan::context(db, viewer, &event.topic, &event.payload, event.time)?;
    // Any other run was past its throttle and `set` when it was stored.
    if run.is_debounced
        && let Some(outcome) = plan::begin(db, route, &mut context).transpose()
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

    fn is_still_set_up(&self, route: &Route) -> bool {
        let Some(setup) = &route.setup else { return true };
        self.registry.owner().settings::<Automations>().setups.iter().any(|it| it.stored.id == setup.id)
    }

    /// Fails if this run has got so far before, and was cut off.
    async fn begin_irreversible(&self, run: i64) -> Result<()> {
        let begin = move |db: &Db| {
            let was_begun = db.fact(&has_acted(run))?.is_some();
            db.set_fact(&has_acted(run), &true).map(|()| was_begun)
        };
        ensure!(!self.store.run_retrying(begin).await?, NOT_REPEATED);
        Ok(())
    }

    /// Does the slow steps.
    async fn prepare(&self, notes: &NotesHandle, route: &Route, run: &Run, mut context: Value) -> Result<Plan> {
        let (viewer, event) = (&notes.viewer(), &run.event);
        let hops = event.hops;
        let (own_viewer, own_route) = (viewer.clone(), route.clone());
        let target = self.store.run(move |db| plan::target(db, &own_viewer.config, &own_route)).await?;
        let mut prepared = Prepared::default();
        // What has no undo is named in the error of a later step.
        let mut irreversible = Vec::new();
        for action in &route.actions {
            // Once it has changed something, it is finished.
            ensure!(!prepared.done.is_empty() || self.is_still_set_up(route), "its set-up has been removed meanwhile");
            let is_irreversible = action.effect() == RouteEffect::Irreversible;
            if is_irreversible && irreversible.is_empty() {
                self.begin_irreversible(run.id).await?;
            }
            let step = Step { store: &self.store, viewer, notes, route, event, target: &target };
            let done = match step.take(action, &mut context, &mut prepared).await {
                Err(error) if !irreversible.is_empty() => {
                    Err(error.context(format!("{}, but then", irreversible.join("; "))))
                }
                result => result,
            }?;
            if is_irreversible {
                irreversible.extend(done.clone());
            }
            prepared.done.extend(done);
        }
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
}

/// This run of a route has begun what has no undo.
fn has_acted(run: i64) -> Fact<bool> {
    Fact::new(format!("acting/{run}"))
}
