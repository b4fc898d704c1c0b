//! Tries the user's real set-up, which no test with stand-ins can. It needs no daemon, and disturbs none.

pub mod machine;
pub mod model;
pub mod services;
pub mod window;

use anyhow::Result;
use futures_util::{FutureExt, Stream, StreamExt, stream};

use crate::engine::people::viewer::Viewer;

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
    pub fn new(subject: impl Into<String>, verdict: Verdict, text: impl Into<String>) -> Self {
        Self { subject: subject.into(), verdict, text: text.into() }
    }

    pub fn of(subject: impl Into<String>, result: Result<String>) -> Self {
        match result {
            Ok(text) => Self::new(subject, Verdict::Pass, text),
            Err(error) => Self::new(subject, Verdict::Fail, format!("{error:#}")),
        }
    }
}

/// The findings, each as soon as it is known. A check of something that is not configured gives none.
pub fn examine(viewer: Viewer) -> impl Stream<Item = Finding> {
    let checks = [
        machine::config_warnings(viewer.clone()).boxed_local(),
        machine::folders(viewer.clone()).boxed_local(),
        in_notes(viewer.clone(), machine::shell).boxed_local(),
        services::telegram(viewer.clone()).boxed_local(),
        in_notes(viewer.clone(), model::models).boxed_local(),
        // After the turn, because most servers tell only the context of a model that is loaded.
        window::context(viewer.clone()).boxed_local(),
        services::internet(viewer.clone()).boxed_local(),
        services::calendars(viewer.clone()).boxed_local(),
        services::mailboxes(viewer.clone()).boxed_local(),
        services::remotes(viewer.clone()).boxed_local(),
        in_notes(viewer.clone(), services::mcp_servers).boxed_local(),
        services::transcription(viewer.clone()).boxed_local(),
    ];
    let others = Vec::from_iter(viewer.all_agents().filter(|agent| agent.acp.is_some()).cloned());
    let others = others.into_iter().map(move |agent| {
        in_notes(viewer.clone(), async move |viewer| model::other_agent(viewer, &agent).await).boxed_local()
    });
    stream::iter(checks.into_iter().chain(others)).then(|check| check).flat_map(stream::iter)
}

/// Without the notes such a check would blame something else. That they are gone has been said.
async fn in_notes(viewer: Viewer, check: impl AsyncFnOnce(Viewer) -> Vec<Finding>) -> Vec<Finding> {
    if viewer.notes_dir.is_dir() { check(viewer).await } else { Vec::new() }
}
