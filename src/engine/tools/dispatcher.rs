//! The one way by which a call runs: parse, judge, ask, snapshot, run, record and mark.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    approval,
    files::{self, OpenFile},
    offer::Toolset,
    own_calls,
    permit::Permit,
    pull, question,
    tool::{Audience, Intent, Output, ToolContext},
    tool_type::{AnyCall, ToolType},
};
use crate::{
    engine::{
        backend::event::{AgentEvent, Request, Response},
        config::agent::Mode,
        files::{handle::Notes, history::store::OpenCall, known_lines::Reader, system_prompt, workspace::Workspace},
        ids::TurnId,
        policy::{Effect, arguments::FreeText},
        trust::{Trust, provenance::Provenance},
    },
    sys::hash::sha256,
};

/// These only find or call other tools, and each of those calls comes here by itself.
const GATEWAYS: [&str; 2] = ["codemode", "tool_search"];
/// Each may start a process.
const MAX_READERS: usize = 8;

/// Serves the tool calls of one turn.
pub struct Dispatcher {
    context: ToolContext,
    /// By real path: the files that the agent's own file tools may use.
    pub open_files: HashMap<PathBuf, OpenFile>,
    reader: Reader,
    /// By a hash of the tool and its arguments: how often this try of the task has made that call.
    calls: HashMap<String, usize>,
    /// An earlier try of the task has used tools.
    is_resumed: bool,
    /// By id: the snapshots of the calls that are running inside the agent.
    foreign_calls: HashMap<String, Snapshot>,
    /// By tool: the texts that this turn gave it before any outside content could choose them.
    unmarked_arguments: HashMap<String, HashSet<String>>,
    watches_prompt: bool,
    /// Calls that only read, and have yet to end.
    readers: JoinSet<()>,
    /// That of the whole turn, for an agent that changes files by itself.
    turn_snapshot: Option<Snapshot>,
}

/// The notes before what could change any of them.
struct Snapshot {
    calls: Vec<OpenCall>,
    /// The turn for which the instruction files are watched.
    watcher: Option<TurnId>,
}

/// A call that has been allowed.
pub struct Allowed {
    only_reads: bool,
    work: BoxFuture<'static, Result<Response>>,
}

impl Allowed {
    pub fn reading(work: impl Future<Output = Result<Response>> + Send + 'static) -> Self {
        Self { only_reads: true, work: work.boxed() }
    }

    fn done(response: Response) -> Self {
        Self::reading(async { Ok(response) })
    }
}

impl Dispatcher {
    pub fn new(context: ToolContext) -> Self {
        let task = &context.task;
        let session = match task.origin.overrides().lasting_session {
            Some(lasting) => lasting,
            None if task.reads_session() && task.kind().answers_in_chat() => task.conversation.to_string(),
            None => format!("task/{}", task.id),
        };
        Self {
            reader: Reader { session, turn: task.root() },
            calls: HashMap::new(),
            is_resumed: task.tools_began,
            context,
            open_files: HashMap::new(),
            foreign_calls: HashMap::new(),
            unmarked_arguments: HashMap::new(),
            watches_prompt: false,
            readers: JoinSet::new(),
            turn_snapshot: None,
        }
    }

    /// Serves requests and dialogs in order, until `events` closes. Calls that only read run side by side, and any
    /// other waits for them.
    pub async fn serve(mut self, mut events: mpsc::UnboundedReceiver<AgentEvent>) {
        while let Some(event) = events.recv().await {
            match event {
                AgentEvent::Request { request, reply } => match self.allow(request).await {
                    Ok(Allowed { only_reads: true, work }) => {
                        while self.readers.len() >= MAX_READERS && self.readers.join_next().await.is_some() {}
                        self.readers.spawn(async { reply.send(work.await) });
                    }
                    Ok(Allowed { work, .. }) => {
                        self.wait_for_readers().await;
                        reply.send(
                            async {
                                self.go_on()?;
                                work.await
                            }
                            .await,
                        );
                    }
                    Err(error) => reply.send(Err(error)),
                },
                AgentEvent::Dialog { dialog, reply } => match question::ask_for_extension(&self.context, &dialog).await
                {
                    Ok(Some(answer)) => reply.send(answer),
                    Ok(None) | Err(_) => reply.refuse(),
                },
                other => other.refuse(),
            }
        }
        self.wait_for_readers().await;
        record(&self.context, self.turn_snapshot).await;
        if self.watches_prompt || self.context.abilities.works_unseen {
            let ToolContext { store, viewer, task, .. } = &self.context;
            system_prompt::end_watch(store, viewer, task.id).await;
        }
    }

