//! Who runs a turn, and how: the agent, its model, its tools and its session.

use std::sync::Arc;

use anyhow::Result;

use super::slots::SlotNeed;
use crate::{
    engine::{
        backend::{Abilities, Backend, Backends, launch::Launch},
        config::{add_on::AddOn, agent::Agent},
        failure::Advice,
        ids::TurnId,
        layout,
        log::{conversation::Conversation, settings::Settings},
        people::{self, person::Person, viewer::Viewer},
        queue::task::{Origin, Overrides, SessionUse, Task},
        store::Db,
        tools::offer::Toolset,
    },
    sys::random,
};

/// Fixed when the turn is taken from the queue.
#[derive(Clone)]
pub struct TurnContext {
    pub viewer: Viewer,
    pub conversation: Conversation,
    pub agent: Agent,
    pub settings: Settings,
    pub overrides: Overrides,
    pub backend: Arc<dyn Backend>,
    /// The number of its own clone, if it has one.
    pub clone_id: Option<TurnId>,
    pub session_use: SessionUse,
    pub toolset: Toolset,
    /// The system prompt of a call, if it has its own.
    pub call_prompt: Option<String>,
    pub slot: SlotNeed,
    /// Messages up to here were waiting already. They do not steer, and get turns of their own.
    pub backlog_through: Option<TurnId>,
}

impl TurnContext {
    /// As for a person's message. A command uses this, so that it finds the conversation's agent running.
    pub fn of_conversation(db: &Db, backends: &Backends, viewer: Viewer, conversation: &Conversation) -> Result<Self> {
        Self::new(db, backends, Viewer::of(db, &viewer, &Person::Owner, conversation)?, conversation)
    }

    fn new(db: &Db, backends: &Backends, viewer: Viewer, conversation: &Conversation) -> Result<Self> {
        let new_file = format!("{}-{}.jsonl", db.now.format("%Y%m%d-%H%M%S"), random::hex(4)?);
        let mut settings = db.change_settings(conversation, |settings| {
            settings.session.get_or_insert(new_file);
        })?;
        // A group's agent is one of the owner's.
        settings.agent.take_if(|_| viewer.is_member());
        let agent = people::agent_for(db, &viewer, conversation, &settings)?.clone();
        Ok(Self {
            conversation: conversation.clone(),
            backend: backends.of(&agent),
            agent,
            settings,
            overrides: Overrides::default(),
            clone_id: None,
            session_use: SessionUse::Shared,
            toolset: Toolset::Full,
            call_prompt: None,
            slot: SlotNeed::Own,
            backlog_through: db.newest_task()?,
            viewer,
        })
    }

    pub fn of_task(db: &Db, backends: &Backends, viewer: Viewer, task: &Task) -> Result<Self> {
        let usual =
            Self::new(db, backends, Viewer::of(db, &viewer, &task.person, &task.conversation)?, &task.conversation)?;
        let overrides = task.origin.overrides();
        let named = overrides.agent.as_ref().and_then(|name| usual.viewer.agent(name).ok());
        let mut agent = named.unwrap_or(&usual.agent).clone();
        if let Some(id) = task.clone_id() {
            agent.workspace = usual.viewer.config.state_dir.join(layout::JOBS).join(id.to_string());
        }
        let mut settings = usual.settings.clone();
        // The usual back end stands in for one that cannot be held to reading the notes.
        if Toolset::of(task) != Toolset::Full && !backends.of(&agent).abilities().limits_tools {
            agent.acp = None;
            agent.model = usual.viewer.default_agent.model.clone();
            settings.model = None;
        }
        let backend = backends.of(&agent);
        let session_use = match task.session_use() {
            SessionUse::Copy if !backend.abilities().copies_sessions => SessionUse::Fresh,
            other => other,
        };
        Ok(Self {
            agent,
            backend,
            clone_id: task.clone_id(),
            overrides,
            session_use,
            settings,
            toolset: Toolset::of(task),
            call_prompt: if let Origin::Call { system_prompt, .. } = &task.origin {
                system_prompt.clone()
            } else {
                None
            },
            slot: match &task.origin {
                Origin::Delegate { root, callers, copy: Some(_), .. } => SlotNeed::OwnOrCallers(*root, callers.len()),
                Origin::Delegate { .. } => SlotNeed::Callers,
                _ if task.session_use() == SessionUse::Copy => SlotNeed::Callers,
                _ => SlotNeed::Own,
            },
            ..usual
        })
    }

    /// Those of its back end.
    pub fn abilities(&self) -> Abilities {
        self.backend.abilities()
    }

    /// Those that can work in this conversation.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.viewer.all_agents().filter(|agent| {
            agent.addition.as_ref().is_none_or(|addition| addition.reaches(&self.conversation, &self.agent))
        })
    }

    /// Another agent must not stand in for one that is gone: it may have more rights.
    pub fn check_agent(&self) -> Result<(), Advice> {
        let is_gone = |name: &str| self.agents().all(|agent| agent.name != name);
        match (&self.overrides.agent, &self.settings.agent) {
            (Some(name), _) if is_gone(name) => {
                Err(Advice(format!("This was for the agent {name}, which is no longer in the config.")))
            }
            (None, Some(name)) if is_gone(name) => Err(Advice(format!(
                "This chat's agent, {name}, is no longer in the config. Choose another with /agent."
            ))),
            _ => Ok(()),
        }
    }

    /// The job's, else the one chosen with `/model`, else the agent's.
    pub fn model(&self) -> Option<String> {
        let configured =
            |model: &Option<String>| model.as_deref().map(|model| self.backend.model_name(&self.viewer.config, model));
        let chosen = if self.overrides.agent.is_none() { self.settings.model.clone() } else { None };
        configured(&self.overrides.model).or(chosen).or(configured(&self.agent.model))
    }

    fn own<T: Clone>(&self, all: &[AddOn<T>]) -> Vec<AddOn<T>> {
        all.iter().filter(|add_on| add_on.is_for(&self.conversation, &self.agent)).cloned().collect()
    }

    pub fn launch(&self) -> Launch {
        let session = if self.session_use == SessionUse::Fresh { None } else { self.settings.session.as_ref() };
        let session = self.overrides.lasting_session.as_ref().or(session);
        let ending = self.backend.session_ending();
        Launch {
            workspace: self.agent.workspace.clone(),
            agent: self.agent.name.clone(),
            is_read_only: self.abilities().works_unseen && self.settings.plan,
            session: session
                .map(|name| self.viewer.config.state_dir.join(layout::SESSIONS).join(name).with_extension(ending)),
            model: self.model(),
            thinking: if self.session_use == SessionUse::Shared { self.settings.thinking.clone() } else { None },
            tools: self.toolset.specs(&self.viewer, &self.agent),
            only_tools: self.toolset.patterns(&self.viewer, &self.agent),
            has_add_ons: !self.viewer.is_member(),
            skills: self.viewer.hooks().flat_map(|hooks| hooks.skills(&self.viewer, &self.agent)).copied().collect(),
            own_skills: self.own(&self.viewer.skills),
            mcp_servers: if self.toolset == Toolset::Full { self.own(&self.viewer.mcp_servers) } else { Vec::new() },
        }
    }
}
