//! Tries the user's real set-up, which no test with stand-ins can. It needs no daemon, and disturbs none.

pub mod machine;
pub mod model;
pub mod report;
pub mod services;
pub mod window;

use std::sync::Arc;

use anyhow::Result;
use futures_util::{FutureExt, Stream, StreamExt, stream};

use crate::engine::config::Config;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Pass,
    /// Evie works, but less well than she could.
    Warn,
    Fail,
}

pub struct Finding {
    pub subject: String,
    pub verdict: Verdict,
    /// What was found or, unless it passed, the fix.
    pub text: String,
}

impl Finding {
    fn new(subject: impl Into<String>, verdict: Verdict, text: impl Into<String>) -> Self {
        Self { subject: subject.into(), verdict, text: text.into() }
    }

    fn of(subject: impl Into<String>, result: Result<String>) -> Self {
        match result {
            Ok(text) => Self::new(subject, Verdict::Pass, text),
            Err(error) => Self::new(subject, Verdict::Fail, format!("{error:#}")),
        }
    }
}

/// The findings, each as soon as it is known. A check of something that is not configured gives none.
pub fn examine(config: Arc<Config>) -> impl Stream<Item = Finding> {
    let checks = [
        machine::config_warnings(config.clone()).boxed_local(),
        machine::folders(config.clone()).boxed_local(),
        in_notes(config.clone(), machine::shell).boxed_local(),
        services::telegram(config.clone()).boxed_local(),
        in_notes(config.clone(), model::models).boxed_local(),
        // After the turn, because most servers tell only the context of a model that is loaded.
        window::context(config.clone()).boxed_local(),
        services::internet(config.clone()).boxed_local(),
        services::calendars(config.clone()).boxed_local(),
        services::mailboxes(config.clone()).boxed_local(),
        services::remotes(config.clone()).boxed_local(),
        in_notes(config.clone(), services::mcp_servers).boxed_local(),
        services::transcription(config.clone()).boxed_local(),
    ];
    let others = Vec::from_iter(config.all_agents().filter(|agent| agent.acp.is_some()).cloned());
    let others = others.into_iter().map(move |agent| {
        in_notes(config.clone(), async move |config| model::other_agent(config, &agent).await).boxed_local()
    });
    stream::iter(checks.into_iter().chain(others)).then(|check| check).flat_map(stream::iter)
}

/// Without the notes such a check would blame something else. That they are gone has been said.
async fn in_notes(config: Arc<Config>, check: impl AsyncFnOnce(Arc<Config>) -> Vec<Finding>) -> Vec<Finding> {
    if config.notes_dir.is_dir() { check(config).await } else { Vec::new() }
}
