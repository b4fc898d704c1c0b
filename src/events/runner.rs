//! The matches that could not finish at once: debounces, model calls, scripts and notes.

use std::{io::Write, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{
    actions::{self, Plan, Prepared},
    router,
};
use crate::{
    app::App,
    config::{Call, Config, Route, Wording},
    event::Event,
    lanes, layout,
    prompt_script::{self, Trigger},
    store::{Db, Queue, Run},
    task::{self, NewTask, Options, Origin, State},
    timing::{self, Time},
};

const MAX_CALL_TRIES: usize = 3;

pub async fn run(app: &Arc<App>) -> Result<()> {
    let work = |route| {
        let app = app.clone();
        async move { app.closing.run_until_cancelled(serve_route(&app, route)).await.unwrap_or(Ok(())) }
    };
    lanes::drain(&app.store, Queue::Routes, &app.closing, |db| db.routes_with_runs(), work).await
}

enum Next {
    Nothing,
    Wait(Time),
    /// It has ended already; look again.
    Ended,
    Go(Box<(Run, Route, Value)>),
}

async fn serve_route(app: &Arc<App>, name: String) -> Result<()> {
    let mut changed = app.store.watch(Queue::Routes);
    loop {
        let config = app.config();
        let name = name.clone();
        let (run, route, context) = match app.store.run(move |db| next(db, &config, &name)).await? {
            Next::Nothing => return Ok(()),
            Next::Ended => continue,
            Next::Wait(due) => {
                tokio::select! {
                    () = timing::sleep_until(Some(due)) => {}
                    _ = changed.changed() => {}
                }
                continue;
            }
            Next::Go(go) => *go,
        };
        let config = app.config();
        let plan = prepare(app, &config, &route, &run.event, context).await.map_err(|error| format!("{error:#}"));
        let finish = move |db: &Db| {
            let committed =
                plan.clone().map_err(|error| anyhow!(error)).and_then(|plan| plan.commit(db, &config, &route));
            end(db, &run, &route.name, committed)
                .map(|outcome| format!("Route {} on {}: {outcome}.", route.name, run.event.topic))
        };
        app.log(app.store.insist(finish).await).await;
    }
}

fn next(db: &Db, config: &Config, name: &str) -> Result<Next> {
    let Some(run) = db.next_run(name)? else { return Ok(Next::Nothing) };
    if run.is_debounced && run.due > db.now {
        return Ok(Next::Wait(run.due));
    }
    let mut context = actions::context(db, config, &run.event)?;
    let outcome = match config.routes.iter().find(|route| route.name == name && route.listens_to(&run.event.topic)) {
        None => Ok("dropped: the route is no longer in the config".into()),
        Some(_) if run.tries >= task::MAX_TRIES => Err(task::given_up().into()),
        Some(route) => {
            match if run.is_debounced { actions::begin(db, route, &mut context).transpose() } else { None } {
                Some(ended) => ended,
                None => return db.start_run(&run).map(|()| Next::Go(Box::new((run, route.clone(), context)))),
            }
        }
    };
    end(db, &run, name, outcome).map(|_| Next::Ended)
}

fn end(db: &Db, run: &Run, route: &str, outcome: Result<String>) -> Result<String> {
    let outcome = outcome.or_else(|error| router::fail(db, route, &run.event, error))?;
    db.add_outcome(run.event.id, route, &outcome)?;
    db.end_run(run.id).map(|()| outcome)
}

async fn prepare(
    app: &Arc<App>,
    config: &Arc<Config>,
    route: &Route,
    event: &Event,
    mut context: Value,
) -> Result<Plan> {
    let for_route = route.clone();
    let with_config = config.clone();
    let target = app.store.run(move |db| actions::target(db, &with_config, &for_route)).await?;
    if let Some(call) = &route.call {
        let options = Options { untrusted: true, model: call.model.clone(), hops: event.hops, ..Options::default() };
        let prompt = actions::labelled(&call.prompt, &context)?;
        let task =
            NewTask { conversation: target.clone(), origin: Origin::Call, source: route.name.clone(), prompt, options };
        context["result"] = ask_model(app, call, task).await?;
    }
    let run_script = async |wording: &Option<Wording>| {
        let Some(Wording::Script(script)) = wording else { return anyhow::Ok(None) };
        let cache = config.state_dir.join(layout::CACHE);
        let content = json!(context).to_string();
        let write = move || {
            tempfile::NamedTempFile::with_prefix_in("tmp-event-", cache)
                .and_then(|mut file| file.write_all(content.as_bytes()).map(|()| file))
        };
        let file = tokio::task::spawn_blocking(write).await??;
        let mut script_context = config.prompt_context(Trigger::Event, Some(&target));
        script_context.env.push(("EVIE_EVENT_FILE".into(), file.path().to_string_lossy().into()));
        prompt_script::resolve(script, &script_context).await.map(Some)
    };
    let prepared = Prepared { message: run_script(&route.message).await?, prompt: run_script(&route.prompt).await? };
    let mut plan = Plan::new(route, event, &context, prepared)?;
    if let Some((path, text)) = plan.note() {
        let source = format!("route {}", route.name);
        let saved = app.notes(move |notes| notes.save_result(&path, &source, &text)).await;
        plan.save_error = saved.err().map(|error| format!("{error:#}"));
    }
    Ok(plan)
}

/// One call without tools. With a schema, a wrong answer is shown to the model, and it tries again.
async fn ask_model(app: &App, call: &Call, mut task: NewTask) -> Result<Value> {
    if let Some(schema) = &call.schema {
        task.prompt = format!("[Answer with JSON alone, matching this schema: {}]\n{}", schema.source, task.prompt);
    }
    let mut flaw = None;
    for _ in 0..MAX_CALL_TRIES {
        let retry = flaw.as_ref().map(|flaw| format!("[Your last answer was refused: {flaw:#}]\n")).unwrap_or_default();
        let attempt = NewTask { prompt: retry + &task.prompt, ..task.clone() };
        let id = app.store.insist(move |db| db.enqueue(&attempt)).await;
        let done = app.store.finished(id).await?;
        ensure!(done.state == State::Done, "the call (task {id}) failed: {}", done.error.unwrap_or_default());
        let answer = done.result.unwrap_or_default();
        match call.schema.as_ref().map_or(Ok(answer.as_str().into()), |schema| schema.read(&answer)) {
            Ok(result) => return Ok(result),
            Err(error) => flaw = Some(error),
        }
    }
    Err(flaw
        .context("the model was not called")?
        .context(format!("no answer matched the schema in {MAX_CALL_TRIES} tries")))
}
