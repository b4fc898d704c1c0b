//! An actor's agent process: started when a turn needs it, and replaced when a turn needs another.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};
use tokio::time::Instant;

use super::{
    context::TurnContext,
    default_model,
    introduction::about_the_chat,
    slots::{Slot, SlotNeed, Slots},
};
use crate::{
    engine::{
        backend::{Model, Session, SessionFile, launch::Launch},
        files::{
            handle::{Notes, Workspaces},
            system_prompt,
            workspace::Workspace,
        },
        layout,
        log::{conversation::Conversation, message::Message},
        people::{self, person::Person, viewer::Viewer},
        queue::task::SessionUse,
        store::{Db, Store},
        tools::offer::Toolset,
        trust::Trust,
    },
    sys::sandbox::probe::Support,
};

const MAX_START: Duration = Duration::from_secs(120);
const CALL_SYSTEM_PROMPT: &str = "You are one step in an automation. Answer with only what is asked for.";

pub struct AgentProcess {
    store: Store,
    workspaces: Workspaces,
    sandbox: Support,
    slots: Arc<Slots>,
    running: Option<Running>,
}

struct Running {
    session: Box<dyn Session>,
    viewer: Viewer,
    launch: Launch,
    since: Instant,
    /// That of its system prompt.
    trust: Trust,
    slot: Option<Slot>,
    /// A copy of the conversation's session file, which is removed with this.
    copy: Option<TempPath>,
}

impl AgentProcess {
    pub fn new(store: Store, workspaces: Workspaces, sandbox: Support, slots: Arc<Slots>) -> Self {
        Self { store, workspaces, sandbox, slots, running: None }
    }

    pub fn session(&mut self) -> Option<&mut (dyn Session + 'static)> {
        self.running.as_mut().map(|running| running.session.as_mut())
    }

    /// That of the system prompt, which a script may have filled with outside content.
    pub fn trust(&self) -> Trust {
        self.running.as_ref().map_or(Trust::Own, |running| running.trust)
    }

    pub fn has_run_for(&self) -> Duration {
        self.running.as_ref().map_or(Duration::ZERO, |running| running.since.elapsed())
    }

    /// A session that fits the turn. If this is cancelled, no process is left.
    pub async fn session_for(&mut self, context: &TurnContext) -> Result<&mut (dyn Session + 'static)> {
        let launch = context.launch();
        // One that has no usable model is started again: somebody may have logged in, or raised the server's context.
        let is_usable = |model: &Model| !model.is_too_small();
        let fits = |running: &Running| {
            running.launch == launch
                && running.viewer.is_same_as(&context.viewer)
                && running.session.model().is_some_and(is_usable)
        };
        if context.session_use != SessionUse::Shared || !self.running.as_ref().is_some_and(fits) {
            let slot = match (self.stop_and_keep_slot().await, context.slot) {
                (_, SlotNeed::Callers) => None,
                (Some(slot), _) => Some(slot),
                (None, SlotNeed::Own) => Some(self.slots.take().await?),
                (None, SlotNeed::OwnOrCallers(root, depth)) => Some(self.slots.take_or_borrow(root, depth).await?),
            };
            self.running = Some(self.start(context, launch, slot).await?);
        }
        self.session().context("the agent is gone")
    }

    async fn start(&mut self, context: &TurnContext, launch: Launch, slot: Option<Slot>) -> Result<Running> {
        let Self { store, workspaces, .. } = &*self;
        let TurnContext { viewer, backend, agent, conversation, .. } = context;
        let notes = workspaces.of(&context.viewer);
        for hooks in viewer.hooks() {
            hooks.before_start(context, &notes).await?;
        }
        let own_agent = agent.clone();
        let prepare = move |notes: Notes| {
            notes.link_shared_folder()?;
            notes.check_present(&Workspace::of(notes.viewer, &own_agent)?)
        };
        notes.run(prepare).await?;
        let (system_prompt, trust) = if context.toolset == Toolset::Empty {
            (context.call_prompt.clone().unwrap_or(CALL_SYSTEM_PROMPT.into()), Trust::Own)
        } else {
            let (prompt, trust) = system_prompt::load(store, viewer, agent, conversation).await?;
            let (agent, to, sandbox, abilities) =
                (agent.clone(), conversation.clone(), self.sandbox, backend.abilities());
            let complete = move |notes: Notes| {
                let chat =
                    notes.store.run_blocking(|db| about_the_chat(db, notes.viewer, &agent, &to, sandbox, abilities))?;
                let is_in_group =
                    notes.store.run_blocking(|db| people::person_of(db, &notes.viewer.config, &to.chat))?
                        == Person::Guest;
                Ok(format!("{prompt}\n\n{chat}{}", notes.memory(&agent, is_in_group)?))
            };
            (notes.run(complete).await?, trust)
        };

        let mut copy = None;
        if let Some(file) = launch.session.clone() {
            let context = context.clone();
            copy = notes.run(move |notes| prepare_session_file(notes.store, &context, &file)).await?;
        }
        let session_file = copy.as_deref().map(Into::into).or(launch.session.clone());
        let start = async {
            let own_launch = Launch { session: session_file, ..launch.clone() };
            let mut session = backend.start(viewer.clone(), own_launch, system_prompt).await?;
            if launch.model.is_none() && backend.abilities().has_config_models {
                default_model::keep(store, backend, &mut *session, context).await?;
            }
            anyhow::Ok(session)
        };
        let started = tokio::time::timeout(MAX_START.min(viewer.config.pi.turn_timeout), start).await;
        let session = started.ok().with_context(|| format!("{} did not start in time", backend.name()))??;
        Ok(Running { session, viewer: viewer.clone(), launch, since: Instant::now(), trust, slot, copy })
    }

    async fn stop_and_keep_slot(&mut self) -> Option<Slot> {
        let running = self.running.take()?;
        running.session.stop().await;
        drop(running.copy);
        running.slot
    }

    pub async fn stop(&mut self) {
        self.stop_and_keep_slot().await;
    }
}

/// Returns the copy, if the turn works on one.
fn prepare_session_file(store: &Store, context: &TurnContext, file: &Path) -> Result<Option<TempPath>> {
    let (backend, workspace) = (&context.backend, &context.agent.workspace);
    if context.session_use != SessionUse::Copy {
        let found = backend.prepare_session_file(file, workspace)?;
        if context.session_use == SessionUse::Shared {
            store.run_blocking(|db| report_loss(db, &context.conversation, found))?;
        }
        return Ok(None);
    }
    let cache = context.viewer.config.state_dir.join(layout::CACHE);
    let copy = NamedTempFile::with_prefix_in("tmp-session-", cache)?.into_temp_path();
    if file.exists() {
        std::fs::copy(file, &copy)?;
    }
    backend.prepare_session_file(&copy, workspace)?;
    Ok(Some(copy))
}

fn report_loss(db: &Db, to: &Conversation, found: SessionFile) -> Result<()> {
    let what = match found {
        SessionFile::Damaged => "was damaged, and is set aside in the state directory",
        SessionFile::Missing if db.settings(to)?.context_tokens > 0 => "is empty or gone",
        SessionFile::Missing | SessionFile::Intact => return Ok(()),
    };
    db.change_settings(to, |settings| settings.context_tokens = 0)?;
    let text = format!("The file with our conversation {what}, so I am starting afresh. Your notes are not affected.");
    db.send(to, Message::plain(text)).map(drop)
}