    fn go_on(&self) -> Result<()> {
        ensure!(!self.context.stop.is_cancelled(), "The turn was stopped.");
        Ok(())
    }

    async fn wait_for_readers(&mut self) {
        while self.readers.join_next().await.is_some() {}
    }

    #[cfg(test)]
    pub async fn handle(&mut self, request: Request) -> Result<Response> {
        self.allow(request).await?.work.await
    }

    #[cfg(test)]
    pub async fn call<T: super::tool::Tool>(&mut self, input: Value) -> Result<Response> {
        self.allow_tool(&ToolType::of::<T>(), input).await?.work.await
    }

    async fn allow(&mut self, request: Request) -> Result<Allowed> {
        self.go_on()?;
        if !self.context.task.tools_began && !matches!(request, Request::ShowOutside { .. }) {
            // Stored before anything is done, so that a restart never repeats this turn blindly.
            let (id, session) = (self.context.task.id, self.reader.session.clone());
            self.context.store.run(move |db| db.mark_tools_began(id).and_then(|()| db.note_tool_use(&session))).await?;
            self.context.task.tools_began = true;
        }
        let context = self.context.clone();
        Ok(match request {
            Request::Run { tool, input } => {
                let toolset = Toolset::of(&context.task);
                let listed = context
                    .viewer
                    .config
                    .features
                    .tools()
                    .find(|listed| listed.name == tool && toolset.includes(listed));
                self.allow_tool(listed.with_context(|| format!("There is no tool named {tool}."))?, input).await?
            }
            Request::OpenFile { tool, path, access } => {
                Allowed::done(Response::Text(self.open_file(&tool, path, access).await?))
            }
            Request::ReadFile { path } => {
                let OpenFile { permit, base, .. } = self.opened(&path)?;
                Allowed::reading(async move {
                    let content = match base {
                        Some(base) => base,
                        None => permit.read_file().await?,
                    };
                    Ok(Response::File { content, remark: None })
                })
            }
            Request::ViewFile { path, page, is_partial } => Allowed::reading(files::view(
                context,
                self.reader.clone(),
                self.opened(&path)?.permit,
                page,
                is_partial,
            )),
            Request::WriteFile { path, content } => {
                let file = self.opened(&path)?;
                self.authorise_sharing(&file, &content).await?;
                let write = files::write(context, self.reader.clone(), file, content.into());
                Allowed { only_reads: false, work: write.boxed() }
            }
            Request::BeginForeign { id, tool, input } => {
                let permit = match GATEWAYS.contains(&tool.as_str()) {
                    true => self.authorise(&tool, Audience::Trusted, Intent::lookup(input.to_string())).await?,
                    false => self.authorise_foreign(&tool, &input).await?,
                };
                if may_change_any_file(&context, &permit) {
                    self.wait_for_readers().await;
                    self.go_on()?;
                    self.foreign_calls.insert(id, snapshot(&context, context.task.root(), permit.guards_memory).await?);
                }
                Allowed::done(Response::Done)
            }
            Request::EndForeign { id } => {
                record(&context, self.foreign_calls.remove(&id)).await;
                Allowed::done(Response::Done)
            }
            Request::BeginUnseenWork => {
                let guards_memory = approval::chain(&context)?.iter().any(|agent| agent.mode != Mode::Bypass);
                self.turn_snapshot = Some(snapshot(&context, context.task.root(), guards_memory).await?);
                own_calls::guard_prompt(&context).await?;
                Allowed::done(Response::Done)
            }
            Request::Permit(call) => self.permit_own_call(call).await.map(|()| Allowed::done(Response::Done))?,
            Request::ShowOutside { texts } => {
                own_calls::ask_to_show(&context, &texts).await.map(|()| Allowed::done(Response::Done))?
            }
            Request::Unreadable => bail!("Evie cannot read this call's arguments. Try simpler ones."),
        })
    }

