//! `[internet]`, `[[calendar]]` and `[[mailbox]]`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{check::Check, values::http_url},
        ids::is_name,
    },
    features::automations::sources::source::Mailbox,
    sys::tls::Fingerprint,
};

const BRAVE: &str = "https://api.search.brave.com";

/// Weather services, where no stranger can read what is asked.
const OPEN_HOSTS: [&str; 2] = ["wttr.in", "api.open-meteo.com"];

/// What the agent may fetch, and how it searches.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InternetSection {
    /// A SearXNG server, with its JSON format switched on.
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
    pub private_hosts: Vec<String>,
    /// Written like `private_hosts`.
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
            private_hosts: check.list("private_hosts", &self.private_hosts, host).unwrap_or_default(),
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

/// `[[calendar]]`. It needs ics or caldav.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarSection {
    name: Option<String>,
    /// The address of a feed, which can only be read.
    ics: Option<String>,
    /// The address of a CalDAV server, of an account on it, or of one calendar.
    caldav: Option<String>,
    username: Option<String>,
    password: Option<String>,
    /// Your mail address in invitations, if it is not the username or a mailbox's.
    address: Option<String>,
    /// The SHA-256 fingerprint of the only certificate that its server may show. evie doctor tells it.
    certificate: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Calendar {
    pub name: String,
    pub url: Url,
    pub is_caldav: bool,
    pub username: Option<String>,
    pub password: Option<String>,
    pub address: Option<String>,
    pub certificate: Option<Fingerprint>,
}

pub fn name(check: &Check, name: &Option<String>, example: &str) -> Option<String> {
    check.require("name", name, &format!("give it a short one, such as {example:?}"));
    check.parse("name", name, |name| is_name(name).then(|| name.into()).context("a name is letters, digits, - and _"))
}

impl CalendarSection {
    pub fn validate(self, check: &Check) -> Option<Calendar> {
        if check.has("ics", &self.ics) == check.has("caldav", &self.caldav) {
            check.table_problem("needs exactly one of ics, caldav");
        }
        // Whoever has a feed's address can read the calendar.
        let ics =
            check.parse("ics", &check.secret(&self.ics), |text| http_url(&text.replacen("webcal://", "https://", 1)));
        let caldav = check.parse("caldav", &self.caldav, |text| http_url(&format!("{}/", text.trim_end_matches('/'))));
        let (name, password) = (name(check, &self.name, "home"), check.secret(&self.password));
        let certificate = check.parse("certificate", &self.certificate, str::parse);
        Some(Calendar {
            name: name?,
            is_caldav: caldav.is_some(),
            url: ics.or(caldav)?,
            username: self.username,
            password,
            address: self.address,
            certificate,
        })
    }
}

/// `[[mailbox]]`. Each new mail in its inbox is an event on source/NAME.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailboxSection {
    name: Option<String>,
    /// imaps://HOST, or imap://HOST for STARTTLS.
    url: Option<String>,
    username: Option<String>,
    password: Option<String>,
    /// The sender of drafts, if it is not the username.
    address: Option<String>,
    /// The SHA-256 fingerprint of the only certificate that its server may show. evie doctor tells it.
    certificate: Option<String>,
}

impl MailboxSection {
    pub fn validate(self, check: &Check) -> Option<Mailbox> {
        check.require("url", &self.url, "name the server, such as \"imaps://imap.example.org\"");
        check.require("username", &self.username, "it is usually your mail address");
        check.require("password", &self.password, "put it in .env, and write \"${MAIL_PASSWORD}\" here");
        let (name, url, password) =
            (name(check, &self.name, "home"), check.parse("url", &self.url, imap_url), check.secret(&self.password));
        let certificate = check.parse("certificate", &self.certificate, str::parse);
        Some(Mailbox {
            name: name?,
            url: url?,
            username: self.username?,
            password: password?,
            address: self.address,
            certificate,
        })
    }
}

fn imap_url(text: &str) -> Result<Url> {
    let is_server =
        |url: &Url| ["imap", "imaps"].contains(&url.scheme()) && url.has_host() && url.username().is_empty();
    let url = Url::parse(text).ok().filter(is_server);
    url.context("must be imaps://HOST, or imap://HOST for STARTTLS; username and password are keys of their own")
}
