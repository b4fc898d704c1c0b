//! The pi coding agent. Nothing outside this module knows its flags, files or protocol.

pub mod catalog;
pub mod event;
pub mod launch;
pub mod providers;
pub mod requests;
pub mod rpc;
pub mod session_file;

use std::{path::Path, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::mcp;
use crate::engine::{
    backend::{Abilities, Backend, Session, SessionFile, launch::Launch},
    config::Config,
    people::viewer::Viewer,
};

pub struct Pi;

#[async_trait]
impl Backend for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            steer: true,
            compact: true,
            choose_model: true,
            has_config_models: true,
            limits_tools: true,
            defers_tools: true,
            copies_sessions: true,
            reports_each_call: true,
            works_unseen: false,
        }
    }

    fn no_model_advice(&self) -> &'static str {
        launch::NO_MODEL
    }

    fn model_name(&self, config: &Config, model: &str) -> String {
        providers::qualified(config, model)
    }

    fn preferred_model(&self, config: &Config) -> Option<String> {
        launch::preferred_model(&config.state_dir)
    }

    fn recover(&self, config: &Config) {
        launch::clear_stale_locks(&config.state_dir, Duration::ZERO);
        mcp::remove_plans(config);
    }

    fn prepare_session_file(&self, file: &Path, workspace: &Path) -> Result<SessionFile> {
        session_file::prepare(file, workspace)
    }

    async fn start(&self, viewer: Viewer, launch: Launch, system_prompt: String) -> Result<Box<dyn Session>> {
        Ok(Box::new(rpc::Process::start(viewer, launch, system_prompt).await?))
    }
}
