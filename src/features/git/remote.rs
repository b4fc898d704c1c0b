//! A git remote, as the config names it.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;

use crate::{
    engine::config::{Config, check::Check},
    sys::safe_fs::real_path,
};

pub const USUAL_INTERVAL: Duration = Duration::from_secs(300);
pub const ADDRESSES: &str = "write it as \"git@HOST:ME/NAME.git\", \"https://HOST/ME/NAME.git\" or a path";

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

impl Remote {
    /// Hides its key from the agents.
    pub fn protect_key(&self, config: &mut Config) {
        config.key_files.extend(self.key_file().cloned());
    }

    /// For what only the whole config can show.
    pub fn verify(&self, top: &Check, config: &Config) {
        let real = real_path(self.url.as_ref()).unwrap_or_default();
        let holds_it = |path: &PathBuf| real_path(path).is_ok_and(|path| real.starts_with(path));
        if matches!(self.transport, Transport::Path) && config.owner.writable_paths().any(holds_it) {
            let why = "is in a folder that an agent can write, so its hooks could run anything; move it elsewhere";
            top.table_problem(format!("the remote {} {why}", self.url));
        }
    }

    pub fn key_file(&self) -> Option<&PathBuf> {
        if let Transport::Ssh { key_file } = &self.transport { key_file.as_ref() } else { None }
    }
}

/// `None` for a path. `user@host:path` becomes the URL that it stands for.
pub fn as_url(address: &str) -> Result<Option<Url>> {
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

pub fn locate(
    check: &Check,
    address: &str,
    token: Option<&str>,
    key_file: Option<PathBuf>,
) -> Result<(String, Transport)> {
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

pub fn branch(check: &Check, name: &Option<String>) -> Option<String> {
    let is_fit = |name: &&str| is_branch(name);
    check.parse("branch", name, |name| {
        Some(name.trim()).filter(is_fit).map(Into::into).context("is no name of a branch")
    })
}

pub fn token(check: &Check, token: &Option<String>) -> Option<String> {
    check.secret(&token.as_deref().map(|token| token.trim().into()))
}

/// Whether git takes `text` as the name of a branch. It is then also a harmless path, and no option.
pub fn is_branch(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let has_bad_sign = text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
    let has_bad_place = text.starts_with('-') || text.ends_with('.') || text.contains("..") || text.contains("@{");
    text.len() <= 250 && text != "HEAD" && text.split('/').all(is_part) && !has_bad_sign && !has_bad_place
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_could_run_a_program_or_has_no_login_is_refused() {
        for address in ["ext::sh -c id", "-oProxyCommand=id:a", "git://host/a", "ftp://host/a"] {
            assert!(as_url(address).is_err(), "{address}");
        }
    }
}
