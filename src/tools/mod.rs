//! The daemon's end of every tool call: judge it, ask where needed, and do it.

mod approval;
mod delegate;
mod files;
mod foreign;
mod recall;
mod schedules;
mod shell;
mod specs;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
pub use specs::{activity, for_task};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    app::App,
    config::{Agent, Config},
    notes::{Notes, Workspace},
    pi::{Event, Request, Responder},
    store::OpenCall,
    task::Task,
};

/// The tools of one turn.
pub struct Toolbox {
    app: Arc<App>,
    config: Arc<Config>,
    task: Task,
    agent: Agent,
    stop: CancellationToken,
    /// Real paths that have passed the policy.
    readable: HashSet<PathBuf>,
    writable: HashSet<PathBuf>,
    /// Calls that are running inside pi, by their id.
    foreign: HashMap<String, Vec<OpenCall>>,
}

impl Toolbox {
    pub fn new(app: Arc<App>, task: Task, agent: Agent, stop: CancellationToken) -> Self {
        Self {
            config: app.config(),
            app,
            task,
            agent,
            stop,
            readable: HashSet::new(),
            writable: HashSet::new(),
            foreign: HashMap::new(),
        }
    }

    /// Serves requests and dialogs one at a time, until `events` closes.
    pub async fn serve(mut self, mut events: mpsc::UnboundedReceiver<Event>, pi: Responder) {
        while let Some(event) = events.recv().await {
            match event {
                Event::Request { id, request } => pi.answer_request(&id, self.handle(request).await).await,
                Event::Dialog { id, dialog } => match self.ask_for_extension(&dialog).await {
                    Ok(Some(answer)) => pi.answer_dialog(&id, &dialog, answer).await,
                    Ok(None) | Err(_) => pi.cancel(&id).await,
                },
                _ => {}
            }
        }
    }

    async fn handle(&mut self, request: Request) -> Result<String> {
        ensure!(!self.stop.is_cancelled(), "The turn was stopped.");
        if !self.task.tools_began {
            // Stored before anything is done, so that a restart never repeats this turn blindly.
            let id = self.task.id;
            self.app.store.run(move |db| db.mark_tools_began(id)).await?;
            self.task.tools_began = true;
        }
        match request {
            Request::Permit { tool, input, path } => self.permit_file(&tool, &input, path).await,
            Request::Read { path } => self.read_file(path).await,
            Request::Write { path, content } => self.write_file(path, content).await,
            Request::Begin { id, tool, input } => self.begin_foreign(id, &tool, &input).await,
            Request::End { id } => self.end_foreign(&id).await,
            Request::Run { tool, input } => match tool.as_str() {
                "bash" => self.bash(&input).await,
                "search_notes" => self.search_notes(&input).await,
                "add_schedule" => self.add_schedule(&input).await,
                "list_schedules" => self.list_schedules().await,
                "remove_schedule" => self.remove_schedule(&input).await,
                "send_file" => self.send_file(&input).await,
                "search_history" => self.search_history(&input).await,
                "delegate" => self.delegate(&input).await,
                _ => bail!("There is no tool named {tool}."),
            },
        }
    }

    /// Takes the snapshot before a call that may change anything. Without one, the call does not run.
    async fn begin_changes(&self, is_marked: bool) -> Result<Vec<OpenCall>> {
        let task = self.task.root();
        let agent = self.agent.clone();
        let begin = move |notes: Notes| {
            let calls = Workspace::writable_by(notes.config, &agent)?
                .iter()
                .map(|it| notes.begin(task, it))
                .collect::<Result<_>>()?;
            if is_marked {
                notes.hold_memory()?;
            }
            Ok(calls)
        };
        self.app.notes(begin).await.context("Nothing was run, because the notes could not be put in the history first")
    }

    async fn end_changes(&self, calls: Vec<OpenCall>) {
        // The call stays open if this fails, and the end of the turn tries again.
        if let Err(error) = self
            .app
            .notes(move |notes| calls.iter().try_for_each(|call| notes.end(call)).and_then(|()| notes.release_memory()))
            .await
        {
            tracing::error!("task {}: cannot record what changed: {error:#}", self.task.id);
        }
    }
}

fn argument<'a>(input: &'a Value, name: &str) -> Result<&'a str> {
    input[name].as_str().filter(|text| !text.trim().is_empty()).with_context(|| format!("{name} is missing."))
}
