//! What one call of `set_up` has made, as the database keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::{
    config::addition::{Addition, Reach},
    ids::AdditionId,
    log::conversation::{Chat, Conversation},
    people::{member::Member, person::Person, viewer::Viewer},
    policy::grant::{Grant, Need},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSetup {
    pub id: AdditionId,
    /// That of its first table.
    pub name: String,
    /// It is read and checked again at each start and reload, against the config of that time.
    pub toml: String,
    /// Where it was made, and where its messages go.
    pub conversation: Conversation,
    pub person: Person,
    /// The agent that made it. It has no more rights than that one.
    pub agent: String,
    pub scope: Reach,
    pub secrets: Vec<Secret>,
    /// The names of its MCP servers, and of its agents.
    #[serde(default)]
    pub servers: Vec<String>,
    #[serde(default)]
    pub agents: Vec<String>,
    /// The record of its person, if that is a member.
    #[serde(skip)]
    pub member: Option<Member>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    /// Who gets it, in words. A changed set-up keeps a secret only if this stays the same.
    pub used_for: String,
    /// Evie makes it up, and shows it in the web app and the terminal.
    pub is_generated: bool,
    pub value: Option<String>,
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl StoredSetup {
    /// What the engine knows of it.
    pub fn addition(&self) -> Arc<Addition> {
        let Self { id, conversation, agent, scope, member, .. } = self.clone();
        Arc::new(Addition { id, conversation, agent, reach: scope, member })
    }

    /// For whom it works. `any` is anybody's viewer.
    pub fn viewer(&self, any: &Viewer) -> Viewer {
        Viewer::working_for(any, &self.person, self.member.clone())
    }

    /// `None` for the owner's. Anybody else's events are kept apart, under their chat.
    pub fn private_to(&self) -> Option<&Chat> {
        (self.person != Person::Owner).then_some(&self.conversation.chat)
    }

    pub fn missing_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.iter().filter(|secret| secret.value.is_none())
    }

    /// If it has that very secret, for the same use.
    pub fn value_of(&self, wanted: &Secret) -> Option<&String> {
        let is_same =
            |own: &&Secret| Secret { value: None, ..(*own).clone() } == Secret { value: None, ..wanted.clone() };
        self.secrets.iter().find(is_same)?.value.as_ref()
    }

    /// Whether the grant is for one of its agents, or for a tool of one of its servers.
    pub fn is_subject_of(&self, grant: &Grant) -> bool {
        let is_own_tool = |tool: &String| {
            self.servers.iter().any(|name| tool.starts_with(&format!("mcp__{}__", name.replace('-', "_"))))
        };
        self.agents.contains(&grant.agent)
            || matches!(&grant.need, Need::Tool(tool) | Need::Host { tool, .. } if is_own_tool(tool))
    }

    pub fn without_secret_values(mut self) -> Self {
        self.secrets.iter_mut().for_each(|secret| secret.value = None);
        self
    }
}

/// For whom a source or a route works. Without a set-up, that is the owner.
pub fn viewer_for(any: &Viewer, setup: Option<&StoredSetup>) -> Viewer {
    setup.map_or_else(|| Viewer::owner(any), |setup| setup.viewer(any))
}
