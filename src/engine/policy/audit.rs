//! Everything in a config, or about this kernel, that weakens the defences.

use super::paths;
use crate::{
    engine::{config::agent::Mode, people::viewer::Viewer},
    sys::{safe_fs::real_path, sandbox::probe::Support},
};

pub fn weaknesses(viewer: &Viewer, support: Support) -> Vec<String> {
    let mut found = Vec::new();
    found.extend(
        support
            .lack()
            .map(|lack| format!("{lack} So every command asks first; the README says which machines have the sandbox")),
    );
    for agent in viewer.all_agents() {
        let who = if agent.is_default() { "the agent".into() } else { format!("agent {}", agent.name) };
        if agent.acp.is_some() {
            found.push(format!(
                "{who} is another program than pi: its shell has the network, and can see its key or login"
            ));
            if support.lack().is_some() && agent.mode != Mode::Bypass {
                found.push(format!("{who} cannot be confined here, so it does not start"));
            }
        }
        if agent.mode == Mode::Bypass && agent.acp.is_some() && support.lack().is_none() {
            found
                .push(format!("{who} is in bypass mode: it is confined, but asks only before it gets outside content"));
        } else if agent.mode == Mode::Bypass {
            found.push(format!(
                "{who} is in bypass mode: it has no sandbox and never asks, not even for security.approve"
            ));
            continue;
        }
        if agent.sandbox.network {
            found.push(format!("{who} has an open network (sandbox.network), so it can send the notes anywhere"));
        }
        let paths = paths::of(viewer, agent);
        // Writing the directory of a link is as good as writing its target.
        let writable = |path: &&std::path::PathBuf| {
            path.ancestors().any(|path| real_path(path).is_ok_and(|real| paths.shell_can_write(&real)))
        };
        for path in viewer.config.private_paths().iter().filter(writable) {
            found.push(format!(
                "{who} can write {}, and so escape the sandbox; move it out of the writable paths",
                path.display()
            ));
        }
    }

    found.extend(
        viewer
            .config
            .security
            .allow
            .iter()
            .map(|tools| format!("the tools {tools} run outside the sandbox without asking")),
    );
    found.extend(viewer.hooks().flat_map(|hooks| hooks.weaknesses(viewer)));
    if viewer.has_terminal() {
        found
            .push("the web app has a terminal, so the owner's browser can run anything as Evie (http.terminal)".into());
    }
    if viewer.config.telegram.as_ref().is_some_and(|telegram| telegram.group_guests) {
        found.push("every member of an allowed group can have the notes read to them (telegram.group_guests)".into());
    }
    found
}
