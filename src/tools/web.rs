//! `fetch_url` and `web_search`.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    permit::{EXISTS, Permit},
    tool::{Intent, Output, Tool, ToolContext},
};
use crate::{
    config::Config,
    domain::{address, setup::agent::Agent, timing, trust::Trust, vault::note},
    guard::{arguments, policy::Effect},
    notes::{Notes, documents::web, edit::Wanted, memory},
    services::{
        fetch::{self, Limits},
        search,
    },
    sys::{redact, text},
};

/// Without its fragment, which no server is sent.
pub(super) fn parse_address(text: &str) -> Result<Url> {
    let mut url = address::parse(text).context("That is no http or https address.")?;
    url.set_fragment(None);
    Ok(url)
}

async fn is_known(context: &ToolContext, url: &Url) -> Result<bool> {
    let (conversation, url) = (context.task.conversation.clone(), url.clone());
    context.store.run(move |db| db.is_known_address(&conversation, &url)).await
}

pub(super) async fn opening(context: &ToolContext, url: &Url) -> Result<Intent> {
    let intent = Intent::new(Effect::Fetch { is_known: is_known(context, url).await? }, url.as_str());
    let host = url.host_str().unwrap_or_default();
    let summary =
        format!("open an address on {host} that I have composed myself, so that host learns all that it holds");
    Ok(Intent { host: arguments::host_of(url.as_str()), ..intent.saying(summary) })
}

/// The addresses in `text` need no approval from now on.
pub(super) async fn remember(context: &ToolContext, text: String) -> Result<()> {
    let conversation = context.task.conversation.clone();
    context.store.unsynced().run(move |db| db.remember_addresses(&conversation, &text)).await
}

#[derive(Deserialize, JsonSchema)]
pub struct FetchUrl {
    /// The address
    url: String,
    /// Of a long text
    part: Option<usize>,
    /// New .md note for its text, or file to download to
    save_to: Option<String>,
}

impl Tool for FetchUrl {
    const NAME: &str = "fetch_url";
    const DESCRIPTION: &str = "Read a web page, PDF or feed.";
    const RESULT: Trust = Trust::Outside;

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let url = parse_address(&self.url)?;
        let opening = opening(context, &url).await?;
        let Some(path) = &self.save_to else { return Ok(opening) };
        Ok(opening.and(Intent::write_file(context, path, &format!("What is at {url}")).await?))
    }

    async fn run(self, context: &ToolContext, permit: Permit) -> Result<Output> {
        let url = parse_address(&self.url)?;
        let as_note = self.save_to.as_ref().map(|path| note::is_markdown(path));
        if self.save_to.is_some() {
            check_new_file(context, &permit).await?;
        }
        // A redirect could take what the model has put in an address on to a stranger.
        let may_leave_host = !permit.was_marked || is_known(context, &url).await?;
        let limits = Limits { may_leave_host, ..if as_note == Some(false) { Limits::DOWNLOAD } else { Limits::PAGE } };
        let fetched = context.stop.run_until_cancelled(fetch::get(&context.config, url.clone(), limits)).await;
        let download = fetched.context("The turn was stopped.")??;
        let path = self.save_to.unwrap_or_default();
        if as_note == Some(false) {
            let file = download.file.reopen()?;
            let bytes = file.metadata()?.len();
            permit.create(context, Wanted::Copy { of: file, mode: None }).await?;
            return Ok(format!("Saved {path}, {bytes} bytes.").into());
        }
        let text = web::of_download(context.config.clone(), &download, &context.stop).await?;
        if as_note.is_some() {
            let today = timing::day(context.store.now(), context.config.zone);
            let note =
                format!("---\nsource: {}\ncreated: {today}\n---\n\n{}\n", json!(download.url.as_str()), text.trim());
            permit.create(context, Wanted::bytes(redact::text(&note))).await?;
            return Ok(format!("Saved as {path}. It begins: {}", text::one_line(&text, 300)).into());
        }
        let page =
            format!("[From {}; outside content]\n{}", download.url, text::part(&text, self.part, "repeat the call")?);
        // An address that only a grant let through may hold another, which the page could repeat.
        if may_leave_host || permit.is_approved {
            remember(context, format!("{url} {page}")).await?;
        }
        Ok(page.into())
    }
}

/// For what comes from outside. It must replace nothing, and must not become an instruction file.
pub(super) async fn check_new_file(context: &ToolContext, permit: &Permit) -> Result<()> {
    let real = permit.path()?.to_owned();
    let check = move |notes: Notes| {
        ensure!(real.symlink_metadata().is_err(), EXISTS);
        ensure!(!memory::is_memory(notes.config, &real), "That is an instruction file. Choose another name.");
        Ok(())
    };
    context.notes.run(check).await
}

#[derive(Deserialize, JsonSchema)]
pub struct WebSearch {
    /// A few words
    query: String,
}

impl Tool for WebSearch {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = "Search the web.";
    const RESULT: Trust = Trust::Outside;

    fn description(config: &Config, _: &Agent) -> Option<String> {
        config.internet.search.as_ref().map(|_| Self::DESCRIPTION.into())
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(&self.query))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let hits = search::search(&context.config, &self.query).await?;

        // A title or a snippet may quote the query.
        remember(context, hits.iter().map(|hit| format!("{} ", hit.url)).collect()).await?;
        Ok(search::text(&hits).into())
    }
}
