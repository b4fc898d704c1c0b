//! What there is to bring over, and what is left.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{files, home::Home, jobs, secrets, skills};
use crate::features::reminders::ScheduleSetup;

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    pub(super) files: Vec<PlannedFile>,
    pub(super) skills: Vec<PlannedSkill>,
    pub(super) jobs: Vec<PlannedJob>,
    /// Each with why.
    pub(super) left: Vec<String>,
    #[serde(skip)]
    with_secrets: bool,
    /// Of all files so far.
    #[serde(skip)]
    pub(super) bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedFile {
    /// In the notes.
    pub path: String,
    pub content: Content,
    pub is_executable: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    /// A note that is there already gets the lines that it lacks.
    Note(String),
    /// In base64.
    Bytes(String),
}

#[derive(Serialize, Deserialize)]
pub struct PlannedSkill {
    pub name: String,
    pub description: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedJob {
    pub setup: ScheduleSetup,
    pub is_paused: bool,
    /// What is different about it here.
    pub remarks: Vec<String>,
}

impl Plan {
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Without its secrets, unless they were asked for. `place` is where it is from.
    pub(super) fn take_text(&mut self, text: &str, place: &str) -> String {
        let taken = if self.with_secrets { text.into() } else { secrets::mask(text) };
        if taken != text {
            self.left.push(format!("what looks like a key or a password in {place}; --with-secrets brings it"));
        }
        taken
    }

    pub(super) fn takes_secrets(&self) -> bool {
        self.with_secrets
    }
}

pub fn read(dir: &Path, with_secrets: bool) -> Result<Plan> {
    let home = Home::open(dir)?;
    let mut plan = Plan { with_secrets, ..Plan::default() };
    secrets::learn(&home)?;
    files::add(&mut plan, &home)?;
    skills::add(&mut plan, &home)?;
    jobs::add(&mut plan, &home)?;
    plan.left.extend(home.other_agents.iter().map(|id| format!("the agent {id}, with its workspace")));
    let names = |table: &serde_json::Value| {
        Vec::from_iter(table.as_object().into_iter().flatten().map(|(name, _)| name.clone()))
    };
    for channel in names(&home.config["channels"]).into_iter().filter(|name| name != "defaults") {
        let why = if channel == "telegram" {
            "stop OpenClaw, and enter its token under Settings"
        } else {
            "Evie does not have it"
        };
        plan.left.push(format!("the channel {channel}: {why}"));
    }
    let servers = names(&home.config["mcp"]["servers"]);
    plan.left
        .extend(servers.iter().map(|name| format!("the MCP server {name}: add it to the config file, as [mcp.NAME]")));
    plan.left.push("the model, with its keys and logins: choose it under Settings".into());

    plan.left.push("past conversations, plugins, hooks and all other settings".into());

    Ok(plan)
}
