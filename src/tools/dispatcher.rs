//! The one way by which a call runs: parse, judge, ask, snapshot, run, record and mark.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    TOOLS, approval,
    git::in_shell,
    offer::{Toolset, parameters},
    permit::Permit,
    question,
    tool::{Audience, Intent, Tool, ToolContext},
};
use crate::{
    backends::{Event, Request, Response},
    domain::{ids::TurnId, trust::Trust},
    guard::{arguments::FreeText, policy::Effect},
    notes::{Notes, Workspace, system_prompt},
    store::OpenCall,
};

/// These only find or call other tools, and each of those calls comes here by itself.
const GATEWAYS: [&str; 2] = ["codemode", "tool_search"];

/// Serves the tool calls of one turn.
pub struct Dispatcher {
    context: ToolContext,
    /// By real path: the files that the agent's own file tools may use.
    pub(super) open_files: HashMap<PathBuf, Permit>,
    /// By id: the snapshots of the calls that are running inside the agent.
    foreign_calls: HashMap<String, Vec<OpenCall>>,
    /// By tool: the texts that this turn gave it before any outside content could choose them.
    unmarked_arguments: HashMap<String, HashSet<String>>,
    watches_prompt: bool,
}

impl Dispatcher {
    pub fn new(context: ToolContext) -> Self {
        Self {
            context,
            open_files: HashMap::new(),
            foreign_calls: HashMap::new(),
            unmarked_arguments: HashMap::new(),
            watches_prompt: false,
        }
    }

    /// Serves requests and dialogs one at a time, until `events` closes.
    pub async fn serve(mut self, mut events: mpsc::UnboundedReceiver<Event>) {
        while let Some(event) = events.recv().await {
            match event {
                Event::Request { request, reply } => reply.send(self.handle(request).await),
                Event::Dialog { dialog, reply } => match question::ask_for_extension(&self.context, &dialog).await {
                    Ok(Some(answer)) => reply.send(answer),
                    Ok(None) | Err(_) => reply.refuse(),
                },
                other => other.refuse(),
            }
        }
        if self.watches_prompt {
            let ToolContext { store, config, task, .. } = &self.context;
            system_prompt::end_watch(store, config, task.id).await;
        }
    }

    pub(super) async fn handle(&mut self, request: Request) -> Result<Response> {
        ensure!(!self.context.stop.is_cancelled(), "The turn was stopped.");
        if !self.context.task.tools_began {
            // Stored before anything is done, so that a restart never repeats this turn blindly.
            let id = self.context.task.id;
            self.context.store.run(move |db| db.mark_tools_began(id)).await?;
            self.context.task.tools_began = true;
        }
        match request {
            Request::Run { tool, input } => {
                let toolset = Toolset::of(&self.context.task);
                let listed = TOOLS.iter().find(|listed| listed.name == tool && toolset.includes(listed));
                let listed = listed.with_context(|| format!("There is no tool named {tool}."))?;
                (listed.call)(self, input).await.map(Response::Text)
            }
            Request::OpenFile { tool, path, access } => self.open_file(&tool, path, access).await.map(Response::Text),
            Request::ReadFile { path } => {
                Ok(Response::File { content: self.permit_for(&path)?.read_file().await?, remark: None })
            }
            Request::ViewFile { path, page } => self.view_file(&path, page).await,
            Request::WriteFile { path, content } => {
                self.permit_for(&path)?.write_file(&self.context, content.into()).await.map(|()| Response::Done)
            }
            Request::BeginForeign { id, tool, input } => {
                let permit = match GATEWAYS.contains(&tool.as_str()) {
                    true => self.authorise(&tool, Audience::Trusted, Intent::lookup(input.to_string())).await?,
                    false => self.authorise_foreign(&tool, &input).await?,
                };
                let snapshot = self.snapshot(&permit, self.context.task.root()).await?;
                self.foreign_calls.insert(id, snapshot);
                Ok(Response::Done)
            }
            Request::EndForeign { id } => {
                let snapshot = self.foreign_calls.remove(&id).unwrap_or_default();
                self.record(snapshot).await;
                Ok(Response::Done)
            }
            Request::Unreadable => bail!("Evie cannot read this call's arguments. Try simpler ones."),
        }
    }

