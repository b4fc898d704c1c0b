//! Finds the servers of a mail address. It sends no password: the person first sees where that would go.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use hickory_resolver::{
    TokioResolver,
    proto::rr::{RData, RecordType},
};
use reqwest::{Method, Response, StatusCode, Url, header::LOCATION};
use tokio::time::timeout;

use super::{
    autoconfig::{self, Imap},
    changes::holder_of,
    providers::{Known, known},
};
use crate::{
    engine::{fetch::Network, people::viewer::Viewer},
    features::oauth,
    sys::{http, network, text},
};

/// For each look. Those of one round run side by side.
const PATIENCE: Duration = Duration::from_secs(4);
const MAX_REDIRECTS: usize = 5;
const THUNDERBIRDS_LIST: &str = "https://autoconfig.thunderbird.net/v1.1";

/// What is not found is empty.
#[derive(Clone, Default)]
pub struct Servers {
    pub address: String,
    pub username: String,
    pub imap: String,
    pub caldav: String,
    /// Which password the provider wants.
    pub advice: &'static str,
    pub oauth: Option<&'static oauth::Provider>,
    pub refuses_passwords: bool,
}

impl Servers {
    fn of_known(address: String, known: &Known) -> Self {
        Self {
            username: address.clone(),
            address,
            imap: known.imap.into(),
            caldav: known.caldav.into(),
            advice: known.advice,
            oauth: known.oauth,
            refuses_passwords: !known.takes_password,
        }
    }
}

/// The address as servers want it, and its domain.
pub fn parse_address(typed: &str) -> Result<(String, String)> {
    let parse = || {
        let bare = typed.trim().trim_end_matches('>').rsplit('<').next()?.trim_start_matches("mailto:");
        let (local, domain) = bare.rsplit_once('@')?;
        let is_plain =
            !local.is_empty() && bare.len() <= 254 && !bare.contains(|c: char| c.is_whitespace() || c.is_control());
        let url = Url::parse(&format!("https://{domain}")).ok()?;
        let host = url.domain().filter(|host| is_plain && url.as_str() == format!("https://{host}/"))?;
        Some((format!("{}@{host}", local.to_lowercase()), host.to_owned()))
    };
    parse().context("That is no mail address. Write it as name@example.org.")
}

pub async fn find_servers(viewer: &Viewer, typed: &str) -> Result<Servers> {
    holder_of(viewer)?;
    let (address, domain) = parse_address(typed)?;
    if let Some(known) = known(&domain) {
        return Ok(Servers::of_known(address, known));
    }
    let search = Search {
        network: Network::of(viewer, viewer.is_member()),
        resolver: TokioResolver::builder_tokio().and_then(|builder| builder.build()).ok(),
    };
    let exchange = search.mail_exchange(&domain).await;
    if let Some(known) = exchange.as_deref().and_then(known) {
        return Ok(Servers::of_known(address, known));
    }
    let (imap, caldav) = tokio::join!(search.imap(&address, &domain, exchange.as_deref()), search.caldav(&domain));
    let Imap { url, username } = imap.unwrap_or(Imap { url: String::new(), username: address.clone() });
    Ok(Servers { address, username, imap: url, caldav: caldav.unwrap_or_default(), ..Servers::default() })
}

struct Search<'a> {
    network: Network<'a>,
    resolver: Option<TokioResolver>,
}

/// Of those that find something in time, the first in the list.
async fn first<T>(looks: Vec<impl Future<Output = Option<T>>>) -> Option<T> {
    let mut timed = Vec::new();
    for look in looks {
        timed.push(timeout(PATIENCE, look));
    }
    join_all(timed).await.into_iter().find_map(|found| found.ok()?)
}

