//! What an agent needs to know of the sync, and its recovery after a kill.

use anyhow::Result;

use super::{settings::SyncSettings, tools::is_synced};
use crate::{
    engine::{
        backend::skills::ShippedSkill, config::agent::Agent, files::handle::Notes, hooks::Hooks, people::viewer::Viewer,
    },
    features::git,
};

pub struct SyncHooks;

impl Hooks for SyncHooks {
    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        // With a clone, the model is told of all tools for git at once.
        let has_clones = viewer.all_agents().any(|agent| agent.repo.is_some());
        (is_on(viewer) && !has_clones).then_some("sync_notes")
    }

    fn skills(&self, viewer: &Viewer, _: &Agent) -> &'static [ShippedSkill] {
        if is_on(viewer) { SKILLS } else { &[] }
    }

    fn instead_of_git(&self, viewer: &Viewer, agent: &Agent) -> Option<&'static str> {
        let advice = "the notes are committed, pulled and pushed for you. To do it now, use sync_notes.";
        (agent.repo.is_none() && is_synced(viewer, agent)).then_some(advice)
    }

    fn recover(&self, notes: Notes) -> Result<()> {
        git::take_back_half_a_pull(notes)
    }
}

const SKILLS: &[ShippedSkill] = &[ShippedSkill { name: "merge", text: include_str!("skills/merge.md") }];

fn is_on(viewer: &Viewer) -> bool {
    viewer.settings::<SyncSettings>().sync.is_some()
}
