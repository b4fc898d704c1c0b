//! `[internet]`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tools::FetchUrl;
use crate::engine::{
    config::{Config, check::Check, feature_settings::FeatureSettings, stored::PageKey, values::http_url},
    people::profile::Membership,
    policy::grant::Need,
    tools::tool::Tool,
};

const BRAVE: &str = "https://api.search.brave.com";

/// Weather services, where no stranger can read what is asked.
const OPEN_HOSTS: [&str; 2] = ["wttr.in", "api.open-meteo.com"];

/// What the agent may fetch, and how it searches.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InternetSection {
    /// A SearXNG server, with its JSON format switched on. The default is EVIE_SEARXNG_URL.
    searxng_url: Option<String>,
    /// A key for Brave's search API.
    brave_api_key: Option<String>,
    /// Another server with that API.
    brave_url: Option<String>,
    /// The only private names and addresses that the agent may fetch.
    private_hosts: Option<Vec<String>>,
    /// Hosts on which the agent may fetch any address without asking. The default is two weather services.
    open_hosts: Option<Vec<String>>,
    /// The agent can drive Chromium.
    browser: Option<bool>,
    /// The Playwright MCP server: a name on PATH, or a path.
    browser_command: Option<String>,
    /// Chromium's own sandbox. It does not work in Docker, nor as root.
    browser_sandbox: Option<bool>,
}

#[derive(Clone, Default)]
pub struct Internet {
    pub search: Option<SearchEngine>,
    /// In lower case. Each is a name or an address, perhaps with a port.
    pub open_hosts: Vec<String>,
    pub browser: Option<Browser>,
}

#[derive(Clone)]
pub enum SearchEngine {
    Searxng(Url),
    Brave { url: Url, key: String },
}

#[derive(Clone)]
pub struct Browser {
    pub command: PathBuf,
    pub has_sandbox: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    internet: InternetSection,
}

impl FeatureSettings for Internet {
    type Written = Written;

    const PAGE_KEYS: &[PageKey] = &[
        PageKey::new("internet.searxng_url", &["internet.brave_api_key"]),
        PageKey::new("internet.brave_api_key", &["internet.searxng_url"]),
    ];

    fn check(Written { mut internet }: Written, check: &Check, config: &mut Config) -> Self {
        let check = check.inner("internet");
        config.owner.private_hosts = check.list("private_hosts", &internet.private_hosts, host).unwrap_or_default();
        if internet.brave_api_key.is_none() {
            // Compose sets it for the SearXNG that it starts beside Evie.
            internet.searxng_url = internet.searxng_url.or(config.env.filled("EVIE_SEARXNG_URL"));
        }
        let internet = internet.validate(&check);
        let allowed = |host: &String| Need::Host { tool: FetchUrl::NAME.into(), host: host.clone() };
        config.owner.allowed.extend(internet.open_hosts.iter().map(allowed));
        internet
    }

    fn for_member(&self, _: &Membership) -> Self {
        Self { browser: None, ..self.clone() }
    }
}

impl InternetSection {
    pub fn validate(self, check: &Check) -> Internet {
        let searxng = check.parse("searxng_url", &self.searxng_url, http_url).map(SearchEngine::Searxng);
        let url = check.parse("brave_url", &self.brave_url.or(Some(BRAVE.into())), http_url);
        let brave = check.secret(&self.brave_api_key).zip(url).map(|(key, url)| SearchEngine::Brave { url, key });
        if searxng.is_some() && brave.is_some() {
            check.problem("brave_api_key", "give either searxng_url or brave_api_key, not both");
        }
        let command = |text: &str| if text.contains('/') { check.author.path(text) } else { Ok(text.into()) };
        let browser = Browser {
            command: check.parse("browser_command", &self.browser_command, command).unwrap_or("playwright-mcp".into()),
            has_sandbox: self.browser_sandbox.unwrap_or(!rustix::process::geteuid().is_root()),
        };
        Internet {
            search: searxng.or(brave),
            open_hosts: check.list("open_hosts", &self.open_hosts, host).unwrap_or(OPEN_HOSTS.map(Into::into).into()),
            browser: (self.browser == Some(true)).then_some(browser),
        }
    }
}

/// As a URL writes it.
fn host(text: &str) -> Result<String> {
    let host = if text.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{text}]") } else { text.into() };
    let help = || format!("{text:?} must be one name or address, such as \"nas.lan\" or \"192.168.1.5:8080\"");
    let url = Url::parse(&format!("gate://{}", host.to_lowercase())).ok();
    let url = url.filter(|url| url.path().is_empty() && url.username().is_empty() && !text.contains('*'));
    Ok(url.with_context(help)?.authority().into())
}
