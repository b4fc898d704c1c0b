//! The requests to a calendar's server.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{
    ClientBuilder, Method, Response, StatusCode, Url,
    header::{AUTHORIZATION, ETAG, LOCATION, WWW_AUTHENTICATE},
    redirect::Policy,
};

use super::settings::Calendar;
use crate::{
    engine::{config::Config, failure::LoginRefused, fetch::Network},
    features::oauth::Login,
    sys::{blocking, http, media::ContentType, proxy::Proxy, text, tls::Verifier},
};

/// Nobody waits that long for the agenda: see `saved.rs`.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 50_000_000;
const MAX_REDIRECTS: usize = 10;
/// Outlook answers 500 to whatever does not look like a browser.
const FEED_AGENT: &str = concat!(
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 evie/",
    env!("CARGO_PKG_VERSION")
);

pub struct Client {
    http: reqwest::Client,
    proxy: Proxy,
    verifier: Arc<Verifier>,
    pub account: Calendar,
}

pub struct Request<'a> {
    pub method: &'a str,
    pub url: Url,
    pub headers: Vec<(&'a str, String)>,
    pub body: String,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), body: String::new() }
    }

    pub fn header(mut self, name: &'a str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, media_type: &str, body: String) -> Self {
        Self { body, ..self.header("Content-Type", format!("{media_type}; charset=utf-8")) }
    }
}

pub struct DavResponse {
    /// After the redirects.
    pub url: Url,
    pub status: StatusCode,
    pub etag: Option<String>,
    pub content_type: ContentType,
    pub body: Vec<u8>,
}

impl DavResponse {
    pub fn ok(self) -> Result<Self> {
        ensure!(self.status.is_success(), "its server answered {}", self.status);
        Ok(self)
    }
}

/// Whether the password for `own` may go to `other`. iCloud moves each account to a sister host.
fn belongs_to(other: &Url, own: &Url) -> bool {
    let is_sister = [other, own].iter().all(|url| url.domain().is_some_and(|name| name.ends_with(".icloud.com")));
    other.origin() == own.origin() || (other.scheme() == "https" && (other.host() == own.host() || is_sister))
}

fn builder(proxy: &Proxy, verifier: &Arc<Verifier>, is_feed: bool) -> Result<ClientBuilder> {
    let builder = http::builder(proxy)?.use_preconfigured_tls(verifier.client_config()?);
    let builder = builder.timeout(TIMEOUT).redirect(Policy::none());
    Ok(if is_feed { builder.user_agent(FEED_AGENT) } else { builder })
}

impl Calendar {
    pub fn may_log_in_at(&self, url: &Url) -> bool {
        belongs_to(url, &self.url)
    }
}

impl Client {
    pub async fn new(config: &Config, account: &Calendar) -> Result<Self> {
        let verifier = Verifier::new(account.certificate);
        let (proxy, own_verifier, is_feed) = (config.proxy.clone(), verifier.clone(), !account.is_caldav);
        let http = blocking::run(move || anyhow::Ok(builder(&proxy, &own_verifier, is_feed)?.build()?)).await??;
        Ok(Self { http, proxy: config.proxy.clone(), verifier, account: account.clone() })
    }

    /// For a member's account, one that connects only to what has passed the gate.
    async fn http_for(&self, url: &Url) -> Result<reqwest::Client> {
        let Some(private_hosts) = &self.account.holder.private_hosts else { return Ok(self.http.clone()) };
        let builder = builder(&self.proxy, &self.verifier, !self.account.is_caldav)?;
        Ok(Network { proxy: &self.proxy, private_hosts: Some(private_hosts) }.pinned(builder, url).await?.build()?)
    }

