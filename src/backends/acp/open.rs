//! Starts an agent, and resumes its session or opens a new one.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    choices::Choices,
    launch::{Program, TOKEN_VARIABLE},
    session::{AcpSession, SkillText},
    tool_server::{self, ToolServer},
};
use crate::{
    engine::{
        backend::{Model, event::AgentEvent, launch::Launch, skills},
        config::agent::Agent,
        failure::Advice,
        people::viewer::Viewer,
    },
    sys::{
        blocking,
        json_rpc::{Connection, RpcError},
        process::json_lines::MAX_AGENT_LINE_BYTES,
        random, safe_fs,
    },
};

const PROTOCOL_VERSION: u32 = 1;
const STALE: &str =
    "The agent no longer has our earlier conversation, so it is starting afresh. Your notes are not affected.";
const NO_TOOLS: &str = "This agent cannot use an MCP server over HTTP, so it has none of my tools, such as reminders.";

/// What a session file holds. The conversation itself is in the agent's home.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    pub agent: String,
    workspace: PathBuf,
    pub session: String,
    /// In US dollars, for the whole session, when its agent was last stopped.
    pub cost: f64,
}

pub fn login_advice(agent: &str) -> Advice {
    Advice(format!(
        "The agent {agent} is not logged in, or its key was refused. Run `evie login {agent}`, or check the key in its `env`."
    ))
}

struct Prepared {
    program: Program,
    command: tokio::process::Command,
    bookmark: Option<Result<Bookmark>>,
    skills: Vec<SkillText>,
}

fn prepare(viewer: &Viewer, launch: &Launch, token: &str) -> Result<Prepared> {
    let mut skills = Vec::new();
    for skill in &launch.own_skills {
        let (name, description, text) = (skill.name.clone(), skill.description.clone(), skill.content.clone());
        skills.push(SkillText { name, description, text, file: Some(skills::install(&viewer.config, skill)?) });
    }
    skills.extend(launch.skills.iter().map(|skill| {
        let (description, text) = skill.description_and_body();
        SkillText { name: skill.name.into(), description: description.into(), text: text.into(), file: None }
    }));
    let agent = Agent { workspace: launch.workspace.clone(), ..viewer.agent(&launch.agent)?.clone() };
    let program = Program::prepare(viewer, &agent, launch.is_read_only, token)?;
    let stored = launch.session.as_ref().and_then(|file| std::fs::read(file).ok());
    let bookmark = stored.map(|bytes| Ok(serde_json::from_slice(&bytes)?));
    Ok(Prepared { command: program.command(viewer, &agent)?, program, bookmark, skills })
}

pub async fn start(viewer: Viewer, launch: Launch, system_prompt: String) -> Result<AcpSession> {
    let agent = launch.agent.clone();
    open(viewer, launch, system_prompt).await.map_err(|error| match error.downcast_ref::<RpcError>() {
        Some(refusal) if wants_login(refusal) => error.context(login_advice(&agent)),
        _ => error,
    })
}

