//! `[[source]]`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use super::reader::Section;
use crate::{event::Pattern, ids::is_name, redact};

#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub kind: SourceKind,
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
    Http {
        url: Url,
        every: Duration,
        headers: HeaderMap,
    },
    Mqtt(Mqtt),
}

#[derive(Clone, PartialEq)]
pub struct Mqtt {
    pub url: Url,
    pub topics: Vec<Pattern>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub retained: bool,
}

type Reader = fn(&mut Section) -> Option<SourceKind>;

pub fn read(top: &mut Section) -> Vec<Source> {
    let has_listener = top.has("http");
    let sections = top.repeated("source");
    let sources: Vec<_> = sections.into_iter().filter_map(read_one).collect();
    top.require_unique("source", sources.iter().map(|source| &source.name));
    if !has_listener && sources.iter().any(|source| matches!(source.kind, SourceKind::Webhook { .. })) {
        top.problem("http", "is missing, and a webhook needs it; add [http] with listen = \"127.0.0.1:7463\"");
    }
    sources
}

fn read_one(mut section: Section) -> Option<Source> {
    section.require("name", "it publishes on source/NAME");
    section.require("type", "use webhook, folder, command, http or mqtt");
    let name = section.parsed("name", |name| {
        ensure!(is_name(name), "a source's name is letters, digits, - and _");
        Ok(name.to_owned())
    });
    let readers: [(&str, Reader); 5] =
        [("webhook", webhook), ("folder", folder), ("command", command), ("http", http), ("mqtt", mqtt)];
    let Some(read) = section.choice("type", &readers) else {
        section.ignore_rest();
        return None;
    };
    let kind = read(&mut section);
    Some(Source { name: name?, kind: kind? })
}

fn webhook(section: &mut Section) -> Option<SourceKind> {
    let secret = section.secret("secret");
    let is_open = section.flag("open").unwrap_or(false);
    match (&secret, is_open) {
        (None, false) => section.problem("secret", "is missing or empty; to let anybody post, write open = true"),
        (Some(_), true) => section.problem("open", "contradicts secret; remove one"),
        _ => {}
    }
    Some(SourceKind::Webhook { secret })
}

fn folder(section: &mut Section) -> Option<SourceKind> {
    section.require("path", "name the folder to watch");
    let settle = section.duration("settle").unwrap_or(Duration::from_secs(2));
    Some(SourceKind::Folder { path: section.path("path")?, settle })
}

fn command(section: &mut Section) -> Option<SourceKind> {
    section.require("command", "name the script to run");
    let every = section.duration("every");
    let timeout = section.duration("timeout").unwrap_or(Duration::from_secs(60));
    Some(SourceKind::Command { script: section.script("command")?, every, timeout })
}

fn http(section: &mut Section) -> Option<SourceKind> {
    section.require("url", "name the address to poll");
    let headers = section.entries("headers", |section, name, value| {
        let value = section.reading.env.interpolate(value.as_str().context("must be text")?)?;
        let secret = value.rsplit(' ').next().unwrap_or_default();
        redact::register_variable(&name.to_lowercase().replace('-', "_").replace("authorization", "token"), secret);
        Ok((name.parse::<HeaderName>()?, value.parse::<HeaderValue>()?))
    });
    let every = section.duration("every").unwrap_or(Duration::from_secs(300));
    Some(SourceKind::Http {
        url: section.url("url")?,
        every,
        headers: headers.into_iter().map(|(_, header)| header).collect(),
    })
}

fn mqtt(section: &mut Section) -> Option<SourceKind> {
    section.require("url", "name the broker, such as \"mqtt://localhost:1883\"");
    section.require("topics", "name what to subscribe to, such as [\"home/#\"]");
    let url = section.parsed("url", |text| {
        let url = Url::parse(text).ok().filter(|url| ["mqtt", "mqtts"].contains(&url.scheme()) && url.has_host());
        url.filter(|url| url.username().is_empty())
            .context("must be mqtt://HOST:PORT or mqtts://HOST:PORT; username and password are keys of their own")
    });
    let topics = section.list("topics", str::parse);
    let retained = section.flag("retained").unwrap_or(false);
    let username = section.string("username");
    let password = section.secret("password");
    Some(SourceKind::Mqtt(Mqtt { url: url?, topics: topics?, username, password, retained }))
}
