//! Tells the model of the browser, and follows addresses into stored prompts.

use anyhow::Result;
use async_trait::async_trait;

use super::{addresses, settings::Internet};
use crate::engine::{hooks::Hooks, people::viewer::Viewer, tools::tool::ToolContext};

pub struct InternetHooks;

#[async_trait]
impl Hooks for InternetHooks {
    fn deferred_tools(&self, viewer: &Viewer) -> Option<&'static str> {
        viewer.settings::<Internet>().browser.is_some().then_some("the browser")
    }

    async fn before_prompt_is_stored(&self, context: &ToolContext, prompt: &str) -> Result<()> {
        addresses::record_in_job(context, prompt).await
    }
}
