//! `[http]`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{check::Check, env::Env, load::Sources, values::http_url};
use crate::engine::layout;

const USUAL_PORT: u16 = 7463;
const LISTEN_VARIABLE: &str = "EVIE_WEB_LISTEN";
const URL_VARIABLE: &str = "EVIE_WEB_URL";

/// The web app, webhooks and the API.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSection {
    /// An address and a port, such as "127.0.0.1:7463". With public_url it can be left out.
    listen: Option<String>,
    /// A bearer token for the API, beside the one in the state directory.
    token: Option<String>,
    /// The address at which people open the web app. The default is EVIE_WEB_URL.
    public_url: Option<String>,
    /// Gives the owner a terminal in the web app.
    terminal: bool,
    /// The node_modules folder with the terminal's emulator. The default is EVIE_WEB_MODULES, else in the state.
    modules_dir: Option<String>,
    #[serde(skip)]
    is_implied: bool,
}

#[derive(Clone)]
pub struct Http {
    pub listen: SocketAddr,
    pub token: Option<String>,
    pub public_url: Option<Url>,
    pub terminal: bool,
    pub modules_dir: PathBuf,
    /// No config asks for it. It is on because there is no other way to reach Evie from a phone.
    pub is_implied: bool,
    /// `public_url` is the config's, and not from the Settings pages.
    pub has_fixed_url: bool,
}

impl HttpSection {
    /// One line in `.env` stands in for the section.
    pub fn from_env(env: &Env) -> Option<Self> {
        env.filled(URL_VARIABLE).map(|_| Self::default())
    }

    /// For a config with neither a token nor `[http]`. Docker, NixOS and `scripts/run` say where to listen.
    pub fn implied(env: &Env, waits_for_token: bool) -> Option<Self> {
        let usual = waits_for_token.then(|| format!("{}:{USUAL_PORT}", Ipv4Addr::LOCALHOST));
        let listen = env.filled("EVIE_SETUP_LISTEN").or(usual)?;
        Some(Self { listen: env.filled(LISTEN_VARIABLE).or(Some(listen)), is_implied: true, ..Self::default() })
    }

    pub fn validate(self, check: &Check, Sources { env, stored, .. }: &Sources, state_dir: &Path) -> Option<Http> {
        let written_url = self.public_url.or(env.filled(URL_VARIABLE));
        let public_url = check.parse("public_url", &written_url, origin);
        let written_listen = self.listen.or(env.filled(LISTEN_VARIABLE));
        if written_url.is_none() {
            check.require("listen", &written_listen, "write listen = \"127.0.0.1:7463\"");
        }
        let token = check.secret(&self.token);
        let modules_dir = check.path("modules_dir", &self.modules_dir.or(env.filled("EVIE_WEB_MODULES")));
        let modules_dir = modules_dir.unwrap_or(state_dir.join(layout::WEB_MODULES));
        let listen = check.parse("listen", &written_listen, address).or(public_url.as_ref().map(listen_for))?;
        let has_fixed_url = public_url.is_some();
        let public_url = public_url.or(stored.address.as_deref().and_then(|address| origin(address).ok()));
        Some(Http {
            listen,
            token,
            public_url,
            terminal: self.terminal,
            modules_dir,
            is_implied: self.is_implied,
            has_fixed_url,
        })
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let address = text.replace("localhost:", "127.0.0.1:").parse().ok();
    address.with_context(|| format!("{text:?} must be an IP address and a port, such as \"127.0.0.1:7463\""))
}

pub fn origin(text: &str) -> Result<Url> {
    let url = http_url(text.trim())?;
    ensure!(
        url.as_str() == format!("{}/", url.origin().ascii_serialization()),
        "the web app needs a host of its own, with no path, such as \"https://evie.example.org\""
    );
    Ok(url)
}

/// Only a plain address with a port is Evie's own. Any other is that of a proxy on this machine.
fn listen_for(url: &Url) -> SocketAddr {
    let host = url.host_str().unwrap_or_default();
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let plain_port = if url.scheme() == "http" { url.port() } else { None };
    match plain_port {
        Some(port) if !is_local => (Ipv4Addr::UNSPECIFIED, port).into(),
        port => (Ipv4Addr::LOCALHOST, port.unwrap_or(USUAL_PORT)).into(),
    }
}

#[cfg(test)]
#[test]
fn only_an_address_that_names_evies_own_port_opens_it_to_the_network() {
    let cases = [
        ("http://nas.lan:8000", "0.0.0.0:8000"),
        ("http://localhost:8000", "127.0.0.1:8000"),
        ("https://evie.example.org:8443", "127.0.0.1:7463"),
        ("http://evie.lan/", "127.0.0.1:7463"),
    ];
    for (url, listen) in cases {
        assert_eq!(listen_for(&origin(url).unwrap()).to_string(), listen);
    }
    assert!(["https://example.org/evie", "nas.lan:7463", "http://me@nas.lan"].iter().all(|url| origin(url).is_err()));
}