impl Search<'_> {
    async fn records(&self, name: String, kind: RecordType) -> Option<Vec<RData>> {
        let found = timeout(PATIENCE, self.resolver.as_ref()?.lookup(format!("{name}."), kind)).await.ok()?.ok()?;
        Some(found.answers().iter().map(|record| record.data.clone()).collect())
    }

    async fn mail_exchange(&self, domain: &str) -> Option<String> {
        let records = self.records(domain.into(), RecordType::MX).await?;
        let exchanges = records.into_iter().filter_map(|it| if let RData::MX(mx) = it { Some(mx) } else { None });
        Some(exchanges.min_by_key(|mx| mx.preference)?.exchange.to_ascii().trim_end_matches('.').to_lowercase())
    }

    /// `HOST:PORT` of a service (RFC 6186 and 6764).
    async fn service(&self, name: &str, domain: &str) -> Option<String> {
        let records = self.records(format!("_{name}._tcp.{domain}"), RecordType::SRV).await?;
        let services = records.into_iter().filter_map(|it| if let RData::SRV(srv) = it { Some(srv) } else { None });
        let best = services.filter(|srv| !srv.target.is_root()).min_by_key(|srv| srv.priority)?;
        Some(format!("{}:{}", best.target.to_ascii().trim_end_matches('.'), best.port))
    }

    /// It follows redirects, but none to plain http.
    async fn ask(&self, method: Method, url: &str) -> Option<Response> {
        let mut url = Url::parse(url).ok()?;
        for _ in 0..MAX_REDIRECTS {
            let response =
                self.network.request(method.clone(), &url).await.ok()?.header("Depth", "0").send().await.ok()?;
            if !response.status().is_redirection() {
                return Some(response);
            }
            let location = response.headers().get(LOCATION)?.to_str().ok()?;
            url = url.join(location).ok().filter(|next| next.scheme() == "https")?;
        }
        None
    }

    async fn imap(&self, address: &str, domain: &str, exchange: Option<&str>) -> Option<Imap> {
        let mut files = vec![
            format!("https://autoconfig.{domain}/mail/config-v1.1.xml"),
            format!("https://{domain}/.well-known/autoconfig/mail/config-v1.1.xml"),
            format!("{THUNDERBIRDS_LIST}/{domain}"),
        ];
        // Whoever takes a domain's mail most likely also keeps it.
        let hoster = exchange.and_then(|exchange| exchange.split_once('.')).map(|(_, hoster)| hoster);
        if let Some(hoster) = hoster.filter(|hoster| hoster.contains('.') && *hoster != domain) {
            files.push(format!("https://autoconfig.{hoster}/mail/config-v1.1.xml"));
            files.push(format!("{THUNDERBIRDS_LIST}/{hoster}"));
        }
        let mut looks = Vec::new();
        for file in &files {
            looks.push(self.read_autoconfig(file, address));
        }
        let (described, guessed) = tokio::join!(first(looks), self.guess_imap(domain));
        described.or(guessed.map(|url| Imap { url, username: address.into() }))
    }

    async fn read_autoconfig(&self, url: &str, address: &str) -> Option<Imap> {
        let body = http::body(self.ask(Method::GET, url).await?, 200_000).await.ok()??;
        autoconfig::imap(&text::decode(&body), address)
    }

    async fn guess_imap(&self, domain: &str) -> Option<String> {
        if let Some(server) = self.service("imaps", domain).await {
            return Some(format!("imaps://{}", server.trim_end_matches(":993")));
        }
        let answers = |prefix: &'static str| async move {
            let host = format!("{prefix}{domain}");
            network::connect(self.network.private_hosts, &host, 993).await.ok().map(|_| format!("imaps://{host}"))
        };
        first(["imap.", "mail.", ""].map(answers).into()).await
    }

    async fn caldav(&self, domain: &str) -> Option<String> {
        let named = self.service("caldavs", domain).await;
        let mut looks = Vec::new();
        for host in named.into_iter().chain(["", "caldav.", "dav."].map(|prefix| format!("{prefix}{domain}"))) {
            looks.push(self.caldav_at(host));
        }
        first(looks).await
    }

    /// A web site answers anything but these two.
    async fn caldav_at(&self, host: String) -> Option<String> {
        let response =
            self.ask(Method::from_bytes(b"PROPFIND").ok()?, &format!("https://{host}/.well-known/caldav")).await?;
        [StatusCode::UNAUTHORIZED, StatusCode::MULTI_STATUS]
            .contains(&response.status())
            .then(|| response.url().to_string())
    }
}