    pub(super) async fn call<T: Tool>(&mut self, input: Value) -> Result<String> {
        let tool = parse::<T>(input)?;
        let mut intent = tool.intent(&self.context).await?;
        if let Some(first) = intent.first.take() {
            self.authorise(T::NAME, T::AUDIENCE, *first).await?;
        }
        let is_pull = intent.is_pull;
        let permit = self.authorise(T::NAME, T::AUDIENCE, intent).await?;
        let turn = if is_pull { in_shell::begin_pull(&self.context).await? } else { self.context.task.root() };
        let run = async {
            let snapshot = self.snapshot(&permit, turn).await?;
            let result = tool.run(&self.context, permit).await;
            self.record(snapshot).await;
            anyhow::Ok(result)
        };
        let ran = run.await;
        if is_pull && let Err(error) = in_shell::end_pull(&self.context, turn).await {
            tracing::error!("turn {turn}: cannot make the receipt: {error:#}");
        }
        let result = ran?;
        // An error can hold outside content too.
        let trust = result.as_ref().map_or(T::RESULT, |output| output.trust.min(T::RESULT));
        if trust < Trust::Own {
            self.context.lower_trust(trust).await?;
        }
        result.map(|output| output.text)
    }

    pub(super) fn context(&self) -> &ToolContext {
        &self.context
    }

    /// Puts the intent before the policy, and before the user if the policy says so.
    pub(super) async fn authorise(&mut self, tool: &str, audience: Audience, intent: Intent) -> Result<Permit> {
        let permit = approval::authorise(&self.context, tool, audience, intent).await?;
        // The user has read what an approved write puts in the file.
        let is_unread_write = permit.may_write() && !permit.is_approved;
        if permit.guards_prompt && !self.watches_prompt && (is_unread_write || self.may_change_any_file(&permit)) {
            let ToolContext { store, config, task, .. } = &self.context;
            system_prompt::watch(store, config, task).await?;
            self.watches_prompt = true;
        }
        Ok(permit)
    }

    async fn authorise_foreign(&mut self, tool: &str, input: &Value) -> Result<Permit> {
        let text = FreeText::of(tool, input);
        let carries_text = text.goes_beyond(self.unmarked_arguments.entry(tool.into()).or_default());
        let intent = Intent::new(Effect::Foreign { carries_text }, input.to_string());
        let intent = Intent { host: text.host(), ..intent.showing(format!("{tool} {input:#}")) };
        let permit = self.authorise(tool, Audience::Trusted, intent).await?;
        if !permit.was_marked {
            self.unmarked_arguments.entry(tool.into()).or_default().extend(text.into_texts());
        }
        Ok(permit)
    }

    fn may_change_any_file(&self, permit: &Permit) -> bool {
        match permit.effect {
            Effect::Shell { .. } => {
                let is_enforced = permit.shell.sandboxed && self.context.sandbox.lack().is_none();
                !(permit.shell.read_only && is_enforced)
            }
            Effect::Foreign { .. } => true,
            _ => permit.writes_many,
        }
    }

    /// Puts the notes in the history, where the call could change any of them. If that fails, the call does not run.
    async fn snapshot(&self, permit: &Permit, turn: TurnId) -> Result<Vec<OpenCall>> {
        if !self.may_change_any_file(permit) {
            return Ok(Vec::new());
        }
        let guards_prompt = permit.guards_prompt;
        let agent = self.context.agent.clone();
        let begin = move |notes: Notes| {
            let workspaces = Workspace::writable_by(notes.config, &agent)?;
            let calls = workspaces.iter().map(|workspace| notes.begin(turn, workspace)).collect::<Result<_>>()?;
            if guards_prompt {
                notes.hold_memory()?;
            }
            Ok(calls)
        };
        let begun = self.context.notes.run(begin).await;
        begun.context("Nothing was run, because the notes could not be put in the history first")
    }

    /// Records what has changed since the snapshot. If this fails, the end of the turn tries again.
    async fn record(&self, snapshot: Vec<OpenCall>) {
        if snapshot.is_empty() {
            return;
        }
        let end = move |notes: Notes| {
            snapshot.iter().try_for_each(|call| notes.end(call))?;
            notes.release_memory()
        };
        if let Err(error) = self.context.notes.run(end).await {
            tracing::error!("task {}: cannot record what changed: {error:#}", self.context.task.id);
        }
    }
}

fn parse<T: Tool>(mut input: Value) -> Result<T> {
    // Some models fill every argument, with null or an empty text where they mean none.
    if let Some(arguments) = input.as_object_mut() {
        arguments.retain(|_, value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()));
    }
    let schema = parameters::<T>();
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        ensure!(input.get(name).is_some(), "{name} is missing.");
    }
    let mut unknown = Vec::new();
    let tool = serde_ignored::deserialize(input, |name| unknown.push(name.to_string()));
    let known = Vec::from_iter(schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
    let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
    ensure!(
        unknown.is_empty(),
        "Nothing was done: {} has no argument {}. It takes {takes}.",
        T::NAME,
        unknown.join(" or ")
    );
    tool.context("The arguments do not fit the tool")
}
