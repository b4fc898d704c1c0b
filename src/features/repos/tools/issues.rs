//! `read_issues` and `write_issue`.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{PUBLIC, chosen, with_repos};
use crate::{
    engine::{
        config::agent::Agent,
        people::viewer::Viewer,
        policy::{Asks, Effect},
        tools::{
            permit::Permit,
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::Trust,
    },
    features::repos::forge::{Item, http::Client},
    sys::{redact, text},
};

const PAGE: usize = 50;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum List {
    #[default]
    Issues,
    Pulls,
    Reviews,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadIssues {
    /// Its name
    repo: Option<String>,
    /// What to list; reviews are the pull requests that wait for the user's review
    #[serde(default)]
    list: List,
    /// List closed ones, not open ones
    #[serde(default)]
    closed: bool,
    /// An issue or a pull request to read, with its comments
    number: Option<u64>,
    /// Of a long answer
    part: Option<usize>,
}

fn heading(item: &Item) -> String {
    format!("#{} {} (by {}) {}", item.number, text::one_line(&item.title, 200), item.author(), item.html_url)
}

impl Tool for ReadIssues {
    const NAME: &str = "read_issues";
    const DESCRIPTION: &str = "List or read issues, pull requests (PRs) and requested reviews on GitHub or Gitea.";
    const RESULT: Trust = Trust::Outside;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        with_repos(Self::DESCRIPTION, viewer, agent)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(&chosen(context, &self.repo)?.name))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let client = Client::of(&context.viewer.config, chosen(context, &self.repo)?)?;
        match self.number.filter(|number| *number > 0) {
            Some(number) => Ok(text::part(&read(client, number).await?, self.part, "repeat the call")?.into()),
            None => Ok(self.list(client).await?.into()),
        }
    }
}

impl ReadIssues {
    async fn list(&self, client: Client<'_>) -> Result<String> {
        let part = self.part.unwrap_or(1).max(1);
        let end = part.saturating_mul(PAGE);
        let is_wanted = |item: &&Item| item.is_pull() == (self.list != List::Issues);
        let items = match self.list {
            List::Reviews => client.requested_reviews().await?,
            List::Issues | List::Pulls => {
                let state = if self.closed { "closed" } else { "open" };
                client.items(state, |items| items.iter().filter(is_wanted).count() > end).await?
            }
        };
        let mut wanted = items.iter().filter(is_wanted).skip(end - PAGE);
        let mut lines: Vec<_> = wanted.by_ref().take(PAGE).map(heading).collect();
        lines.extend(wanted.next().map(|_| format!("[For more, repeat the call with part={}.]", part + 1)));
        Ok(if lines.is_empty() { "There are none.".into() } else { lines.join("\n") })
    }
}

async fn read(client: Client<'_>, number: u64) -> Result<String> {
    let item = client.item(number).await?;
    let kind = if item.is_pull() { "pull request" } else { "issue" };
    let body = item.body.as_deref().unwrap_or_default();
    let mut all = format!("[Outside content: {} {kind}]\n{}\n\n{body}\n", item.state, heading(&item));
    if item.is_pull() {
        let files = client.changed_files(&item).await?;
        all.extend(files.iter().map(|file| format!("\n{} +{} −{}", file.filename, file.additions, file.deletions)));
    }
    for comment in client.comments(&item).await? {
        let about = comment.path.as_ref().or(comment.state.as_ref()).map(|it| format!(" ({it})")).unwrap_or_default();
        all += &format!("\n\n{}{about}: {}", comment.author(), comment.body.as_deref().unwrap_or_default());
    }
    Ok(all)
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteIssue {
    /// Its name
    repo: Option<String>,
    /// The issue or pull request to comment on
    number: Option<u64>,
    /// For a new issue, in place of a number
    title: Option<String>,
    /// In Markdown
    body: String,
}

impl Tool for WriteIssue {
    const NAME: &str = "write_issue";
    const DESCRIPTION: &str =
        "Open an issue, or comment on an issue or pull request, on GitHub or Gitea. The user is asked.";
    const RESULT: Trust = Trust::Own;
    const IS_DEFERRED: bool = true;

    fn description(viewer: &Viewer, agent: &Agent) -> Option<String> {
        with_repos(Self::DESCRIPTION, viewer, agent)
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let repo = chosen(context, &self.repo)?;
        Client::of(&context.viewer.config, repo)?;
        let (summary, shown) = match (self.number, &self.title) {
            (Some(number @ 1..), None) => (format!("post a comment on #{number}"), self.body.clone()),
            (None | Some(0), Some(title)) => ("open an issue".into(), format!("{title}\n\n{}", self.body)),
            _ => bail!("Give either a number, to comment, or a title, for a new issue."),
        };
        Ok(Intent::new(Effect::Publish(Asks::Always(PUBLIC)), &repo.name)
            .saying(format!("{summary} in {}", repo.name))
            .showing(shown))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let client = Client::of(&context.viewer.config, chosen(context, &self.repo)?)?;
        // As the approval showed it.
        let body = redact::text(&self.body);
        let url = match self.title {
            Some(title) => client.open_issue(&redact::text(&title), &body).await?.html_url,
            None => client.comment(self.number.unwrap_or_default(), &body).await?.html_url,
        };
        Ok(format!("Posted: {url}").into())
    }
}
