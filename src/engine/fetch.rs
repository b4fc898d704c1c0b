//! Fetches an address that the agent has chosen, through the network gate.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{
    ClientBuilder, Method, RequestBuilder, Response, Url,
    header::{ACCEPT, HeaderMap, HeaderValue, LOCATION},
    redirect,
};
use tempfile::NamedTempFile;

use crate::{
    engine::{config::Config, layout, people::viewer::Viewer},
    sys::{blocking, disk, http, media::ContentType, network, proxy::Proxy, text},
};

const BROKE_OFF: &str = "The download broke off";
const MAX_REDIRECTS: usize = 10;
/// For the headers, and between two pieces of the body.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct FetchLimits {
    /// After decompression.
    pub megabytes: u64,
    pub time: Duration,
    /// A redirect may lead to another host.
    pub may_leave_host: bool,
}

impl FetchLimits {
    pub const PAGE: Self = Self { megabytes: 20, time: Duration::from_secs(60), may_leave_host: true };
    pub const DOWNLOAD: Self = Self { megabytes: 200, time: Duration::from_secs(600), may_leave_host: true };
}

pub struct Download {
    /// After the redirects.
    pub url: Url,
    pub content_type: ContentType,
    pub file: NamedTempFile,
}

/// What a request needs of the config.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub proxy: &'a Proxy,
    /// What the gate lets pass besides public addresses. `None` is no gate, for an address from the config file.
    pub private_hosts: Option<&'a [String]>,
}

impl<'a> Network<'a> {
    pub fn of(viewer: &'a Viewer, is_gated: bool) -> Self {
        Self { proxy: &viewer.config.proxy, private_hosts: is_gated.then_some(&viewer.private_hosts) }
    }

    /// One request, which follows no redirect.
    pub async fn request(self, method: Method, url: &Url) -> Result<RequestBuilder> {
        let proxy = self.proxy.clone();
        let builder = blocking::run(move || http::builder(&proxy)).await??.redirect(redirect::Policy::none());
        Ok(self.pinned(builder, url).await?.build()?.request(method, url.clone()))
    }

    /// Passes `url` through the gate, and holds the client to the addresses that have passed.
    pub async fn pinned(self, builder: ClientBuilder, url: &Url) -> Result<ClientBuilder> {
        ensure!(["http", "https"].contains(&url.scheme()), "Only http and https addresses can be fetched.");
        let (host, port) = url.host_str().zip(url.port_or_known_default()).context("The address has no host.")?;
        let Some(private_hosts) = self.private_hosts else { return Ok(builder) };
        let addresses = network::pass(private_hosts, host, port).await?;
        // Behind a proxy, only the proxy may be able to look public names up.
        let proxy = if url.scheme() == "https" { &self.proxy.https } else { &self.proxy.http };
        let is_left_to_proxy = proxy.is_some() && host.contains('.');
        ensure!(!addresses.is_empty() || is_left_to_proxy, "The host {host} was not found. Check the address.");
        Ok(builder.resolve_to_addrs(host, &addresses))
    }
}

pub async fn get(viewer: &Viewer, url: Url, limits: FetchLimits) -> Result<Download> {
    let work = async {
        let response = follow(viewer, url, HeaderMap::new(), limits.may_leave_host).await?;
        ensure!(response.status().is_success(), "{} answered {}.", site(response.url()), response.status());
        save(&viewer.config, response, limits).await
    };
    let late = || format!("It took longer than the limit of {}.", humantime::format_duration(limits.time));
    tokio::time::timeout(limits.time, work).await.ok().with_context(late)?
}

fn site(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_start_matches("www.")
}

pub fn check_redirect(from: &Url, to: &Url, may_leave_host: bool) -> Result<()> {
    ensure!(may_leave_host || site(to) == site(from), "It redirects to another host. To go on, fetch {to}");
    Ok(())
}

/// The first answer that is no redirect. `headers` may hold a secret, so no other host gets them.
pub async fn follow(viewer: &Viewer, mut url: Url, mut headers: HeaderMap, may_leave_host: bool) -> Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("text/html, */*;q=0.8"));
        let request = Network::of(viewer, true).request(Method::GET, &url).await?.headers(headers.clone());
        let unreachable = || format!("Cannot reach {}", url.host_str().unwrap_or_default());
        let sent = tokio::time::timeout(SILENCE, request.send()).await.with_context(unreachable)?;
        let response = sent.map_err(reqwest::Error::without_url).with_context(unreachable)?;
        if !response.status().is_redirection() {
            return Ok(response);
        }
        let Some(location) = response.headers().get(LOCATION) else {
            return Ok(response);
        };
        let next = url.join(&text::decode(location.as_bytes())).context("It redirects to no valid address")?;
        check_redirect(&url, &next, may_leave_host)?;
        if next.origin() != url.origin() {
            headers.clear();
        }
        url = next;
    }
    bail!("It redirects more than {MAX_REDIRECTS} times.")
}

async fn save(config: &Config, mut response: Response, limits: FetchLimits) -> Result<Download> {
    let most = limits.megabytes * 1_000_000;
    let too_large = || format!("It is larger than the limit of {} MB.", limits.megabytes);
    ensure!(response.content_length() <= Some(most), too_large());
    let content_type = ContentType::of(&response);
    let cache = config.state_dir.join(layout::CACHE);
    std::fs::create_dir_all(&cache)?;
    let mut file = NamedTempFile::with_prefix_in("tmp-download-", &cache)?;
    let mut bytes = 0;
    loop {
        let next = tokio::time::timeout(SILENCE, response.chunk()).await.context(BROKE_OFF)?;
        let Some(chunk) = next.map_err(reqwest::Error::without_url).context(BROKE_OFF)? else { break };
        bytes += chunk.len() as u64;
        ensure!(bytes <= most, too_large());
        let cache = cache.clone();
        let write = move || {
            ensure!(disk::has_room(&cache, chunk.len() as u64), "Evie's disk has no room for it.");
            file.write_all(&chunk)?;
            Ok(file)
        };
        file = blocking::run(write).await??;
    }
    Ok(Download { url: response.url().clone(), content_type, file })
}
