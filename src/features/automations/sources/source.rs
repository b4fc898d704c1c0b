//! A source: something outside that publishes events.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddrV4},
    ops::RangeInclusive,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::{Url, header::HeaderMap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        config::{
            Config,
            check::Check,
            values::{self, ScriptPath, Verbatim, http_url},
        },
        events::event::{Pattern, private_topic},
        ids::is_name,
    },
    features::{
        automations::{regexp, setups::stored::StoredSetup, uploads},
        mail::Mailbox,
        repos::Forge,
    },
};

/// Those of a watched page's payload.
const CHANGE_FIELDS: [&str; 4] = ["old", "new", "added", "removed"];

/// `[[source]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
// The config's reader takes the variant from `type`. With serde's own `tag`, it could not tell which key is wrong.
#[schemars(tag = "type")]
pub enum SourceSetup {
    /// Takes POST /hook/NAME.
    Webhook {
        /// It publishes on source/NAME.
        name: Option<String>,
        /// The bearer token, or the key of the signature.
        secret: Option<String>,
        /// Let anybody post.
        open: Option<bool>,
    },
    /// Watches a folder.
    Folder {
        /// It publishes on source/NAME.
        name: Option<String>,
        path: Option<String>,
        /// How long a file must be unchanged before it is reported.
        settle: Option<String>,
    },
    /// Runs a script, and publishes each line that it prints.
    Command {
        /// It publishes on source/NAME.
        name: Option<String>,
        command: Option<ScriptPath>,
        /// Without this, the script is kept running.
        every: Option<String>,
        /// For each run.
        timeout: Option<String>,
    },
    /// Polls a URL, and publishes when it changes.
    Http {
        /// It publishes on source/NAME.
        name: Option<String>,
        url: Option<String>,
        every: Option<String>,
        headers: Option<BTreeMap<String, Verbatim>>,
        /// Watch only this value of a JSON answer, such as "offers.0.price".
        json: Option<String>,
        /// Watch only the page's readable text.
        text: Option<bool>,
        /// Watch only the first match of this, or its first group.
        regex: Option<Verbatim>,
    },
    /// Polls an RSS, Atom or JSON feed, and publishes each new item.
    Feed {
        /// It publishes on source/NAME.
        name: Option<String>,
        url: Option<String>,
        every: Option<String>,
        headers: Option<BTreeMap<String, Verbatim>>,
    },
    /// Takes uploads from cameras and scanners.
    Ftp {
        /// It publishes on source/NAME.
        name: Option<String>,
        /// An address and a port. The default is "0.0.0.0:2121".
        listen: Option<String>,
        /// The default is its name.
        username: Option<String>,
        password: Option<String>,
        /// How long files are kept in the state, such as "30d". Without it, they stay.
        keep: Option<String>,
        /// The folder for the files. Without it they are kept in the state.
        path: Option<String>,
        /// The default is "50000-50009".
        passive_ports: Option<String>,
        /// The address at which devices reach Evie, if she is in a container.
        passive_host: Option<String>,
        /// The largest file.
        max_mb: Option<u32>,
    },
    /// Subscribes to a broker.
    Mqtt {
        /// It publishes on source/NAME.
        name: Option<String>,
        /// mqtt://HOST:PORT or mqtts://HOST:PORT.
        url: Option<String>,
        topics: Option<Vec<String>>,
        username: Option<String>,
        password: Option<String>,
        /// Also publish what the broker has retained.
        retained: Option<bool>,
    },
}

#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub kind: SourceKind,
    /// `None` if it is in the config file.
    pub setup: Option<Arc<StoredSetup>>,
}

#[derive(Clone, PartialEq)]
pub enum SourceKind {
    /// Without a secret it is open.
    Webhook {
        secret: Option<String>,
    },
    Folder {
        path: PathBuf,
        settle: Duration,
    },
    /// Without `every` it is kept running.
    Command {
        script: PathBuf,
        every: Option<Duration>,
        timeout: Duration,
    },
    /// Its whole body counts.
    Http(Site),
    Page(Site, Watched),
    Feed(Site),
    Mqtt(Mqtt),
    Ftp(Ftp),
    /// It comes from a `[[mailbox]]`.
    Mailbox(Mailbox),
    /// It comes from a `[[repo]]`.
    Forge {
        forge: Forge,
        every: Duration,
    },
}

/// An address that is polled.
#[derive(Clone, PartialEq)]
pub struct Site {
    pub url: Url,
    pub every: Duration,
    pub headers: HeaderMap,
}

