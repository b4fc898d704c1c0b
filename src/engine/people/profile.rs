//! The part of the settings that differs from person to person.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use chrono_tz::Tz;

use super::member::Member;
use crate::engine::{
    config::{
        Config,
        account::Holder,
        add_on::{McpServer, Skill},
        addition::Addition,
        agent::{Agent, Mode},
        feature_settings::{AllSettings, FeatureSettings},
        notes::NotesConfig,
        pi,
        prompt::PromptSource,
    },
    layout,
    log::conversation::Conversation,
    policy::grant::Need,
    queue::task::Overrides,
};

/// The names of members' agents, and so of their workspaces, start with this. No name in the config can.
pub const MEMBER_AGENT: &str = "member:";
/// The agent whose workspace is the shared folder. No member's folder has a dot.
pub const SHARED_AGENT: &str = "member:.shared";

/// One person's notes, agents and accounts. The owner's comes from the config file, and grows by what is added from
/// chats. A member's has no agent, workspace, script or path of anybody else's.
#[derive(Clone)]
pub struct Profile {
    pub notes_dir: PathBuf,
    pub zone: Tz,
    pub expose_errors: bool,
    pub notes: NotesConfig,
    /// For the agents that have none of their own.
    pub system_prompt: PromptSource,
    pub default_agent: Agent,
    pub agents: BTreeMap<String, Agent>,
    /// The agent that a chat or topic starts with.
    pub chat_agents: Vec<(Conversation, String)>,
    pub skills: Vec<Skill>,
    pub mcp_servers: Vec<McpServer>,
    /// The jobs that features may queue, so that their agents and models are known in advance.
    pub jobs: Vec<KnownJob>,
    /// The only private names and addresses that the network gate lets pass. In lower case, perhaps with a port.
    pub private_hosts: Vec<String>,
    /// What every task may do without asking, as if it had a grant.
    pub allowed: Vec<Need>,
    pub features: AllSettings,
}

#[derive(Clone)]
pub struct KnownJob {
    /// The key of the `[[table]]` that describes it.
    pub table: &'static str,
    pub overrides: Overrides,
}

/// How a member is here.
#[derive(Clone, PartialEq)]
pub struct Membership {
    pub member: Member,
    /// In a group, the shared folder is all that they reach.
    pub is_in_group: bool,
    /// The shared folder's real path. `None` unless it is there, with no link on the way.
    pub shared: Option<PathBuf>,
}

impl Membership {
    /// Whether it is one of their own accounts, which they have only in private.
    pub fn holds(&self, holder: &Holder) -> bool {
        !self.is_in_group && holder.member.as_ref() == Some(&self.member.chat)
    }

    /// Whether it is one of their own, which they have only in private.
    pub fn owns(&self, addition: &Addition) -> bool {
        !self.is_in_group && addition.member.as_ref().is_some_and(|member| member.chat == self.member.chat)
    }
}

impl Profile {
    pub fn settings<T: FeatureSettings>(&self) -> &T {
        self.features.get()
    }

    pub fn agent(&self, name: &str) -> Result<&Agent> {
        let found = self.all_agents().find(|agent| agent.name == name);
        found.with_context(|| format!("the config has no agent named {name:?}"))
    }

    /// Those that were added from chats come last, so that none lends its name to a workspace.
    pub fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        let named = |is_added| self.agents.values().filter(move |agent| agent.addition.is_some() == is_added);
        [&self.default_agent].into_iter().chain(named(false)).chain(named(true))
    }

    /// Every folder that some agent can write.
    pub fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.all_agents().flat_map(Agent::writable_paths)
    }

    /// Whether the job is for another program than pi.
    pub fn is_for_acp(&self, overrides: &Overrides) -> bool {
        overrides.agent.as_ref().and_then(|name| self.agents.get(name)).is_some_and(|agent| agent.acp.is_some())
    }

    /// What a member gets of the owner's profile.
    pub(super) fn for_member(&self, config: &Config, membership: &Membership) -> Self {
        let Membership { member, is_in_group, shared } = membership;
        let mut agents = BTreeMap::new();
        let default_agent = if *is_in_group {
            let nowhere = config.members_dir.join(".no-shared-folder");
            self.members_agent(SHARED_AGENT.into(), shared.clone().unwrap_or(nowhere))
        } else {
            let folder = config.members_dir.join(&member.folder);
            let mut own = self.members_agent(format!("{MEMBER_AGENT}{}", member.folder), folder);
            if let Some(shared) = shared {
                agents.insert(SHARED_AGENT.into(), self.members_agent(SHARED_AGENT.into(), shared.clone()));
                own.sandbox.write.push(shared.clone());
            }
            own
        };
        let mut skills = self.skills.clone();
        skills.retain(|skill| skill.addition.as_ref().is_some_and(|addition| membership.owns(addition)));
        // No field is left to `..`, so whoever adds one must decide whether members get it.
        Self {
            notes_dir: default_agent.workspace.clone(),
            zone: member.zone.unwrap_or(self.zone),
            expose_errors: false,
            notes: self.notes.for_member(config.state_dir.join(layout::MEMBER_LOGS).join(&member.folder)),
            system_prompt: pi::default_system_prompt(),
            default_agent,
            agents,
            chat_agents: Vec::new(),
            skills,
            mcp_servers: Vec::new(),
            jobs: Vec::new(),
            private_hosts: Vec::new(),
            allowed: self.allowed.clone(),
            features: self.features.for_member(membership),
        }
    }

    /// It has the default agent's model, tools and limits.
    fn members_agent(&self, name: String, workspace: PathBuf) -> Agent {
        let Agent { model, tools, mode, sandbox, .. } = self.default_agent.clone();
        let mut agent = Agent { name, model, tools, mode: mode.min(Mode::Auto), ..Agent::new(workspace) };
        agent.sandbox.timeout = sandbox.timeout;
        agent.sandbox.limits = sandbox.limits;
        agent
    }
}
