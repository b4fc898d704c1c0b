//! Evie as an HTTP client.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, ClientBuilder, NoProxy, Response};

use super::{blocking, proxy::Proxy, tls};

/// Made again when a reload changes the proxy.
static CLIENT: Mutex<Option<(Proxy, Client)>> = Mutex::new(None);

/// Reading the system's root certificates takes as long as all the rest of a start, so this does it meanwhile.
pub fn prepare(proxy: &Proxy) {
    let proxy = proxy.clone();
    drop(blocking::run(move || get_or_build(proxy)));
}

/// The one client. It has no overall timeout: each request sets its own.
pub async fn client(proxy: &Proxy) -> anyhow::Result<Client> {
    if let Some((_, client)) = CLIENT.try_lock().ok().and_then(|made| made.clone()).filter(|(its, _)| its == proxy) {
        return Ok(client);
    }
    let proxy = proxy.clone();
    blocking::run(|| get_or_build(proxy)).await?.context("cannot set up HTTPS")
}

fn get_or_build(proxy: Proxy) -> Result<Client> {
    let mut made = CLIENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, client)) = made.as_ref().filter(|(its, _)| *its == proxy) {
        return Ok(client.clone());
    }
    let client = builder(&proxy)?.build()?;
    *made = Some((proxy, client.clone()));
    Ok(client)
}

/// For a client with settings of its own. The first call reads the root certificates.
pub fn builder(proxy: &Proxy) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(concat!("evie/", env!("CARGO_PKG_VERSION")))
        .use_preconfigured_tls(tls::client_config()?)
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(Duration::from_secs(20))
        .no_proxy();
    let routes = [proxy.http.clone().map(reqwest::Proxy::http), proxy.https.clone().map(reqwest::Proxy::https)];
    for route in routes.into_iter().flatten() {
        builder = builder.proxy(route?.no_proxy(NoProxy::from_string(&proxy.except)));
    }
    Ok(builder)
}

/// `None` if it is longer than `max_bytes`. The error leaves out the URL, which may hold a secret.
pub async fn body(response: Response, max_bytes: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let collected = Limited::new(reqwest::Body::from(response), max_bytes).collect().await;
    match collected.map_err(|error| error.downcast::<reqwest::Error>()) {
        Ok(body) => Ok(Some(body.to_bytes().into())),
        Err(Ok(failure)) => Err(failure.without_url()),
        Err(Err(_over_the_limit)) => Ok(None),
    }
}
