//! Agents that speak the Agent Client Protocol. They have a shell and file tools of their own, so the kernel confines
//! the whole process, and each turn counts as one call that may change anything.

pub mod choices;
pub mod launch;
pub mod open;
pub mod own_calls;
pub mod presets;
pub mod session;
pub mod tool_server;
pub mod turn;

use std::{ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::{Context, Result};
use async_trait::async_trait;

use self::launch::Program;
use crate::{
    engine::{
        backend::{Abilities, Backend, Session, SessionFile, launch::Launch},
        people::viewer::Viewer,
    },
    sys::{random, sandbox::Confinement},
};

/// That of the file that says which of the agent's own sessions a conversation has.
pub const SESSION_ENDING: &str = "acp";

pub struct Acp;

#[async_trait]
impl Backend for Acp {
    fn name(&self) -> &'static str {
        "the agent"
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            steer: false,
            compact: false,
            choose_model: true,
            has_config_models: false,
            limits_tools: false,
            defers_tools: false,
            copies_sessions: false,
            reports_each_call: false,
            works_unseen: true,
        }
    }

    fn session_ending(&self) -> &'static str {
        SESSION_ENDING
    }

    fn no_model_advice(&self) -> &'static str {
        "This agent offers no choice of models. Set one in its own settings."
    }

    fn prepare_session_file(&self, file: &Path, _: &Path) -> Result<SessionFile> {
        Ok(if file.exists() { SessionFile::Intact } else { SessionFile::Missing })
    }

    async fn start(&self, viewer: Viewer, launch: Launch, system_prompt: String) -> Result<Box<dyn Session>> {
        Ok(Box::new(open::start(viewer, launch, system_prompt).await?))
    }
}

/// Becomes the agent's program, in its home and its sandbox. Without `arguments`, that logs in.
pub fn log_in(viewer: &Viewer, agent: &str, mut arguments: Vec<OsString>) -> Result<()> {
    let program = Program::prepare(viewer, viewer.agent(agent)?, false, &random::hex(16)?)?;
    if arguments.is_empty() {
        arguments.extend(program.preset.login.iter().map(Into::into));
    }
    // The agent can have written to its home, and programs obey what they find there.
    program.rights.as_ref().map(|rights| anyhow::Ok(Confinement::new(rights)?.enter()?)).transpose()?;
    let error =
        Command::new(&program.file).args(arguments).current_dir(&program.home).env_clear().envs(&program.env).exec();
    Err(error).with_context(|| format!("cannot start {}", program.file.display()))
}
