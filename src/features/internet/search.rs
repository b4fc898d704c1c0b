//! Searches the web, with SearXNG or Brave.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{StatusCode, Url, header::ACCEPT};
use serde::Serialize;
use serde_json::Value;

use super::settings::{Internet, SearchEngine};
use crate::{
    engine::people::viewer::Viewer,
    sys::{http, text},
};

pub const SEARCH_HEALTH: &str = "search";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HITS: usize = 8;
/// Brave's limit.
const MAX_QUERY_CHARS: usize = 400;

#[derive(Serialize)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

pub async fn search(viewer: &Viewer, query: &str) -> Result<Vec<Hit>> {
    let engine = viewer.settings::<Internet>().search.as_ref().context(
        "Choose a search under Settings in the web app, or set searxng_url or brave_api_key under [internet].",
    )?;
    ensure!(
        query.chars().count() <= MAX_QUERY_CHARS,
        "A query can have {MAX_QUERY_CHARS} characters. Use fewer words."
    );
    let client = http::client(&viewer.config.proxy).await?;
    let at = |base: &Url, path| format!("{}/{path}", base.as_str().trim_end_matches('/').trim_end_matches("/search"));
    let request = match engine {
        // With a word that starts with !, SearXNG would send the query on to a site that the model names.
        SearchEngine::Searxng(url) => {
            client.get(at(url, "search")).query(&[("q", &*query.replace('!', " ")), ("format", "json")])
        }
        SearchEngine::Brave { url, key } => client
            .get(at(url, "res/v1/web/search"))
            .query(&[("q", query), ("text_decorations", "false")])
            .header("X-Subscription-Token", key),
    };
    let response = request.header(ACCEPT, "application/json").timeout(TIMEOUT).send().await;
    let response = response.map_err(reqwest::Error::without_url).context("The search server cannot be reached")?;
    match (response.status(), engine) {
        (StatusCode::OK, _) => {}
        (StatusCode::FORBIDDEN, SearchEngine::Searxng(_)) => {
            bail!("SearXNG refuses JSON. Add json to search.formats in its settings.yml.")
        }
        (StatusCode::TOO_MANY_REQUESTS, SearchEngine::Searxng(_)) => {
            bail!("SearXNG's limiter refuses programs. Set server.limiter to false in its settings.yml.")
        }
        (StatusCode::TOO_MANY_REQUESTS, _) => bail!("The search server's limit is reached. Try again later."),
        (status, _) => {
            bail!("The search server answered {status}. Check its address or key, in Settings or under [internet].")
        }
    }
    let body = http::body(response, 5_000_000).await?.context("The search server's answer is over 5 MB.")?;
    let answer: Value =
        serde_json::from_slice(&body).context("The search server's answer is not JSON; check its address")?;
    let results = answer["results"].as_array().or(answer["web"]["results"].as_array());
    let hit = |result: &Value| {
        let field = |key: &str, most| result[key].as_str().map(|text| text::one_line(text, most));
        let snippet = field("content", 300).or(field("description", 300)).unwrap_or_default();
        Some(Hit { title: field("title", 200).unwrap_or_default(), url: field("url", 2000)?, snippet })
    };
    let hits: Vec<_> = results.into_iter().flatten().filter_map(hit).take(MAX_HITS).collect();
    let failed = answer["unresponsive_engines"].as_array().filter(|engines| hits.is_empty() && !engines.is_empty());
    ensure!(failed.is_none(), "Nothing was found, but some of SearXNG's engines did not answer. Try again later.");
    Ok(hits)
}

pub fn results_as_text(hits: &[Hit]) -> String {
    let lines: Vec<_> = hits.iter().map(|hit| format!("{}\n{}\n{}", hit.title, hit.url, hit.snippet)).collect();
    if lines.is_empty() { "Nothing found. Try other words.".into() } else { lines.join("\n\n") }
}
