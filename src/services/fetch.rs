//! Fetches an address that the agent has chosen, through the network gate.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{
    Response, Url,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
    redirect,
};
use tempfile::NamedTempFile;

use crate::{
    config::Config,
    domain::layout,
    guard::network,
    sys::{disk, http, text},
};

const MAX_REDIRECTS: usize = 10;
/// For the headers, and between two pieces of the body.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Limits {
    /// After decompression.
    pub megabytes: u64,
    pub time: Duration,
    /// A redirect may lead to another host.
    pub may_leave_host: bool,
}

impl Limits {
    pub const PAGE: Self = Self { megabytes: 20, time: Duration::from_secs(60), may_leave_host: true };
    pub const DOWNLOAD: Self = Self { megabytes: 200, time: Duration::from_secs(600), may_leave_host: true };
}

pub struct Download {
    /// After the redirects.
    pub url: Url,
    /// In lower case.
    pub content_type: String,
    pub file: NamedTempFile,
}

pub async fn get(config: &Config, url: Url, limits: Limits) -> Result<Download> {
    let work = async { save(config, follow(config, url, limits).await?, limits).await };
    let late = || format!("It took longer than the limit of {}.", humantime::format_duration(limits.time));
    tokio::time::timeout(limits.time, work).await.ok().with_context(late)?
}

async fn follow(config: &Config, mut url: Url, limits: Limits) -> Result<Response> {
    let site = |url: &Url| url.host_str().unwrap_or_default().trim_start_matches("www.").to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let response = request(config, &url).await?;
        let status = response.status();
        let Some(location) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) else {
            ensure!(status.is_success(), "{} answered {status}.", site(&url));
            return Ok(response);
        };
        let next = url.join(&text::decode(location.as_bytes())).context("It redirects to no valid address")?;
        ensure!(
            limits.may_leave_host || site(&next) == site(&url),
            "It redirects to another host. To go on, fetch {next}"
        );
        url = next;
    }
    bail!("It redirects more than {MAX_REDIRECTS} times.")
}

async fn request(config: &Config, url: &Url) -> Result<Response> {
    ensure!(["http", "https"].contains(&url.scheme()), "Only http and https addresses can be fetched.");
    let (host, port) = url.host_str().zip(url.port_or_known_default()).context("The address has no host.")?;
    let addresses = network::pass(&config.internet.private_hosts, host, port).await?;
    // Behind a proxy, only the proxy may be able to look public names up.
    let proxy = if url.scheme() == "https" { &config.proxy.https } else { &config.proxy.http };
    let is_left_to_proxy = proxy.is_some() && host.contains('.');
    ensure!(!addresses.is_empty() || is_left_to_proxy, "The host {host} was not found. Check the address.");
    let builder = http::builder(&config.proxy)?.redirect(redirect::Policy::none()).read_timeout(SILENCE);
    let builder = builder.resolve_to_addrs(host, &addresses);
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let request = client.get(url.clone()).header(ACCEPT, "text/html, */*;q=0.8");
    request.send().await.map_err(reqwest::Error::without_url).with_context(|| format!("Cannot reach {host}"))
}

async fn save(config: &Config, mut response: Response, limits: Limits) -> Result<Download> {
    let most = limits.megabytes * 1_000_000;
    let too_large = || format!("It is larger than the limit of {} MB.", limits.megabytes);
    ensure!(response.content_length() <= Some(most), too_large());
    let content_type =
        response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default().to_lowercase();
    let cache = config.state_dir.join(layout::CACHE);
    std::fs::create_dir_all(&cache)?;
    let mut file = NamedTempFile::with_prefix_in("tmp-download-", &cache)?;
    let mut bytes = 0;
    while let Some(chunk) =
        response.chunk().await.map_err(reqwest::Error::without_url).context("The download broke off")?
    {
        bytes += chunk.len() as u64;
        ensure!(bytes <= most, too_large());
        let cache = cache.clone();
        let write = move || {
            ensure!(disk::has_room(&cache, chunk.len() as u64), "Evie's disk has no room for it.");
            file.write_all(&chunk)?;
            Ok(file)
        };
        file = tokio::task::spawn_blocking(write).await??;
    }
    Ok(Download { url: response.url().clone(), content_type, file })
}