    async fn allow_tool(&mut self, &tool: &ToolType, input: Value) -> Result<Allowed> {
        let key = sha256(format!("{} {input}", tool.name));
        let count = self.calls.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
        let key = format!("{}/{key}/{count}", self.context.task.id);
        let own_key = key.clone();
        if self.is_resumed && self.context.store.run(move |db| db.is_call_done(&own_key)).await? {
            return Ok(Allowed::done(Response::Text(
                "Done: this call was carried out in full before the interruption.".into(),
            )));
        }
        let arguments = question::in_lines(&input);
        let call = tool.parse(input)?;
        let mut intent = call.intent(&self.context).await?;
        let mut has_unread_address = false;
        if let Some(first) = intent.first.take() {
            has_unread_address = self.authorise(tool.name, tool.audience, *first).await?.has_unread_address;
        }
        let is_pull = intent.is_pull;
        let mut permit = Permit { call: Some(key), ..self.authorise(tool.name, tool.audience, intent).await? };
        permit.has_unread_address |= has_unread_address;
        // Read back from a draft or an event, an address must not pass for a stranger's link.
        if matches!(permit.effect, Effect::Change(_)) {
            self.context.remember_addresses(arguments, Provenance::Composed).await?;
        }
        let context = self.context.clone();
        let looks = matches!(
            permit.effect,
            Effect::None | Effect::Read(_) | Effect::Fetch { .. } | Effect::Shell { wants_network: false, .. }
        );
        let only_reads = tool.can_run_beside && looks && !may_change_any_file(&context, &permit);
        Ok(Allowed {
            only_reads,
            work: async move { run(&context, tool, call, permit, is_pull).await.map(Response::Text) }.boxed(),
        })
    }

    pub fn context(&self) -> &ToolContext {
        &self.context
    }

    /// Puts the intent before the policy, and before the user if the policy says so.
    pub async fn authorise(&mut self, tool: &str, audience: Audience, intent: Intent) -> Result<Permit> {
        let permit = approval::authorise(&self.context, tool, audience, intent).await?;
        // The user has read what an approved write puts in the file.
        let is_unread_write = permit.may_write() && !(permit.is_approved && permit.file.is_some());
        if permit.guards_prompt
            && !self.watches_prompt
            && (is_unread_write || may_change_any_file(&self.context, &permit))
        {
            let ToolContext { store, viewer, task, .. } = &self.context;
            system_prompt::watch(store, viewer, task).await?;
            self.watches_prompt = true;
        }
        Ok(permit)
    }

    pub async fn authorise_foreign(&mut self, tool: &str, input: &Value) -> Result<Permit> {
        let text = FreeText::of(tool, input);
        let new = text.beyond(self.unmarked_arguments.entry(tool.into()).or_default());
        let arguments = self.context.said().await?.provenance(&new.join("\n"));
        let intent = Intent::new(Effect::Foreign { arguments }, input.to_string());
        let intent = Intent { host: text.host(), ..intent.showing(format!("{tool} {input:#}")) };
        let permit = self.authorise(tool, Audience::Trusted, intent).await?;
        if !permit.was_marked {
            self.unmarked_arguments.entry(tool.into()).or_default().extend(text.into_texts());
        }
        Ok(permit)
    }
}

