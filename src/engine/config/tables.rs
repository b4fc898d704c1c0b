//! The `[[tables]]`, and what only all of them together can show: names that clash, and names that stand for nothing.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use toml::Value;

use super::{
    add_on::{McpServer, Skill},
    agent::{Agent, AgentSetup},
    check::Check,
    env::Env,
    reader::read,
};
use crate::engine::{log::conversation::Conversation, people::profile::Profile};

/// `[[chat]]`: the agent that answers in a chat or a topic.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChatSection {
    chat_id: Option<i64>,
    topic: Option<i32>,
    agent: Option<String>,
}

/// `[[tables]]` that have yet to be read with [`repeated`]. There may be thousands. Each is read by itself, so that a
/// fault in one has only that one read again.
pub type Unread = Option<Value>;

/// A table that has been read, with the check for its place in the file.
pub struct Placed<'a, T> {
    pub table: T,
    pub check: Check<'a>,
    /// Counted from 1.
    pub number: usize,
}

/// Reads the `[[key]]` tables.
pub fn repeated<'a, T: DeserializeOwned>(
    top: &Check<'a>,
    env: &Env,
    key: &str,
    value: &Option<Value>,
) -> Vec<Placed<'a, T>> {
    let Some(value) = value else { return Vec::new() };
    let Some(items) = value.as_array() else {
        top.problem(key, format!("write each as [[{key}]], with double brackets"));
        return Vec::new();
    };
    let place = |(item, number)| {
        let check = top.inner(&format!("{key}[{number}]"));
        Some(Placed { table: read(item, env, &check)?, check, number })
    };
    items.iter().zip(1..).filter_map(place).collect()
}

/// Reads and checks the `[key.NAME]` tables.
pub fn named<S: DeserializeOwned, T>(
    top: &Check,
    env: &Env,
    key: &str,
    tables: &BTreeMap<String, Value>,
    validate: impl Fn(&S, &Check, &str) -> Option<T>,
) -> Vec<T> {
    let one = |(name, value): (&String, &Value)| {
        let check = top.inner(&format!("{key}.{name}"));
        validate(&read(value, env, &check)?, &check, name)
    };
    tables.iter().filter_map(one).collect()
}

pub fn agents(top: &Check, env: &Env, tables: &BTreeMap<String, Value>, default: &Agent) -> BTreeMap<String, Agent> {
    let agents =
        named(top, env, "agents", tables, |setup: &AgentSetup, check, name| Some(setup.check(check, name, default)));
    agents.into_iter().map(|agent| (agent.name.clone(), agent)).collect()
}

pub fn check_add_ons(top: &Check, skills: &[Skill], servers: &[McpServer], is_agent: impl Fn(&str) -> bool) {
    let of_skills = skills.iter().map(|it| (format!("skills.{}.agent", it.name), &it.agent));
    for (key, agent) in of_skills.chain(servers.iter().map(|it| (format!("mcp.{}.agent", it.name), &it.agent))) {
        if let Some(name) = agent.as_ref().filter(|name| !is_agent(name)) {
            top.problem(&key, format!("there is no agent named {name:?}"));
        }
    }
}

pub fn chat_agents(sections: Vec<Placed<ChatSection>>) -> Vec<(Conversation, String)> {
    let one = |Placed { table, check, .. }: Placed<ChatSection>| {
        check.require("chat_id", &table.chat_id, "name the chat");
        check.require("agent", &table.agent, "name the agent that answers there");
        check.target(table.chat_id, table.topic).zip(check.agent(&table.agent))
    };
    sections.into_iter().filter_map(one).collect()
}

/// For skills and MCP servers that name their agent.
pub fn check_agents(top: &Check, owner: &Profile) {
    check_add_ons(top, &owner.skills, &owner.mcp_servers, |name| owner.agent(name).is_ok());
    for server in &owner.mcp_servers {
        if server.agent.as_ref().and_then(|name| owner.agents.get(name)).is_some_and(|agent| agent.acp.is_some()) {
            top.problem(&format!("mcp.{}.agent", server.name), "an agent with acp gets no MCP server but Evie's own");
        }
    }
}
