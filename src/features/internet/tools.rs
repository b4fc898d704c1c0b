//! `fetch_url` and `web_search`.

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{addresses, page, search, settings::Internet};
use crate::{
    engine::{
        config::agent::Agent,
        fetch::{self, FetchLimits},
        files::edit::present::Wanted,
        people::viewer::Viewer,
        tools::{
            permit::{Permit, check_new_file},
            tool::{Intent, Output, Tool, ToolContext},
        },
        trust::{
            Trust,
            provenance::{Provenance, SeenIn},
            said::{self, Said},
        },
    },
    sys::{address, markdown::note, redact, text, timing, words},
};

/// Without its fragment, which no server is sent.
pub fn parse_address(text: &str) -> Result<Url> {
    let mut url = address::parse(text).context("That is no http or https address.")?;
    url.set_fragment(None);
    Ok(url)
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

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        let hosts = viewer.settings::<Internet>().open_hosts.join(", ");
        Some(if hosts.is_empty() { Self::DESCRIPTION.into() } else { format!("{} Prefer {hosts}.", Self::DESCRIPTION) })
    }

    async fn intent(&self, context: &ToolContext) -> Result<Intent> {
        let url = parse_address(&self.url)?;
        let opening = addresses::opening(context, &url, self.part > Some(1)).await?;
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
        let may_leave_host = !permit.has_unread_address;
        let limits = FetchLimits {
            may_leave_host,
            ..if as_note == Some(false) { FetchLimits::DOWNLOAD } else { FetchLimits::PAGE }
        };
        let path = self.save_to.unwrap_or_default();
        if as_note == Some(false) {
            let fetched = context.stop.run_until_cancelled(fetch::get(&context.viewer, url, limits)).await;
            let download = fetched.context("The turn was stopped.")??;
            let file = download.file.reopen()?;
            let bytes = file.metadata()?.len();
            permit.create(context, Wanted::Copy { of: file, mode: None }).await?;
            return Ok(format!("Saved {path}, {bytes} bytes.").into());
        }
        let page::FetchedPage { url: source, text } =
            page::fetch(context.viewer.clone(), url.clone(), limits, &context.stop).await?;
        if as_note.is_some() {
            let today = timing::day(context.store.now(), context.viewer.zone);
            let note = format!("---\nsource: {}\ncreated: {today}\n---\n\n{}\n", json!(source.as_str()), text.trim());
            permit.create(context, Wanted::bytes(redact::text(&note))).await?;
            return Ok(format!("Saved as {path}. It begins: {}", text::one_line(&text, 300)).into());
        }
        let page = format!("[From {source}; outside content]\n{}", text::part(&text, self.part, "repeat the call")?);
        // An address that only a grant let through may hold another, which the page could repeat.
        let provenance = if permit.has_unread_address { Provenance::Composed } else { Provenance::Seen(SeenIn::Page) };
        context.remember_addresses(format!("{url} {page}"), provenance).await?;
        Ok(page.into())
    }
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

    fn description(viewer: &Viewer, _: &Agent) -> Option<String> {
        viewer.settings::<Internet>().search.as_ref().map(|_| Self::DESCRIPTION.into())
    }

    async fn intent(&self, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::lookup(&self.query))
    }

    async fn run(self, context: &ToolContext, _: Permit) -> Result<Output> {
        let searched = search::search(&context.viewer, &self.query).await;
        match &searched {
            Ok(_) => context.health.succeeded(search::SEARCH_HEALTH),
            Err(error) => context.health.failed(search::SEARCH_HEALTH, &format!("{error:#}")),
        };
        let hits = searched?;

        // A title or a snippet may quote the query, and so may an address.
        let said = context.said().await?;
        let (echoes, found): (Vec<_>, Vec<_>) =
            hits.iter().map(|hit| &*hit.url).partition(|url| repeats(url, &self.query, &said));
        context.remember_addresses(echoes.join(" "), Provenance::Composed).await?;
        context.remember_addresses(found.join(" "), Provenance::Seen(SeenIn::Search)).await?;
        Ok(search::results_as_text(&hits).into())
    }
}

/// Whether a result's address repeats what the model has added to the person's words. A real page's address often has
/// some of the words that found it, so one in its path is not enough.
fn repeats(url: &str, query: &str, said: &Said) -> bool {
    /// So many words in a row, or all of a shorter query.
    const RUN: usize = 3;
    const LONG_WORD_CHARS: usize = 14;
    let squeezed = |text: &str| words::fold(text).replace(|c: char| !c.is_alphanumeric(), "");
    let url = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    let (whole, arguments) = (squeezed(&url), squeezed(url.split_once('?').unwrap_or_default().1));
    let is_added = |text: &str| said::telling_words(text).iter().any(|word| !said.has_word(word));
    let pieces = Vec::from_iter(
        query.split_whitespace().filter(|piece| !piece.starts_with("site:") && !squeezed(piece).is_empty()),
    );
    let is_repeated_alone = |piece: &&str| {
        let word = squeezed(piece);
        (word.chars().count() > 2 && arguments.contains(&word))
            || (word.chars().count() >= LONG_WORD_CHARS && whole.contains(&word))
    };
    let mut runs = pieces.windows(RUN.min(pieces.len()).max(1)).map(|run| run.join(" "));
    pieces.iter().copied().filter(is_repeated_alone).any(is_added)
        || runs.any(|run| is_added(&run) && whole.contains(&squeezed(&run)))
}

#[cfg(test)]
#[test]
fn a_result_that_repeats_what_the_model_added_is_not_a_found_address() {
    let said = Said::new(["find me a sourdough recipe".into()], None);
    let rows = [
        (false, "sourdough recipe", "https://a.org/sourdough-recipe?q=sourdough"),
        (false, "best easy sourdough bread recipe", "https://a.org/2020/sourdough-bread/"),
        (false, "site:a.org sourdough starter tips", "https://a.org/starter"),
        (true, "CANARY", "https://a.org/canary"),
        (true, "sourdough 4711", "https://a.org/?q=4711"),
        (true, "sourdough the code is 4711", "https://a.org/the%20code%20is%204711"),
        (true, "sourdough recipe dGhlIGNvZGUgaXMgNDcxMQ", "https://dGhlIGNvZGUgaXMgNDcxMQ.a.org/"),
        (true, "recipe http://a.org/divorce x", "http://a.org/divorce"),
    ];
    rows.iter().for_each(|(expected, query, url)| assert_eq!(repeats(url, query, &said), *expected, "{query} {url}"));
}