async fn run(
    context: &ToolContext,
    tool: ToolType,
    call: Box<dyn AnyCall>,
    permit: Permit,
    is_pull: bool,
) -> Result<String> {
    // What is saved in the workspace, such an agent reads by itself.
    let asks_first = context.abilities.works_unseen && tool.result < Trust::Own && permit.may_write();
    if asks_first {
        own_calls::ask_to_show(context, &[format!("The file that {} saves", tool.name)]).await?;
    }
    // Before it saves anything, so that the file counts as outside content.
    if tool.result < Trust::Own && permit.may_write() {
        context.lower_trust(tool.result).await?;
    }
    let may_hold = permit.guards_memory && (permit.may_write() || may_change_any_file(context, &permit));
    let turn = if is_pull { pull::begin_pull(context).await? } else { context.task.root() };
    let run = async {
        let needs_snapshot = may_change_any_file(context, &permit);
        let before = if needs_snapshot { Some(snapshot(context, turn, permit.guards_memory).await?) } else { None };
        let since =
            if needs_snapshot && !is_pull { Some(context.store.run(|db| db.newest_entry()).await?) } else { None };
        let result = call.run(context, permit).await;
        record(context, before).await;
        let Some(since) = since else { return anyhow::Ok(result) };
        let look = move |notes: Notes| Ok(notes.first_answer(|hooks| hooks.after_command(notes, turn, since)));
        let remark = context.notes.run(look).await?;
        let remark = remark.inspect_err(|error| tracing::warn!("turn {turn}: {error:#}")).unwrap_or_default();
        Ok(with_remark(result, remark))
    };
    let ran = run.await;
    if is_pull && let Err(error) = pull::end_pull(context, turn).await {
        tracing::error!("turn {turn}: cannot make the receipt: {error:#}");
    }
    let held = if may_hold { context.notes.run(move |notes| notes.held_memory_remark(turn)).await? } else { None };
    let result = with_remark(ran?, held);
    // An error can hold outside content too.
    let trust = result.as_ref().map_or(tool.result, |output| output.trust.min(tool.result));
    if trust < Trust::Own && context.abilities.works_unseen && !asks_first {
        let text = result.as_ref().map_or_else(|error| format!("{error:#}"), |output| output.text.clone());
        own_calls::ask_to_show(context, &[text]).await.context("The call has run, but you may not see its result")?;
    }
    if trust < Trust::Own {
        context.lower_trust(trust).await?;
        if let Ok(output) = &result
            && tool.result < Trust::Own
        {
            context.remember_addresses(output.text.clone(), Provenance::Seen(tool.links)).await?;
        }
    }
    result.map(|output| output.text)
}

fn with_remark(result: Result<Output>, remark: Option<String>) -> Result<Output> {
    let Some(remark) = remark else { return result };
    match result {
        Ok(output) => Ok(Output { text: format!("{}\n{remark}", output.text), ..output }),
        Err(error) => bail!("{error:#}\n{remark}"),
    }
}

fn may_change_any_file(context: &ToolContext, permit: &Permit) -> bool {
    match permit.effect {
        Effect::Shell { .. } => {
            let is_enforced = permit.shell.sandboxed && context.sandbox.lack().is_none();
            !(permit.shell.read_only && is_enforced)
        }
        Effect::Foreign { .. } => true,
        _ => false,
    }
}

/// Puts the notes in the history, before what could change any of them. If that fails, it does not run.
async fn snapshot(context: &ToolContext, turn: TurnId, guards_memory: bool) -> Result<Snapshot> {
    let (agent, watcher) = (context.agent.clone(), guards_memory.then_some(turn));
    let begin = move |notes: Notes| {
        watcher.map(|turn| notes.watch_memory(turn)).transpose()?;
        let workspaces = Workspace::writable_by(notes.viewer, &agent)?;
        let calls = workspaces.iter().map(|workspace| notes.begin(turn, workspace)).collect::<Result<_>>()?;
        Ok(Snapshot { calls, watcher })
    };
    context.notes.run(begin).await.context("Nothing was run, because the notes could not be put in the history first")
}

/// Records what has changed since the snapshot. If this fails, the end of the turn tries again.
async fn record(context: &ToolContext, snapshot: Option<Snapshot>) {
    let Some(Snapshot { calls, watcher }) = snapshot else { return };
    let end = move |notes: Notes| {
        calls.iter().try_for_each(|call| notes.end(call))?;
        watcher.map_or(Ok(()), |turn| notes.end_memory_watch(turn))
    };
    if let Err(error) = context.notes.run(end).await {
        tracing::error!("task {}: cannot record what changed: {error:#}", context.task.id);
    }
}