/// The part of a page that counts. `regex` narrows either of the others.
#[derive(Clone, Default, PartialEq)]
pub struct Watched {
    /// With dots between its steps.
    pub json: Option<String>,
    pub text: bool,
    pub regex: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Mqtt {
    pub url: Url,
    pub topics: Vec<Pattern>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub retained: bool,
}

#[derive(Clone, PartialEq)]
pub struct Ftp {
    pub listen: SocketAddrV4,
    pub username: String,
    pub password: String,
    pub path: Option<PathBuf>,
    /// For the files in the state. `None` is for good.
    pub keep: Option<Duration>,
    pub passive_ports: RangeInclusive<u16>,
    pub passive_host: Option<String>,
    pub max_mb: u32,
}

impl Source {
    pub fn new(name: &str, kind: SourceKind) -> Self {
        Self { name: name.into(), kind, setup: None }
    }

    /// What its topics start with. It is also its name in `evie status`.
    pub fn topic(&self) -> String {
        let topic = format!("source/{}", self.name);
        self.setup
            .as_ref()
            .and_then(|setup| setup.private_to())
            .map_or(topic.clone(), |chat| private_topic(chat, &topic))
    }

    /// It matches all that the source publishes.
    pub fn topics(&self) -> Pattern {
        let more = match self.kind {
            SourceKind::Folder { .. } | SourceKind::Forge { .. } => "/+",
            SourceKind::Mqtt(_) => "/+/#",
            SourceKind::Webhook { .. } | SourceKind::Mailbox(_) => "/#",
            _ => "",
        };
        Pattern::of_template(&(self.topic() + more))
    }

    /// Where its pictures and uploads are kept.
    pub fn uploads(&self, config: &Config) -> PathBuf {
        config.files_of(self.setup.as_ref().map(|setup| setup.id)).join(uploads::FOLDER).join(&self.name)
    }

    /// The name under which what it has seen is kept.
    pub fn key(&self) -> String {
        self.setup.as_ref().map(|setup| setup.id.prefix()).unwrap_or_default() + &self.name
    }
}

impl SourceKind {
    /// What follows `source/NAME` in its topics. `None` where the sender chooses that.
    pub fn topic_endings(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::Webhook { .. } | Self::Mqtt(_) => None,
            Self::Folder { .. } => Some(&["/added", "/changed", "/removed"]),
            Self::Forge { .. } => Some(&["/issue", "/pull", "/review"]),
            Self::Mailbox(_) => Some(&["", "/removed"]),
            Self::Command { .. } | Self::Http(_) | Self::Page(..) | Self::Feed(_) | Self::Ftp(_) => Some(&[""]),
        }
    }

    /// All that its payloads can have, where that is fixed.
    pub fn payload_fields(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::Folder { .. } => Some(&["event", "path", "name", "stem", "size", "text"]),
            Self::Page(..) => Some(&CHANGE_FIELDS),
            Self::Feed(_) => Some(&["feed", "title", "url", "author", "published", "summary"]),
            Self::Ftp(_) => Some(&["path", "name", "stem", "size", "folder"]),
            Self::Forge { .. } => Some(&["repo", "number", "title", "author", "url", "body"]),
            _ => None,
        }
    }

    /// Whether it looks at intervals, and so can be told to look now.
    pub fn polls(&self) -> bool {
        matches!(
            self,
            Self::Command { every: Some(_), .. } | Self::Http(_) | Self::Page(..) | Self::Feed(_) | Self::Forge { .. }
        )
    }
}

impl SourceSetup {
    pub fn check(&self, check: &Check) -> Option<Source> {
        let (Self::Webhook { name, .. }
        | Self::Folder { name, .. }
        | Self::Command { name, .. }
        | Self::Http { name, .. }
        | Self::Feed { name, .. }
        | Self::Ftp { name, .. }
        | Self::Mqtt { name, .. }) = self;
        check.require("name", name, "it publishes on source/NAME");
        if name.as_ref().is_some_and(|name| !is_name(name)) {
            check.problem("name", "a source's name is letters, digits, - and _");
        }
        let kind = self.kind(check)?;
        Some(Source::new(name.as_ref()?, kind))
    }

