//! One real turn with a tool call, for each model that the config names.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use super::Finding;
use crate::{
    backends::{acp::Acp, pi::Pi},
    engine::{
        backend::{
            Backend, Session,
            event::{AgentEvent, Recovery, Request, Response},
            launch::{Launch, Prompt, ToolSpec},
        },
        config::{agent::Agent, pi},
        failure::Advice,
        ids::TurnId,
        layout,
        people::viewer::Viewer,
        policy::paths::probe_sandbox,
        store::Store,
        turn::{answer::CleanAnswer, default_model::usual_model},
    },
    sys::{random, safe_fs},
};

const TOOL: &str = "get_code";
const SYSTEM_PROMPT: &str = "You are being tested. Do exactly as you are asked.";
const MAX_STEPS: usize = 5;
/// A local server may first have to load the model.
const PATIENCE: Duration = Duration::from_secs(600);
const AGENT_PATIENCE: Duration = Duration::from_secs(120);

pub async fn models(viewer: Viewer) -> Vec<Finding> {
    let usual = viewer.default_agent.model.as_deref();
    let others: BTreeSet<_> = viewer.models().filter(|name| Some(*name) != usual).collect();
    let mut findings = Vec::new();
    for name in [usual].into_iter().chain(others.into_iter().map(Some)) {
        findings.push(model(&viewer, name).await);
    }
    findings
}

/// Without a name, the one that pi chooses.
pub async fn model(viewer: &Viewer, name: Option<&str>) -> Finding {
    let limit = PATIENCE.min(viewer.config.pi.turn_timeout);
    let tried = tokio::time::timeout(limit, try_model(viewer, name)).await.unwrap_or_else(|_| {
        Err(anyhow!("no answer in {}; check its server, or choose a smaller model", humantime::format_duration(limit)))
    });
    Finding::of(name.map_or("Model".into(), |name| format!("Model {name}")), tried)
}

/// One that is not pi. It runs read-only.
pub async fn other_agent(viewer: Viewer, agent: &Agent) -> Vec<Finding> {
    let tried =
        tokio::time::timeout(AGENT_PATIENCE.min(viewer.config.pi.turn_timeout), try_agent(&viewer, agent)).await;
    let tried = tried.unwrap_or(Err(anyhow!("no answer in time; check its login and its network")));
    vec![Finding::of(format!("Agent {}", agent.name), tried)]
}

async fn try_agent(viewer: &Viewer, agent: &Agent) -> Result<String> {
    let launch = Launch {
        agent: agent.name.clone(),
        // A repository's clone may not be there yet.
        workspace: if agent.workspace.is_dir() { &agent.workspace } else { &viewer.notes_dir }.clone(),
        is_read_only: probe_sandbox(viewer).lack().is_none(),
        session: None,
        model: agent.model.clone(),
        thinking: None,
        tools: vec![tool()],
        only_tools: None,
        has_add_ons: false,
        skills: Vec::new(),
        own_skills: Vec::new(),
        mcp_servers: Vec::new(),
    };
    safe_fs::private_dir(&viewer.config.state_dir)?;
    let began = Instant::now();
    let mut session = Acp.start(viewer.clone(), launch, SYSTEM_PROMPT.into()).await?;
    let (tried, model) = (converse(&mut *session).await, session.model_name().unwrap_or_default());
    session.stop().await;
    tried.map(|()| {
        format!("it called a tool and answered, with the model {model}, in {:.1} s", began.elapsed().as_secs_f32())
    })
}

fn tool() -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": {} });
    ToolSpec { name: TOOL, description: "Returns the code.".into(), parameters, is_deferred: false }
}

async fn try_model(viewer: &Viewer, name: Option<&str>) -> Result<String> {
    let mut pi = start(viewer, name).await?;
    let model = pi.model().cloned().context(Pi.no_model_advice())?;
    ensure!(!model.is_too_small(), pi::window_too_small(model.context_window));
    let began = Instant::now();
    let tried = converse(&mut *pi).await;
    pi.stop().await;
    let name = name.unwrap_or(&model.name);
    tried.map(|()| format!("{name} called a tool and answered, in {:.1} s", began.elapsed().as_secs_f32()))
}

async fn start(viewer: &Viewer, name: Option<&str>) -> Result<Box<dyn Session>> {
    safe_fs::private_dir(&viewer.config.state_dir)?;
    for dir in [layout::PI, layout::CACHE] {
        safe_fs::private_dir(&viewer.config.state_dir.join(dir))?;
    }
    // A fallback is found as in a turn: among the models that pi has a key for.
    let fallback = name.filter(|name| viewer.config.pi.fallback_models.iter().any(|fallback| fallback == name));
    let launch = Launch {
        agent: viewer.default_agent.name.clone(),
        is_read_only: false,
        skills: Vec::new(),
        own_skills: Vec::new(),
        mcp_servers: Vec::new(),
        has_add_ons: true,
        workspace: viewer.notes_dir.clone(),
        session: None,
        model: if fallback.is_some() { None } else { name.map(|name| Pi.model_name(&viewer.config, name)) },
        thinking: None,
        tools: vec![tool()],
        only_tools: Some(vec![TOOL.into()]),
    };
    let started = Pi.start(viewer.clone(), launch, SYSTEM_PROMPT.into()).await;
    let mut pi = started.context("pi does not start; check the model's name, and that Node is 22.19 or later")?;
    if let Some(name) = fallback {
        let is_known = pi.switch_model(&[name.into(), Pi.model_name(&viewer.config, name)]).await?;
        ensure!(is_known, "pi does not know this fallback, or has no key for it; write it as provider/model-id");
    } else if name.is_none() {
        let usual =
            Store::inspect(&viewer.config.state_dir)?.run_blocking(|db| usual_model(db, &viewer.config, &Pi))?;
        pi.switch_model(usual.as_slice()).await?;
    }
    Ok(pi)
}

async fn converse(pi: &mut dyn Session) -> Result<()> {
    let code = random::hex(3)?;
    let text = format!("Call the tool {TOOL}, then tell me the code that it returned.");
    pi.prompt(Prompt { request: TurnId(1), preface: String::new(), text, is_skill: false, images: Vec::new() });
    let mut has_called = false;
    let mut steps = 0;
    let mut speech = CleanAnswer::default();
    loop {
        match pi.next().await? {
            AgentEvent::Request { request: Request::Run { .. }, reply } => {
                has_called = true;
                reply.send(Ok(Response::Text(code.clone())));
            }
            AgentEvent::NextStep(reply) => {
                steps += 1;
                ensure!(steps < MAX_STEPS, "the model keeps calling the tool and never answers; choose a larger model");
                reply.send(());
            }
            AgentEvent::CallFailed { error, reply } => {
                reply.send(Recovery::Keep);
                bail!("{}. {} The error was: {error}", error.class, error.class.advice());
            }
            AgentEvent::AnswerEnded(answer) => speech = CleanAnswer::of(&answer.text, true),
            AgentEvent::Rejected(error) => {
                return Err(error.downcast::<Advice>().map_or_else(|error| error, Into::into));
            }
            AgentEvent::TurnEnded => break,
            other => other.refuse(),
        }
    }
    ensure!(
        !speech.has_printed_call,
        "the model wrote its tool call as text. Switch tool calls on in its server (llama.cpp: --jinja; vLLM: \
         --enable-auto-tool-choice and --tool-call-parser), or choose a larger model"
    );
    ensure!(has_called, "the model answered without calling the tool; choose one that supports tool calls");
    ensure!(speech.text.contains(&code), "the model called the tool, but did not use its result; choose a larger one");
    Ok(())
}
