//! The config as a member's `Viewer` has it: with no agent, workspace, script or path of anybody else's.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::member::Member;
use crate::{
    engine::{
        config::{
            Config,
            agent::{Agent, Mode},
            pi::{DEFAULT_SYSTEM_PROMPT, SessionManagerConfig},
            prompt::PromptSource,
            security::Security,
        },
        layout,
    },
    features::{automations::setups::stored::StoredSetup, internet::settings::Internet},
    sys::safe_fs,
};

/// The names of members' agents, and so of their workspaces, start with this. No name in the config can.
const MEMBER_AGENT: &str = "member:";
/// The agent whose workspace is the shared folder. No member's folder has a dot.
pub const SHARED_AGENT: &str = "member:.shared";

#[derive(Clone)]
pub struct MemberView {
    pub member: Member,
    /// Then the shared folder is all that they reach.
    pub is_in_group: bool,
    /// Its real path. `None` unless it is there, with no link on the way.
    pub shared: Option<PathBuf>,
    owners: Arc<Config>,
}

impl Config {
    pub fn for_member(self: &Arc<Self>, member: Member, is_in_group: bool) -> Arc<Self> {
        let owners = self.view.as_ref().map_or(self, |view| &view.owners);
        let shared = owners.shared_dir();
        let agent = |name: String, workspace| {
            let Agent { model, tools, mode, sandbox, .. } = owners.default_agent.clone();
            let mut agent = Agent { name, model, tools, mode: mode.min(Mode::Auto), ..Agent::new(workspace) };
            agent.sandbox.timeout = sandbox.timeout;
            agent.sandbox.limits = sandbox.limits;
            agent
        };
        let mut agents = BTreeMap::new();
        let default_agent = if is_in_group {
            agent(SHARED_AGENT.into(), shared.clone().unwrap_or(owners.members_dir.join(".no-shared-folder")))
        } else {
            agents.extend(shared.clone().map(|dir| (SHARED_AGENT.into(), agent(SHARED_AGENT.into(), dir))));
            let mut own = agent(format!("{MEMBER_AGENT}{}", member.folder), owners.members_dir.join(&member.folder));
            own.sandbox.write.extend(shared.clone());
            own
        };
        let log_dir = owners.state_dir.join(layout::MEMBER_LOGS).join(&member.folder);
        let is_theirs = |setup: &StoredSetup| !is_in_group && setup.private_to() == Some(&member.chat);
        // No field is left to `..`, so whoever adds one must decide whether members get it.
        Arc::new(Self {
            file: owners.file.clone(),
            env: owners.env.clone(),
            proxy: owners.proxy.clone(),
            notes_dir: default_agent.workspace.clone(),
            state_dir: owners.state_dir.clone(),
            members_dir: owners.members_dir.clone(),
            zone: member.zone.unwrap_or(owners.zone),
            expose_errors: false,
            prompt_script_timeout: owners.prompt_script_timeout,
            task_retention: owners.task_retention,
            event_retention: owners.event_retention,
            notes: owners.notes.for_member(log_dir),
            telegram: owners.telegram.clone(),
            transcription: owners.transcription.clone(),
            pi: SessionManagerConfig {
                system_prompt: PromptSource::Literal(DEFAULT_SYSTEM_PROMPT.into()),
                ..owners.pi.clone()
            },
            named_models: owners.named_models.clone(),
            security: Security { allow: Vec::new(), ..owners.security.clone() },
            default_agent,
            agents,
            chat_agents: Vec::new(),
            budget: owners.budget,
            schedules: Vec::new(),
            sources: Vec::new(),
            routes: Vec::new(),
            skills: owners
                .skills
                .iter()
                .filter(|skill| skill.setup.as_deref().is_some_and(is_theirs))
                .cloned()
                .collect(),
            mcp_servers: Vec::new(),
            setups: owners.setups.iter().filter(|setup| is_theirs(&setup.stored)).cloned().collect(),
            http: None,
            internet: Internet {
                search: owners.internet.search.clone(),
                open_hosts: owners.internet.open_hosts.clone(),
                ..Internet::default()
            },
            calendars: Vec::new(),
            sync: None,
            repos: Vec::new(),
            secrets: owners.secrets.clone(),
            scripts: owners.scripts.clone(),
            warnings: Vec::new(),
            problems: Vec::new(),
            view: Some(MemberView { member, is_in_group, shared, owners: owners.clone() }),
        })
    }

    /// The config that was read from the file, with everybody's set-ups.
    pub fn owners(&self) -> &Self {
        self.view.as_ref().map_or(self, |view| &view.owners)
    }

    /// Like [`Self::owners`], to keep.
    pub fn whole(self: &Arc<Self>) -> Arc<Self> {
        self.view.as_ref().map_or(self, |view| &view.owners).clone()
    }

    /// The config with which a set-up's work is done.
    pub fn for_setup(self: &Arc<Self>, setup: Option<&StoredSetup>) -> Arc<Self> {
        setup.and_then(|setup| setup.member.clone()).map_or(self.whole(), |member| self.for_member(member, false))
    }

    pub fn member(&self) -> Option<&Member> {
        self.view.as_ref().map(|view| &view.member)
    }

    /// Where the shared folder belongs, whether or not it is there.
    pub fn shared_path(&self) -> Option<PathBuf> {
        Some(safe_fs::real_path(&self.owners().notes_dir).ok()?.join(&self.owners().notes.shared))
    }

    /// A link in its place could lead members anywhere in the owner's notes.
    pub fn shared_dir(&self) -> Option<PathBuf> {
        let path = self.shared_path()?;
        (path.is_dir() && safe_fs::real_path(&path).ok()? == path).then_some(path)
    }

    /// The name of the link to the shared folder, at the top of a member's notes.
    pub fn shared_link(&self) -> &Path {
        self.notes.shared.file_name().unwrap_or_default().as_ref()
    }

    /// A file of the shared folder as a member's own chat knows it.
    pub fn through_shared_link(&self, real: &Path) -> Option<PathBuf> {
        let shared = self.view.as_ref().filter(|view| !view.is_in_group)?.shared.as_ref()?;
        Some(self.shared_link().join(real.strip_prefix(shared).ok()?))
    }

    /// The real path of anybody's workspace. It is for keeping the journal straight, and gives no right to look there.
    pub fn workspace_root(&self, key: &str) -> Option<PathBuf> {
        let owners = self.owners();
        let folder = match (self.agent(key).or(owners.agent(key)), key.strip_prefix(MEMBER_AGENT)) {
            (Ok(agent), _) => agent.workspace.clone(),
            _ if key == SHARED_AGENT => owners.shared_dir()?,
            (_, folder) => owners.members_dir.join(folder?),
        };
        safe_fs::real_path(&folder).ok()
    }

    /// Whether the changes in this workspace may be shown and undone.
    pub fn sees_workspace(&self, key: &str) -> bool {
        match self.view {
            Some(_) => self.agent(key).is_ok(),
            None => !key.starts_with(MEMBER_AGENT),
        }
    }

    /// Each member has an index of their own, so that not even a ranking depends on another's notes.
    pub fn index_dir(&self) -> PathBuf {
        let owners = self.state_dir.join(layout::INDEX);
        if self.view.is_some() { owners.join(&self.default_agent.name) } else { owners }
    }

    /// Whether both come from one reading of the file, and are for the same person.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let whose = |config: &Self| config.view.clone().map(|view| (view.member, view.is_in_group, view.shared));
        std::ptr::eq(self.owners(), other.owners()) && whose(self) == whose(other)
    }
}
