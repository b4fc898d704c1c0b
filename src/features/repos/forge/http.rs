//! Requests to GitHub's or Gitea's API: the token, pages and rate limits.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, TimeDelta};
use reqwest::{Method, StatusCode, Url, header::HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Forge, ForgeKind};
use crate::sys::{clock::Clock, http, proxy::Proxy, text, timing::Time};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 20_000_000;
const MAX_PAGES: usize = 100;
/// GitHub asks for this where it names no time.
const LEAST_WAIT: TimeDelta = TimeDelta::minutes(1);
const LONGEST_WAIT: TimeDelta = TimeDelta::hours(2);

/// A limit is an account's, and a search has one of its own.
type Quota = (Url, Option<String>, bool);

/// No request is sent before then: GitHub bans those who go on.
static PAUSED_UNTIL: Mutex<BTreeMap<Quota, Time>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub struct RateLimited(pub Time);

impl fmt::Display for RateLimited {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the server's rate limit is reached; try again after {}", self.0.format("%H:%M:%S UTC"))
    }
}

impl std::error::Error for RateLimited {}

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub proxy: &'a Proxy,
    pub forge: &'a Forge,
}

impl Client<'_> {
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.forge.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub fn in_repo(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        self.url(&[&["repos", &self.forge.owner, &self.forge.name], path].concat(), query)
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.send(Method::GET, url, None).await
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, url: Url, body: Option<Value>) -> Result<T> {
        parse(self.request(method, url, body).await?.0)
    }

    /// Follows the pages until `is_enough` holds for what has come.
    pub async fn list<T: DeserializeOwned>(&self, mut url: Url, is_enough: impl Fn(&[T]) -> bool) -> Result<Vec<T>> {
        let (key, most) = if self.forge.kind == ForgeKind::GitHub { ("per_page", "100") } else { ("limit", "50") };
        url.query_pairs_mut().append_pair(key, most);
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let (mut page, headers) = self.request(Method::GET, url.clone(), None).await?;
            // A search of GitHub's wraps its list.
            let items = page.get_mut("items").map(Value::take).unwrap_or(page);
            all.extend(parse::<Vec<T>>(items)?);
            let next = if is_enough(&all) { None } else { next_page(&headers) };
            match next {
                // Only its query counts, so the token goes to no other host. Behind a proxy, Gitea names a wrong one.
                Some(next) => url.set_query(next.query()),
                None => return Ok(all),
            }
        }
        bail!("the list is over the limit of {MAX_PAGES} pages")
    }

    async fn request(&self, method: Method, url: Url, body: Option<Value>) -> Result<(Value, HeaderMap)> {
        let Forge { api, token, owner, name, .. } = self.forge;
        let quota = (api.clone(), token.clone(), url.path().ends_with("/search/issues"));
        let paused = || PAUSED_UNTIL.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(until) = paused().get(&quota).filter(|until| **until > Clock::system().now()) {
            bail!(RateLimited(*until));
        }
        let doubt = if method == Method::GET { "" } else { "; it may have been done all the same, so look first" };
        let request = http::client(self.proxy).await?.request(method, url).timeout(TIMEOUT);
        let mut request = request.header("accept", "application/json").header("x-github-api-version", "2022-11-28");
        if let Some(token) = token {
            request = request.header("authorization", format!("token {token}"));
        }
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await.map_err(reqwest::Error::without_url);
        let response = response.with_context(|| format!("no answer from {api}{doubt}"))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = http::body(response, MAX_ANSWER_BYTES).await?.context("the answer is over the limit of 20 MB")?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let details = body["errors"].as_array().into_iter().flatten().map(|error| &error["message"]);
        let said = Vec::from_iter([&body["message"]].into_iter().chain(details).filter_map(Value::as_str)).join(": ");
        let said = text::one_line(&said, 300);
        if let Some(until) = pause(status, &headers, &said, Clock::system().now()) {
            paused().insert(quota, until);
            if !status.is_success() {
                bail!(RateLimited(until));
            }
        }
        Err(match status.as_u16() {
            200..300 => return Ok((body, headers)),
            401 | 403 => anyhow!("{api} refuses me ({said}). Set token to one with rights to issues and pull requests"),
            404 => anyhow!("{api} has no such thing in {owner}/{name}. Check the number, and url, api_url and token"),
            500.. => anyhow!("{api} answered {status}{doubt}"),
            _ => anyhow!("{api} answered {status}: {said}"),
        })
    }
}

fn parse<T: DeserializeOwned>(answer: Value) -> Result<T> {
    serde_json::from_value(answer).context("the answer is not GitHub's or Gitea's; check api_url")
}

fn next_page(headers: &HeaderMap) -> Option<Url> {
    let mut links = headers.get_all("link").iter().filter_map(|value| value.to_str().ok()).flat_map(|it| it.split('<'));
    links.find(|link| link.contains("rel=\"next\""))?.split_once('>')?.0.parse().ok()
}

/// Until when the server wants no request.
fn pause(status: StatusCode, headers: &HeaderMap, message: &str, now: Time) -> Option<Time> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok().map(i64::from);
    let is_limited = status == StatusCode::TOO_MANY_REQUESTS || message.to_lowercase().contains("rate limit");
    let until = match (number("retry-after"), number("x-ratelimit-remaining"), number("x-ratelimit-reset")) {
        (Some(seconds), ..) => now + TimeDelta::seconds(seconds.max(1)),
        (None, Some(0), Some(reset)) => DateTime::from_timestamp(reset, 0)?.max(now + TimeDelta::seconds(1)),
        _ if is_limited => now + LEAST_WAIT,
        _ => return None,
    };
    Some(until.min(now + LONGEST_WAIT))
}

#[cfg(test)]
#[test]
fn a_rate_limit_is_waited_out_as_github_asks() {
    let now = DateTime::from_timestamp(1000, 0).unwrap();
    let wait = |status: u16, headers: &[(&str, &str)], message: &str| {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        pause(status.try_into().unwrap(), &headers, message, now).map(|until| (until - now).num_seconds())
    };
    let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")];
    assert_eq!(wait(403, &used_up, ""), Some(300));
    assert_eq!(wait(200, &used_up, ""), Some(300));
    assert_eq!(wait(403, &[("retry-after", "7"), used_up[0], used_up[1]], ""), Some(7));
    assert_eq!(wait(403, &[], "You have exceeded a secondary rate limit"), Some(60));
    assert_eq!(wait(429, &[("retry-after", "4000000000")], ""), Some(7200));
    assert_eq!(wait(403, &[("x-ratelimit-remaining", "9"), used_up[1]], "Resource not accessible"), None);
}