    fn kind(&self, check: &Check) -> Option<SourceKind> {
        match self {
            Self::Webhook { secret, open, .. } => {
                match (secret, open.unwrap_or(false)) {
                    (None, false) => {
                        check.problem("secret", "is missing or empty; to let anybody post, write open = true")
                    }
                    (Some(_), true) => check.problem("open", "contradicts secret; remove one"),
                    _ => {}
                }
                check.privileged("open", *open == Some(true));
                Some(SourceKind::Webhook { secret: check.secret(secret) })
            }
            Self::Folder { path, settle, .. } => {
                check.require("path", path, "name the folder to watch");
                let settle = check.duration("settle", settle).unwrap_or(Duration::from_secs(2));
                Some(SourceKind::Folder { path: check.path("path", path)?, settle })
            }
            Self::Command { command, every, timeout, .. } => {
                check.require("command", command, "name the script to run");
                let every = check.duration("every", every);
                let timeout = check.duration("timeout", timeout).unwrap_or(Duration::from_secs(60));
                Some(SourceKind::Command { script: check.script("command", command)?, every, timeout })
            }
            Self::Http { url, every, headers, json, text, regex, .. } => {
                let regex = regex.clone().map(|Verbatim::Text(regex)| regex);
                let watched = Watched {
                    json: check.parse("json", json, json_path),
                    text: *text == Some(true),
                    regex: check.parse("regex", &regex, |regex| regexp::first_match(regex, "").map(|_| regex.into())),
                };
                if watched.text && watched.json.is_some() {
                    check.problem("text", "give either json or text, not both");
                }
                let site = site(check, url, check.duration("every", every).unwrap_or(Duration::from_mins(5)), headers)?;
                Some(if watched == Watched::default() {
                    SourceKind::Http(site)
                } else {
                    SourceKind::Page(site, watched)
                })
            }
            Self::Feed { url, every, headers, .. } => {
                site(check, url, check.duration("every", every).unwrap_or(Duration::from_mins(30)), headers)
                    .map(SourceKind::Feed)
            }
            Self::Ftp { name, listen, username, password, keep, path, passive_ports, passive_host, max_mb } => {
                if keep.is_some() && path.is_some() {
                    check.problem(
                        "keep",
                        "is for files in the state; nothing in path is ever deleted, so remove one of the two",
                    );
                }
                check.require("password", password, "devices log in with it");
                let listen = check.parse("listen", listen, ipv4_and_port);
                Some(SourceKind::Ftp(Ftp {
                    listen: listen.unwrap_or(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 2121)),
                    path: check.path("path", path),
                    keep: check.duration("keep", keep),
                    passive_ports: check.parse("passive_ports", passive_ports, ports).unwrap_or(50_000..=50_009),
                    passive_host: passive_host.clone(),
                    max_mb: max_mb.unwrap_or(100),
                    password: check.secret(password)?,
                    username: username.clone().or(name.clone())?,
                }))
            }
            Self::Mqtt { url, topics, username, password, retained, .. } => {
                check.require("url", url, "name the broker, such as \"mqtt://localhost:1883\"");
                check.require("topics", topics, "name what to subscribe to, such as [\"home/#\"]");
                let url = check.parse("url", url, broker_url);
                let topics = check.list("topics", topics, str::parse);
                Some(SourceKind::Mqtt(Mqtt {
                    password: check.secret(password),
                    username: username.clone(),
                    url: url?,
                    topics: topics?,
                    retained: retained.unwrap_or(false),
                }))
            }
        }
    }
}

fn site(
    check: &Check,
    url: &Option<String>,
    every: Duration,
    headers: &Option<BTreeMap<String, Verbatim>>,
) -> Option<Site> {
    check.require("url", url, "name the address to poll");
    let headers = values::headers(check, headers);
    Some(Site { url: check.parse("url", url, http_url)?, every, headers })
}

fn ipv4_and_port(text: &str) -> Result<SocketAddrV4> {
    let address = text.replace("localhost:", "127.0.0.1:").parse().ok();
    address.context("must be an IPv4 address and a port, such as \"0.0.0.0:2121\"")
}

fn ports(text: &str) -> Result<RangeInclusive<u16>> {
    let (first, last) = text.split_once(['-', '–', ':']).unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty() && *range.start() >= 1024)
        .context("must be ports from 1024 up, such as \"50000-50009\"")
}

/// `a.0.b`, also from JSONPath's `$.a[0].b` and jq's `.a[0].b`.
fn json_path(text: &str) -> Result<String> {
    let steps = text.trim().trim_start_matches('$').split(['.', '[', ']']).map(|step| step.trim_matches(['"', '\'']));
    let path = Vec::from_iter(steps.filter(|step| !step.is_empty())).join(".");
    let is_plain = !path.is_empty() && !text.contains(['*', '?', '|']) && !text.contains("..") && !text.contains("[]");
    is_plain.then_some(path).context("must lead to one value, such as \"offers.0.price\"")
}

fn broker_url(text: &str) -> Result<Url> {
    let is_broker =
        |url: &Url| ["mqtt", "mqtts"].contains(&url.scheme()) && url.has_host() && url.username().is_empty();
    let url = Url::parse(text).ok().filter(is_broker);
    url.context("must be mqtt://HOST:PORT or mqtts://HOST:PORT; username and password are keys of their own")
}
