//! A login's tokens. Each has a file in the state, since `evie mail` and the like renew them too, with or without a daemon.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::providers::Provider;
use crate::{
    engine::{config::Config, failure::LoginRefused},
    sys::{blocking, clock::Clock, disk, http, proxy::Proxy, random, redact, safe_fs, text, timing::Time},
};

const FOLDER: &str = "oauth";
const TIMEOUT: Duration = Duration::from_secs(20);
/// A token must last for the work that it is taken for.
const MARGIN: TimeDelta = TimeDelta::minutes(2);

/// What the user has registered with the provider.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Login {
    pub name: String,
    folder: PathBuf,
    proxy: Proxy,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    provider: String,
    client: Client,
    refresh_token: String,
    access_token: String,
    expires: Time,
}

#[derive(Deserialize)]
pub struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
    pub scope: Option<String>,
}

#[derive(Deserialize)]
pub struct Refusal {
    error: String,
    error_description: Option<String>,
}

impl Tokens {
    fn expires(&self) -> Time {
        Clock::system().now() + TimeDelta::seconds(self.expires_in.unwrap_or(3600).into())
    }
}

impl Refusal {
    fn is_about_the_client(&self) -> bool {
        self.error.ends_with("_client")
    }

    fn is_for_good(&self) -> bool {
        self.is_about_the_client() || ["invalid_grant", "interaction_required"].contains(&self.error.as_str())
    }

    pub fn in_words(&self, provider: &Provider) -> anyhow::Error {
        let why = text::one_line(self.error_description.as_ref().unwrap_or(&self.error), 300);
        let advice = match self.is_about_the_client() {
            true => "Go back, and check the client's id and secret.",
            false => "An address works once, for a few minutes. Open the link again.",
        };
        anyhow!("{} refused that ({why}). {advice}", provider.name)
    }
}

pub async fn ask_for_tokens(
    proxy: &Proxy,
    provider: &Provider,
    client: &Client,
    grant: &[(&str, &str)],
) -> Result<Result<Tokens, Refusal>> {
    let mut form = [grant, &[("client_id", &client.id)]].concat();
    form.extend(client.secret.as_deref().map(|secret| ("client_secret", secret)));
    let sent = http::client(proxy).await?.post(provider.token_url).form(&form).timeout(TIMEOUT).send().await;
    let response =
        sent.map_err(reqwest::Error::without_url).with_context(|| format!("{} cannot be reached", provider.name))?;
    let status = response.status();
    let body = http::body(response, 1_000_000).await?.unwrap_or_default();
    // A parser's error could quote a token.
    let answer = match status.is_success() {
        true => serde_json::from_slice(&body).ok().map(Ok),
        false => serde_json::from_slice(&body).ok().map(Err),
    };
    answer.with_context(|| format!("{} answered {status}", provider.name))
}

impl Login {
    pub fn named(config: &Config, name: &str) -> Self {
        Self { name: name.into(), folder: config.state_dir.join(FOLDER), proxy: config.proxy.clone() }
    }

    fn file(&self) -> PathBuf {
        self.folder.join(text::file_name(&self.name))
    }

    pub(super) async fn create(config: &Config, provider: &Provider, client: Client, tokens: Tokens) -> Result<Self> {
        let (login, expires) = (Self::named(config, &random::hex(8)?), tokens.expires());
        let refresh_token =
            tokens.refresh_token.with_context(|| format!("{} gave no login that lasts.", provider.name))?;
        let stored =
            Stored { provider: provider.id.into(), client, refresh_token, access_token: tokens.access_token, expires };
        blocking::run(move || login.write(&stored).map(|()| login)).await?
    }

    fn read(&self) -> Result<Stored> {
        let bytes = match fs::read(self.file()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => bail!(LoginRefused::OAuth),
            read => read?,
        };
        let stored: Stored = serde_json::from_slice(&bytes).map_err(|_| LoginRefused::OAuth)?;
        [&stored.refresh_token, &stored.access_token].into_iter().for_each(|token| redact::register(token));
        Ok(stored)
    }

    fn write(&self, stored: &Stored) -> Result<()> {
        safe_fs::private_dir(&self.folder)?;
        Ok(safe_fs::write(&safe_fs::real_path(&self.file())?, &serde_json::to_vec(stored)?, Some(0o600))?)
    }

    /// With which it has signed in, and where.
    pub fn client(&self) -> Option<(&'static Provider, Client)> {
        let stored = self.read().ok()?;
        Some((Provider::named(&stored.provider)?, stored.client))
    }

    /// `refused` is one that a server has just refused, although it has not expired.
    pub async fn access_token(&self, refused: Option<&str>) -> Result<String> {
        // Microsoft replaces the refresh token at each use, so the answer must be stored even if the caller gives up.
        tokio::spawn(self.clone().renew_if_needed(refused.map(Into::into))).await?
    }

    async fn renew_if_needed(self, refused: Option<String>) -> Result<String> {
        let own = self.clone();
        let read_alone = move || {
            safe_fs::private_dir(&own.folder)?;
            let lock = File::create(own.file().with_extension("lock"))?;
            lock.lock()?;
            anyhow::Ok((lock, own.read()?))
        };
        let (_lock, stored) = blocking::run(read_alone).await??;
        if Clock::system().now() + MARGIN < stored.expires && refused.as_ref() != Some(&stored.access_token) {
            return Ok(stored.access_token);
        }
        let provider = Provider::named(&stored.provider).context(LoginRefused::OAuth)?;
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &stored.refresh_token)];
        let tokens = match ask_for_tokens(&self.proxy, provider, &stored.client, &grant).await? {
            Ok(tokens) => tokens,
            Err(refusal) if refusal.is_for_good() => bail!(LoginRefused::OAuth),
            Err(refusal) => {
                bail!("{} does not renew the login now ({})", provider.name, text::one_line(&refusal.error, 100))
            }
        };
        let renewed = Stored {
            expires: tokens.expires(),
            refresh_token: tokens.refresh_token.unwrap_or(stored.refresh_token),
            access_token: tokens.access_token,
            ..stored
        };
        redact::register(&renewed.access_token);
        blocking::run(move || self.write(&renewed).map(|()| renewed.access_token)).await?
    }

    pub fn remove(&self) {
        disk::remove_files([self.file(), self.file().with_extension("lock")].into_iter().filter(|file| file.exists()));
    }
}

/// Those of sign-ins that never became an account.
pub fn remove_unused(config: &Config, now: Time) {
    let is_used = |path: &PathBuf| {
        let name = path.file_stem().unwrap_or_default();
        config.stored.accounts.iter().any(|account| account.oauth.as_deref().is_some_and(|own| name == own))
    };
    let old = disk::changed_before(&config.state_dir.join(FOLDER), (now - TimeDelta::days(1)).into());
    disk::remove_files(old.filter(|path| !is_used(path)));
}
