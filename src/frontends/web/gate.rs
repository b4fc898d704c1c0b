//! Keeps other sites out: it checks each request's host and origin, and sets the content policy.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, HeaderName, HeaderValue, StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use reqwest::Url;

use crate::{
    engine::{config::Config, people::registry::Registry},
    frontends::api::body,
};

pub const POLICY: &str = "default-src 'none'; script-src 'self'; img-src 'self' blob:; connect-src 'self'; \
    manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; style-src 'self'";

pub async fn check(State(registry): State<Registry>, request: Request, next: Next) -> Response {
    let mut response =
        match refusal(request.headers(), request.method().is_safe(), own_address(&registry.owner().config)) {
            Some(why) => {
                body::discard(request.into_body()).await;
                (StatusCode::FORBIDDEN, why).into_response()
            }
            None => next.run(request).await,
        };
    let defaults = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With no-referrer, a form would not name its origin.
        (REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Clone, Copy)]
struct OwnAddress<'a> {
    public: Option<&'a Url>,
    /// Nobody has told her her name, so she answers under any. A login's cookie goes only to the name that it came from.
    takes_any_name: bool,
}

fn own_address(config: &Config) -> OwnAddress<'_> {
    OwnAddress { public: config.public_url(), takes_any_name: config.http.as_ref().is_some_and(|http| http.is_implied) }
}

fn refusal(
    headers: &HeaderMap,
    only_reads: bool,
    OwnAddress { public, takes_any_name }: OwnAddress,
) -> Option<&'static str> {
    let header = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    // Another site can make its own name lead here, but neither an IP address nor localhost.
    let is_ours = |asked: &Url| {
        let host = asked.host_str().unwrap_or_default();
        takes_any_name
            || host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || public.is_some_and(|url| url.host_str() == Some(host))
    };
    let asked = header(HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok()).filter(is_ours);
    let Some(asked) = asked else {
        return Some("Evie's web app does not answer under this host name. If it is hers, set it as http.public_url.");
    };
    let origin = header(ORIGIN).and_then(|origin| Url::parse(origin).ok()).map(|url| url.origin());
    // Behind TLS, the Host header names no scheme, so only the config can say what the origin is.
    let is_public_host = !takes_any_name && public.is_some_and(|url| url.host() == asked.host());
    let is_from_here = origin.is_some_and(|origin| {
        let is_behind_tls = takes_any_name && origin.ascii_serialization().strip_prefix("https://") == header(HOST);
        is_behind_tls
            || (origin == asked.origin() && !is_public_host)
            || public.is_some_and(|url| url.origin() == origin)
    });
    (!only_reads && !is_from_here).then_some(
        "This request did not come from Evie's own pages, so it is refused. Behind a proxy, set http.public_url.",
    )
}

#[cfg(test)]
#[test]
fn only_evies_own_names_and_pages_pass() {
    let passes = |host: &'static str, origin: Option<&'static str>| {
        let mut headers = HeaderMap::from_iter([(HOST, HeaderValue::from_static(host))]);
        headers.extend(origin.map(|origin| (ORIGIN, HeaderValue::from_static(origin))));
        let public = "https://evie.example.org".parse().unwrap();
        [true, false].map(|only_reads| {
            refusal(&headers, only_reads, OwnAddress { public: Some(&public), takes_any_name: false }).is_none()
        })
    };
    assert_eq!(passes("EVIE.example.org", Some("https://evie.example.org")), [true, true]);
    assert_eq!(passes("127.0.0.1:7463", Some("https://evie.example.org")), [true, true]);
    assert_eq!(passes("[::1]:7463", Some("http://[::1]:7463")), [true, true]);
    assert_eq!(passes("evie.example.org", Some("http://evie.example.org")), [true, false]);
    assert_eq!(passes("localhost:7463", Some("http://localhost:8080")), [true, false]);
    assert_eq!(passes("localhost:7463", Some("null")), [true, false]);
    assert_eq!(passes("localhost:7463", None), [true, false]);
    assert_eq!(passes("other.example", Some("http://other.example")), [false, false]);
}