    /// Follows redirects. Any status but 401 is an answer.
    pub async fn send(&self, mut request: Request<'_>) -> Result<DavResponse> {
        for _ in 0..MAX_REDIRECTS {
            ensure!(
                !self.account.is_caldav || belongs_to(&request.url, &self.account.url),
                "its server points to {}, which gets no password; if that is right, make it the address",
                request.url.origin().ascii_serialization()
            );
            let response = self.log_in(&request).await?;
            let status = response.status();
            let refused = if self.account.oauth.is_some() { LoginRefused::OAuth } else { LoginRefused::Password };
            ensure!(status != StatusCode::UNAUTHORIZED, refused);
            if let Some(location) = response.headers().get(LOCATION)
                && status.is_redirection()
            {
                request.url = request.url.join(&text::decode(location.as_bytes()))?;
                continue;
            }
            let etag = response.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).map(String::from);
            let content_type = ContentType::of(&response);
            let body = http::body(response, MAX_BYTES).await?.context("it is over the limit of 50 MB")?;
            return Ok(DavResponse { url: request.url, status, etag, content_type, body });
        }
        bail!("its server redirects more than {MAX_REDIRECTS} times")
    }

    /// With Basic, and then with Digest if the server asks for that, as Baikal does.
    async fn log_in(&self, request: &Request<'_>) -> Result<Response> {
        let Calendar { url: own, username, password, oauth, .. } = &self.account;
        let username = if belongs_to(&request.url, own) { username.as_ref() } else { None };
        let Some(username) = username else {
            return self.send_once(request, |plain| plain).await;
        };
        if let Some(login) = oauth {
            return self.send_with_token(request, login).await;
        }
        let response = self.send_once(request, |plain| plain.basic_auth(username, password.as_ref())).await?;
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let digest = challenges.filter(|it| it.starts_with("Digest ")).find_map(|it| digest_auth::parse(it).ok());
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let Some(mut challenge) = digest else {
            return Ok(response);
        };
        let query = request.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let login = digest_auth::AuthContext::new_with_method(
            username.as_str(),
            password.as_deref().unwrap_or_default(),
            format!("{}{query}", request.url.path()),
            Some(request.body.as_bytes()),
            request.method.into(),
        );
        let proof = challenge.respond(&login).context("its server wants a kind of Digest login that Evie lacks")?;
        self.send_once(request, |plain| plain.header(AUTHORIZATION, proof.to_header_string())).await
    }

    async fn send_with_token(&self, request: &Request<'_>, login: &Login) -> Result<Response> {
        let token = login.access_token(None).await?;
        let response = self.send_once(request, |plain| plain.bearer_auth(&token)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let token = login.access_token(Some(&token)).await?;
        self.send_once(request, |plain| plain.bearer_auth(token)).await
    }

    async fn send_once(
        &self,
        Request { method, url, headers, body }: &Request<'_>,
        authorise: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder,
    ) -> Result<Response> {
        let mut request = self.http_for(url).await?.request(Method::from_bytes(method.as_bytes())?, url.clone());
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        if !body.is_empty() {
            request = request.body(body.clone());
        }
        authorise(request).send().await.map_err(|error| match self.verifier.refused() {
            Some(untrusted) => untrusted.into(),
            None => anyhow!("its server cannot be reached ({})", anyhow::Error::from(error.without_url()).root_cause()),
        })
    }
}

#[cfg(test)]
#[test]
fn the_password_goes_only_to_the_same_service() {
    let rows = [
        (true, "https://caldav.icloud.com/", "https://p42-caldav.icloud.com:443/1/calendars/"),
        (true, "http://nas.lan/dav/", "https://nas.lan/dav/"),
        (false, "https://caldav.icloud.com/", "http://p42-caldav.icloud.com/"),
        (false, "https://caldav.icloud.com/", "https://caldav.noticloud.com/"),
        (false, "https://me.duckdns.org/", "https://other.duckdns.org/"),
        (false, "http://127.0.0.1:1/", "http://127.0.0.1:2/"),
    ];
    for (expected, own, other) in rows {
        assert_eq!(belongs_to(&other.parse().unwrap(), &own.parse().unwrap()), expected, "{own} {other}");
    }
}
