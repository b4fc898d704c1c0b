//! The tools for `[[repo]]`.

pub mod code;
pub mod issues;
pub mod job;
pub mod remote;

use super::settings::{Repo, RepoSettings};
use crate::engine::{config::agent::Agent, people::viewer::Viewer, tools::tool::ToolContext};

/// Why a post is asked about each time.
const PUBLIC: &str = "Others will read it, and it cannot be undone.";

/// A repository's agent reaches only its own.
fn reachable<'a>(viewer: &'a Viewer, agent: &Agent) -> Vec<&'a Repo> {
    viewer
        .settings::<RepoSettings>()
        .repos
        .iter()
        .filter(|repo| agent.repo.as_ref().is_none_or(|own| *own == repo.name))
        .collect()
}

fn with_repos(description: &str, viewer: &Viewer, agent: &Agent) -> Option<String> {
    let names = Vec::from_iter(reachable(viewer, agent).iter().map(|repo| repo.name.as_str())).join(", ");
    (!names.is_empty()).then(|| format!("{description} Repositories: {names}."))
}

/// The name can be left out where there is only one.
fn chosen<'a>(context: &'a ToolContext, name: &Option<String>) -> anyhow::Result<&'a Repo> {
    let all = reachable(&context.viewer, &context.agent);
    let is_it = |repo: &&&Repo| name.as_ref().map_or(all.len() == 1, |name| repo.name.eq_ignore_ascii_case(name));
    let names = || Vec::from_iter(all.iter().map(|repo| repo.name.as_str())).join(", ");
    all.iter().find(is_it).copied().ok_or_else(|| anyhow::anyhow!("Give one of these as repo: {}.", names()))
}
