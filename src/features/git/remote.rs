//! `[sync]` and `[[repo]]`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        config::{Config, agent::Agent, check::Check, values::http_url},
        ids::is_branch,
    },
    features::{
        automations::sources::source::{Forge, ForgeKind},
        internet::settings::name,
        reminders::schedule::Kind,
    },
    sys::safe_fs::real_path,
};

pub const USUAL_INTERVAL: Duration = Duration::from_secs(300);
const ADDRESSES: &str = "write it as \"git@HOST:ME/NAME.git\", \"https://HOST/ME/NAME.git\" or a path";

/// Keeps the notes in step with a git remote.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SyncSection {
    /// An ssh or https address, or a path.
    remote: Option<String>,
    /// Without it, the remote's default branch.
    branch: Option<String>,
    /// A private key with no passphrase. Without it, Evie makes her own.
    ssh_key_file: Option<String>,
    /// An access token, for https.
    token: Option<String>,
    /// How often to pull.
    every: Option<String>,
    /// Commit messages quote what the owner asked for, and a daily log and failed messages are pushed too.
    chat_text: Option<bool>,
    /// The paths of files that are pushed although they hold a key or a password, such as ".env".
    secret_files: Option<Vec<String>>,
}

/// `[[repo]]`. It also makes an agent of the same name, which works in a clone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoSection {
    name: Option<String>,
    /// An ssh or https address, or a path.
    url: Option<String>,
    /// The base of pull requests. Without it, the remote's default branch.
    branch: Option<String>,
    /// A private key with no passphrase. Without it, Evie makes her own.
    ssh_key_file: Option<String>,
    /// An access token, for https and the API.
    token: Option<String>,
    /// Where the API is, if that does not follow from the url. Gitea's ends in /api/v1.
    api_url: Option<String>,
    /// How often to look for new issues, pull requests and requested reviews.
    every: Option<String>,
}

#[derive(Clone)]
pub struct Remote {
    /// It holds no secret. A path is absolute.
    pub url: String,
    pub transport: Transport,
    pub branch: Option<String>,
}

#[derive(Clone)]
pub enum Transport {
    Ssh {
        key_file: Option<PathBuf>,
    },
    /// With the user and the token, as HTTP's basic authentication encodes them.
    Http {
        credentials: Option<String>,
    },
    Path,
}

#[derive(Clone)]
pub struct NotesSync {
    pub remote: Remote,
    pub every: Duration,
    pub chat_text: bool,
    pub secret_files: Vec<String>,
}

#[derive(Clone)]
pub struct Repo {
    pub name: String,
    pub remote: Remote,
    /// `None` for a path.
    pub forge: Option<Forge>,
    pub every: Option<Duration>,
}

impl Remote {
    pub fn key_file(&self) -> Option<&PathBuf> {
        if let Transport::Ssh { key_file } = &self.transport { key_file.as_ref() } else { None }
    }
}

/// `None` for a path. `user@host:path` becomes the URL that it stands for.
fn as_url(address: &str) -> Result<Option<Url>> {
    let url = match address.split_once(':') {
        _ if address.contains("://") => address.to_owned(),
        Some((host, path)) if !host.contains('/') && !path.starts_with(':') => format!("ssh://{host}/{path}"),
        Some((host, _)) if !host.contains('/') => String::new(),
        _ => return Ok(None),
    };
    let is_known = |url: &Url| ["ssh", "https", "http"].contains(&url.scheme()) && url.has_host();
    let is_plain = !address.starts_with('-') && !address.contains(char::is_control);
    Url::parse(&url).ok().filter(|url| is_known(url) && is_plain).map(Some).context(ADDRESSES)
}

fn locate(check: &Check, address: &str, token: Option<&str>, key_file: Option<PathBuf>) -> Result<(String, Transport)> {
    let address = address.trim().trim_start_matches("file://");
    let Some(mut url) = as_url(address)? else {
        let path = check.author.path(address)?;
        let is_host = |(first, _): (&str, &str)| first.contains('.') && !first.starts_with('.');
        ensure!(path.exists() || !address.split_once('/').is_some_and(is_host), "lacks its https://; {ADDRESSES}");
        return Ok((path.to_string_lossy().into(), Transport::Path));
    };
    let has_stray_user = url.scheme() != "ssh" && !url.username().is_empty() && token.is_none();
    ensure!(url.password().is_none() && !has_stray_user, "must hold no password or token; put that in the key token");
    if url.scheme() == "ssh" {
        let first = url.path().split('/').nth(1).unwrap_or_default();
        if !address.contains("://") && first.parse::<u16>().is_ok() {
            check.warn("", format!("{first} counts as a folder here; write a port as ssh://git@HOST:{first}/PATH"));
        }
        return Ok((address.into(), Transport::Ssh { key_file }));
    }
    let user = Some(url.username()).filter(|user| !user.is_empty()).unwrap_or("x-access-token");
    let credentials = check.secret(&token.map(|token| BASE64_STANDARD.encode(format!("{user}:{token}"))));
    let _ = url.set_username("");
    Ok((url.into(), Transport::Http { credentials }))
}

fn branch(check: &Check, name: &Option<String>) -> Option<String> {
    let is_fit = |name: &&str| is_branch(name);
    check.parse("branch", name, |name| {
        Some(name.trim()).filter(is_fit).map(Into::into).context("is no name of a branch")
    })
}

fn token(check: &Check, token: &Option<String>) -> Option<String> {
    check.secret(&token.as_deref().map(|token| token.trim().into()))
}