async fn open(viewer: Viewer, launch: Launch, mut system_prompt: String) -> Result<AcpSession> {
    let token = random::hex(16)?;
    let (own_launch, own_token) = (launch.clone(), token.clone());
    let Prepared { program, mut command, bookmark, skills } =
        blocking::run(move || prepare(&viewer, &own_launch, &own_token)).await??;
    // It has a shell of its own.
    let specs: Vec<_> = launch.tools.iter().filter(|tool| tool.name != "bash").cloned().collect();
    let tool_names = specs.iter().map(|tool| tool.name).collect();
    let tools = ToolServer::start(specs, &token).await?;
    let mut connection = Connection::open("the agent", &mut command, MAX_AGENT_LINE_BYTES)?;
    let client = json!({ "name": "evie", "version": env!("CARGO_PKG_VERSION") });
    let hello = json!({ "protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client });
    let hello = connection.request("initialize", hello).await?;
    ensure!(
        hello["protocolVersion"] == PROTOCOL_VERSION,
        Advice("That program speaks another version of the Agent Client Protocol than 1.".into())
    );
    let abilities = &hello["agentCapabilities"];

    let mut notices = Vec::new();
    let proof = if program.preset.expands_headers {
        format!("Bearer ${{{TOKEN_VARIABLE}}}")
    } else {
        format!("Bearer {token}")
    };
    let server = json!({ "type": "http", "name": tool_server::NAME, "url": tools.url, "headers": [{ "name": "Authorization", "value": proof }] });
    let servers = Vec::from_iter((abilities["mcpCapabilities"]["http"] == true).then_some(server));
    notices.extend((servers.is_empty() && bookmark.is_none()).then_some(NO_TOOLS));
    let workspace = safe_fs::real_path(&launch.workspace)?;
    let mut params = json!({ "cwd": workspace, "mcpServers": servers, "_meta": (program.preset.meta)() });
    for SkillText { name, description, file, .. } in &skills {
        system_prompt.extend(
            file.as_ref().map(|file| format!("\nSkill {name}: {description} When it fits, read {}", file.display())),
        );
    }
    system_prompt += program.preset.instructions;
    let takes_system_prompt = abilities["sessionCapabilities"]["systemPrompt"].is_object();
    if takes_system_prompt {
        params["systemPrompt"] = json!({ "mode": "append", "content": [{ "type": "text", "text": system_prompt }] });
    }

    let (mut opened, mut cost) = (None, 0.0);
    if let Some(bookmark) = bookmark {
        let own = bookmark.ok().filter(|it| it.agent == launch.agent && it.workspace == workspace);
        opened = resume(&mut connection, abilities, &params, own.as_ref()).await?;
        cost = match (own, &opened) {
            (Some(own), Some(_)) => own.cost,
            _ => 0.0,
        };
        notices.extend(opened.is_none().then_some(STALE));
    }

    let (id, offer) = match opened {
        Some(opened) => opened,
        None => {
            let offer = connection.request("session/new", params).await?;
            (offer["sessionId"].as_str().context("the agent has opened no session")?.to_owned(), offer)
        }
    };
    let mut choices = Choices::new(&id, offer);
    if let Some(mode) = program.preset.mode {
        choices
            .choose(&mut connection, "mode", mode)
            .await
            .context("the agent cannot be made to ask before it acts")?;
    }
    if let Some(model) = &launch.model {
        let offered = choices.names("model").join(", ");
        let unknown = |error: anyhow::Error| {
            if !error.is::<RpcError>() {
                return error;
            }
            Advice(format!(
                "The agent {} does not take the model {model}. It offers: {offered}. Correct its `model` in the config, or, if you chose this one in the chat, send /model default.",
                launch.agent)).into()
        };
        choices.choose(&mut connection, "model", model).await.map_err(unknown)?;
    }
    if let Some(level) = launch.thinking.as_ref().filter(|level| choices.names("thought_level").contains(level)) {
        choices.choose(&mut connection, "thought_level", level).await?;
    }

    Ok(AcpSession {
        model: Model {
            name: choices.model(),
            context_window: 0,
            takes_images: abilities["promptCapabilities"]["image"] == true,
        },
        file: launch.session,
        bookmark: Bookmark { agent: launch.agent, workspace, session: id, cost },
        cost,
        unsent_instructions: (!takes_system_prompt).then_some(system_prompt),
        pending: notices.into_iter().map(|text| AgentEvent::Notice(text.into())).collect(),
        home: program.home,
        turn: None,
        connection,
        tools,
        tool_names,
        choices,
        skills,
    })
}

/// The session's id and what it offers, or `None` if the agent does not have it.
async fn resume(
    connection: &mut Connection,
    abilities: &Value,
    params: &Value,
    bookmark: Option<&Bookmark>,
) -> Result<Option<(String, Value)>> {
    let Some(Bookmark { session, .. }) = bookmark else { return Ok(None) };
    // Loading also replays all of it.
    let method = if abilities["sessionCapabilities"]["resume"].is_object() { "session/resume" } else { "session/load" };
    let mut params = params.clone();
    params["sessionId"] = session.clone().into();
    match connection.request(method, params).await {
        Ok(offer) => Ok(Some((session.clone(), if offer.is_object() { offer } else { json!({}) }))),
        Err(error) if error.downcast_ref::<RpcError>().is_some_and(|refusal| !wants_login(refusal)) => {
            tracing::warn!("the agent cannot resume its session: {error}");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub fn wants_login(refusal: &RpcError) -> bool {
    // The code is ACP's. Codex has only these words for it.
    refusal.code == -32000 || refusal.text.contains("API_KEY is not set")
}
