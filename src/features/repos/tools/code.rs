//! `read_code`: a look at a repository's base branch, which needs no clone and no shell.

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{chosen, remote::fetch, with_repos};
use crate::{
    engine::{
        config::agent::Agent,
        people::viewer::Viewer,
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    sys::text,
};

/// That of a minified file would fill the answer.
const MAX_LINE_CHARS: usize = 300;

#[derive(Deserialize, JsonSchema)]
pub struct ReadCode {
    /// Its name
    repo: Option<String>,
    /// A file to read, or a folder to list or search; default is all
    #[serde(default)]
    path: String,
    /// Exact text to search for, in any letter case
    query: Option<String>,
    /// Of a long answer
    part: Option<usize>,
}

impl Tool for ReadCode {
    const NAME: &str = "read_code";
    const DESCRIPTION: &str = "List, search or read the latest files of a git repository.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        with_repos(Self::DESCRIPTION, viewer, agent)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(format!("{}: {}", chosen(context, &self.repo)?.name, self.path)))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let fetched = fetch(context, chosen(context, &self.repo)?).await?;
        let mirror = &fetched.mirror;
        let tip = mirror.branches().await?.remove(&fetched.base).context("The repository has no files yet.")?;
        let path = self.path.trim_start_matches("./").trim_matches('/');
        let path = if path == "." { "" } else { path };
        let object = format!("{tip}:{path}");
        let within = if path.is_empty() { "." } else { path };
        let kind = mirror.git().try_run(&["cat-file", "-t", &object]).await?.output;
        let found = match (kind.trim_ascii(), self.query) {
            (b"", _) => bail!("There is no {path} in {}. Without a path, this lists the files.", fetched.base),
            (_, Some(query)) => {
                let grep = ["grep", "-nIiF", "-f", "-", tip.as_str(), "--", within];
                let hits = text::decode(&mirror.git().input(query.trim()).try_run(&grep).await?.output);
                let prefix = format!("{tip}:");
                hits.lines().map(|hit| text::clip(hit.trim_start_matches(&prefix), MAX_LINE_CHARS) + "\n").collect()
            }
            (b"blob", None) => match mirror.git().run(&["cat-file", "blob", &object]).await? {
                content if content.contains(&0) => bail!("{path} is not text."),
                content => text::decode_file(&content),
            },
            (_, None) => mirror.git().text(&["ls-tree", "-r", "--name-only", tip.as_str(), "--", within]).await?,
        };
        Ok(if found.is_empty() {
            "Nothing found.".into()
        } else {
            text::part(&found, self.part, "repeat the call")?.into()
        })
    }
}
