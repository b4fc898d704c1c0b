//! Back ends: the programs that run the model. The engine knows them only through `Backend` and `Session`.

pub mod event;
#[cfg(test)]
pub mod fake;
pub mod launch;
pub mod skills;

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};
use async_trait::async_trait;

use self::{
    event::AgentEvent,
    launch::{Launch, Prompt},
};
use crate::engine::{
    config::{Config, agent::Agent, pi::MIN_CONTEXT_WINDOW},
    ids::TurnId,
    log::settings::OutsideRequest,
    people::viewer::Viewer,
    queue::turn::Usage,
};

#[async_trait]
pub trait Backend: Send + Sync {
    /// For messages.
    fn name(&self) -> &'static str;

    fn abilities(&self) -> Abilities;

    /// That of its sessions' files.
    fn session_ending(&self) -> &'static str {
        "jsonl"
    }

    /// What to tell a user who has no model yet.
    fn no_model_advice(&self) -> &'static str;

    /// The back end's own name for a model of the config.
    fn model_name(&self, _config: &Config, model: &str) -> String {
        model.into()
    }

    /// The default that the user has chosen in the back end itself.
    fn preferred_model(&self, _config: &Config) -> Option<String> {
        None
    }

    /// Clears up after an Evie that was killed. It may block.
    fn recover(&self, _config: &Config) {}

    /// Makes a session's file fit to be resumed in `workspace`. It may block.
    fn prepare_session_file(&self, file: &Path, workspace: &Path) -> Result<SessionFile>;

    /// Returns once the session can take a prompt. The caller sets the time limit, here and for a [`Session`].
    async fn start(&self, viewer: Viewer, launch: Launch, system_prompt: String) -> Result<Box<dyn Session>>;
}

/// How back ends differ. Evie calls the methods of [`Session`] that match the first three only where those are true.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// Take a further message in the middle of a turn.
    pub steer: bool,
    pub compact: bool,
    pub choose_model: bool,
    /// It runs the models that the config names, and is the one whose model `evie status` reports on.
    pub has_config_models: bool,
    /// Its tools can be cut down to those that only read, or to none.
    pub limits_tools: bool,
    /// It keeps rarely needed tools out of the prompt, until the model searches for them.
    pub defers_tools: bool,
    /// A session's file can be copied, for a turn beside it.
    pub copies_sessions: bool,
    /// It reports what each model call has cost, and not only the whole turn at its end.
    pub reports_each_call: bool,
    /// It opens files and runs commands by itself, and those share its network. So it gets no outside content without an
    /// approval, and its changes are found by comparing the notes before and after its turn.
    pub works_unseen: bool,
}

/// The back ends that an agent can have.
#[derive(Clone)]
pub struct Backends {
    pub usual: Arc<dyn Backend>,
    /// For an agent whose `acp` names a program.
    pub acp: Arc<dyn Backend>,
}

impl Backends {
    pub fn of(&self, agent: &Agent) -> Arc<dyn Backend> {
        if agent.acp.is_some() { self.acp.clone() } else { self.usual.clone() }
    }
}

/// One running agent. Dropping it ends the agent.
#[async_trait]
pub trait Session: Send {
    /// `None` if it has no credentials for any.
    fn model(&self) -> Option<&Model>;

    /// Begins a turn. A refusal comes as [`AgentEvent::Rejected`].
    fn prompt(&mut self, prompt: Prompt);

    /// Safe to cancel.
    async fn next(&mut self) -> Result<AgentEvent>;

    /// Ends the running turn, and returns what the agent did meanwhile.
    async fn abort(&mut self) -> Result<Vec<AgentEvent>>;

    /// Gives the agent a moment to finish, and then ends it.
    async fn stop(self: Box<Self>);

    /// Queues a message for the running turn. [`AgentEvent::UserMessage`] shows that the model has got it.
    async fn steer(&mut self, _prompt: Prompt) -> Result<()> {
        bail!("this agent takes no message during a turn")
    }

    /// Drops the steering messages that the model has not got.
    async fn clear_steering(&mut self) -> Result<()> {
        Ok(())
    }

    /// `None` if the conversation is too short. The summary leaves out the requests that brought outside content.
    async fn compact(&mut self, _outside: Vec<OutsideRequest>) -> Result<Option<Compaction>> {
        bail!("this agent cannot compact")
    }

    async fn models(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Switches to the first of `names` that it can use. False if there is none.
    async fn switch_model(&mut self, _names: &[String]) -> Result<bool> {
        Ok(false)
    }

    async fn thinking_levels(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn skills(&mut self) -> Result<Vec<OfferedSkill>> {
        Ok(Vec::new())
    }

    fn model_name(&self) -> Option<String> {
        self.model().map(|model| model.name.clone())
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    /// `provider/id`.
    pub name: String,
    pub context_window: i64,
    pub takes_images: bool,
}

impl Model {
    /// Its context cannot hold Evie's instructions, her tools and an answer.
    pub fn is_too_small(&self) -> bool {
        (1..MIN_CONTEXT_WINDOW.into()).contains(&self.context_window)
    }
}

pub struct Compaction {
    pub tokens_before: i64,
    /// An estimate.
    pub tokens_after: i64,
    /// The requests with outside content that have left the context.
    pub left_out: Vec<TurnId>,
    pub usage: Usage,
}

/// A skill or a prompt template.
pub struct OfferedSkill {
    pub name: String,
    pub description: String,
}

pub enum SessionFile {
    Intact,
    Missing,
    /// It has been set aside, and the session starts afresh.
    Damaged,
}
