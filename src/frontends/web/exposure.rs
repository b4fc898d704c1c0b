//! Over plain http, Evie takes no secret from a public address, and hands none out to one.

use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
};

use axum::{
    extract::{FromRequestParts, Request},
    http::{
        HeaderMap, StatusCode,
        header::{FORWARDED, HOST, ORIGIN},
        request::Parts,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::page::Problem;
use crate::{frontends::api::body, sys::network::is_public};

const REFUSAL: &str = "This connection crosses the internet without encryption, so I take no key or password over it. \
    Open me from your home network or a VPN, through an https proxy, or through an ssh tunnel: run \
    `ssh -L 7463:localhost:7463 SERVER`, and open localhost:7463.";

/// Whether strangers could read this request.
pub struct Exposed(pub bool);

impl<S: Sync> FromRequestParts<S> for Exposed {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(is_exposed(request.extensions.get::<SocketAddr>().map(SocketAddr::ip), &request.headers)))
    }
}

pub fn refusal() -> Problem {
    Problem::Told(StatusCode::FORBIDDEN, REFUSAL.into())
}

/// It also refuses the page with the form, so that nothing is typed and sent.
pub async fn check(Exposed(is_exposed): Exposed, request: Request, next: Next) -> Response {
    if !is_exposed {
        return next.run(request).await;
    }
    body::discard(request.into_body()).await;
    refusal().into_response()
}

/// `1.2.3.4` or `[::1]`, perhaps with a port and in quotes.
fn ip_in(text: &str) -> Option<IpAddr> {
    let text = text.trim().trim_matches('"');
    text.parse::<SocketAddr>().map(|address| address.ip()).or(text.trim_matches(['[', ']']).parse()).ok()
}

/// Whoever forges these headers exposes only themselves.
fn is_exposed(peer: Option<IpAddr>, headers: &HeaderMap) -> bool {
    let header =
        |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
    // Evie herself speaks only plain http.
    if peer.is_some_and(is_public) {
        return true;
    }
    let (forwarded, forwarded_for) = (header(FORWARDED.as_str()), header("x-forwarded-for"));
    let is_encrypted = header(ORIGIN.as_str()).starts_with("https:")
        || header("x-forwarded-proto").starts_with("https")
        || forwarded.contains("proto=https")
        // Browsers send this only over https, or to localhost.
        || (headers.contains_key("sec-fetch-mode") && !headers.contains_key("x-forwarded-proto"));
    let senders = forwarded.split([',', ';']).filter_map(|pair| pair.trim().strip_prefix("for="));
    // Docker can hide the peer, but not the address that was typed.
    let named = [header("x-real-ip"), header(HOST.as_str())];
    let mut on_the_way = senders.chain(forwarded_for.split(',')).chain(named.iter().map(String::as_str));
    !is_encrypted && on_the_way.any(|text| ip_in(text).is_some_and(is_public))
}

#[cfg(test)]
#[test]
fn a_request_is_exposed_if_a_plain_leg_of_it_is_public() {
    let rows = [
        (false, "192.168.1.5", "host: nas.lan:7463"),
        (false, "100.64.0.7", "host: 100.64.0.1:7463"),
        (true, "8.8.8.8", "host: nas.lan:7463"),
        (true, "8.8.8.8", "x-forwarded-proto: https"),
        (true, "172.17.0.1", "host: [2606:4700::1]:7463"),
        (true, "127.0.0.1", "x-forwarded-for: 10.0.0.1, 8.8.8.8"),
        (true, "127.0.0.1", "forwarded: For=\"8.8.8.8:99\";proto=http"),
        (false, "127.0.0.1", "x-forwarded-for: 10.0.0.1"),
        (false, "127.0.0.1", "x-forwarded-for: 8.8.8.8|x-forwarded-proto: https"),
        (false, "127.0.0.1", "x-real-ip: 8.8.8.8|origin: https://evie.example.org"),
        (false, "127.0.0.1", "x-real-ip: 8.8.8.8|sec-fetch-mode: navigate"),
    ];
    for (expected, peer, lines) in rows {
        let header =
            |line: &str| line.split_once(": ").map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        assert_eq!(is_exposed(peer.parse().ok(), &lines.split('|').filter_map(header).collect()), expected, "{lines}");
    }
}