impl SyncSection {
    pub fn validate(self, check: &Check) -> Option<NotesSync> {
        check.require("remote", &self.remote, ADDRESSES);
        let (token, key_file) = (token(check, &self.token), check.path("ssh_key_file", &self.ssh_key_file));
        let branch = branch(check, &self.branch);
        let every = check.duration("every", &self.every).unwrap_or(USUAL_INTERVAL);
        let (url, transport) =
            check.parse("remote", &self.remote, |it| locate(check, it, token.as_deref(), key_file))?;
        Some(NotesSync {
            remote: Remote { url, transport, branch },
            every,
            chat_text: self.chat_text == Some(true),
            secret_files: self.secret_files.unwrap_or_default(),
        })
    }
}

impl RepoSection {
    pub fn validate(self, check: &Check) -> Option<Repo> {
        let name = name(check, &self.name, "site");
        check.require("url", &self.url, ADDRESSES);
        let (token, key_file) = (token(check, &self.token), check.path("ssh_key_file", &self.ssh_key_file));
        let branch = branch(check, &self.branch);
        let every = check.duration("every", &self.every);
        let api = check.parse("api_url", &self.api_url, http_url);
        let (url, transport) = check.parse("url", &self.url, |it| locate(check, it, token.as_deref(), key_file))?;
        let forge = forge(&url, api, token);
        if forge.is_none() && every.is_some() {
            check.problem("every", "needs a repository on GitHub or Gitea; give its address as url");
        }
        Some(Repo { name: name?, remote: Remote { url, transport, branch }, forge, every })
    }
}

/// Any host but github.com is taken for a Gitea, unless `api` says otherwise.
fn forge(address: &str, api: Option<Url>, token: Option<String>) -> Option<Forge> {
    let url = as_url(address).ok()?;
    let path = url.as_ref().map_or(address, Url::path).trim_end_matches('/').trim_end_matches(".git");
    let (rest, name) = path.rsplit_once('/')?;
    let (prefix, owner) = rest.rsplit_once('/')?;
    let usual = |url: &Url| match (url.host_str()?.to_lowercase().as_str(), url.scheme()) {
        ("github.com" | "ssh.github.com" | "www.github.com", _) => "https://api.github.com".parse().ok(),
        (host, "ssh") => format!("https://{host}/api/v1").parse().ok(),
        _ => url.join(&format!("{prefix}/api/v1")).ok(),
    };
    let api: Url = api.or_else(|| usual(url.as_ref()?))?;
    let is_gitea = api.path().trim_end_matches('/').ends_with("/api/v1");
    let kind = if is_gitea { ForgeKind::Gitea } else { ForgeKind::GitHub };
    Some(Forge { kind, api, owner: owner.into(), name: name.into(), token })
}

impl Config {
    pub fn repo(&self, name: &str) -> Result<&Repo> {
        let names = || Vec::from_iter(self.repos.iter().map(|repo| repo.name.as_str())).join(", ");
        let found = self.repos.iter().find(|repo| repo.name.eq_ignore_ascii_case(name));
        found.with_context(|| format!("There is no repository named {name:?}. The config has: {}.", names()))
    }

    /// Whether a message that Evie put in this agent's workspace could reach a git remote against the owner's will.
    pub fn would_push_chat_text(&self, agent: &Agent) -> Result<bool> {
        let owners = self.owners();
        let is_synced = owners.sync.as_ref().is_some_and(|sync| !sync.chat_text)
            && real_path(&agent.workspace)?.starts_with(real_path(&owners.notes_dir)?);
        Ok(is_synced || agent.repo.is_some())
    }

    pub fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.sync.iter().map(|sync| &sync.remote).chain(self.repos.iter().map(|repo| &repo.remote))
    }

    /// What only the whole config can show.
    pub fn check_remotes(&self, top: &Check) {
        let is_writable = |remote: &&Remote| {
            let real = real_path(remote.url.as_ref()).unwrap_or_default();
            self.writable_paths().any(|path| real_path(path).is_ok_and(|path| real.starts_with(path)))
        };
        for remote in self.remotes().filter(|remote| matches!(remote.transport, Transport::Path)).filter(is_writable) {
            let why = "is in a folder that an agent can write, so its hooks could run anything; move it elsewhere";
            top.table_problem(format!("the remote {} {why}", remote.url));
        }
        let scheduled = self.schedules.iter().filter_map(|schedule| match &schedule.kind {
            Kind::Prompt { overrides, .. } => Some(("schedule", overrides)),
            _ => None,
        });
        for (key, overrides) in scheduled.chain(self.routes.iter().map(|route| ("route", &route.overrides))) {
            let has_forge = |name: &str| self.repo(name).is_ok_and(|repo| repo.forge.is_some());
            if let Some(name) = overrides.repo_job().filter(|name| !has_forge(name)) {
                top.problem(key, format!("repo = {name:?} must name a [[repo]] on GitHub or Gitea"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_follows_from_any_spelling_of_the_address() {
        let rows = [
            ("git@github.com:me/site.git", "https://api.github.com/", ForgeKind::GitHub),
            ("https://GitHub.com/me/site/", "https://api.github.com/", ForgeKind::GitHub),
            ("ssh://git@code.lan:2222/me/site.git", "https://code.lan/api/v1", ForgeKind::Gitea),
            ("http://nas:3000/git/me/site.git", "http://nas:3000/git/api/v1", ForgeKind::Gitea),
        ];
        for (address, api, kind) in rows {
            let found = forge(address, None, None).unwrap();
            assert_eq!((found.api.as_str(), found.kind, &*found.owner, &*found.name), (api, kind, "me", "site"));
        }
        assert!(forge("/srv/me/site.git", None, None).is_none());
        for address in ["ext::sh -c id", "-oProxyCommand=id:a", "git://host/a", "ftp://host/a"] {
            assert!(as_url(address).is_err(), "{address}");
        }
    }
}
