//! Evie as an HTTP client.

use std::{sync::LazyLock, time::Duration};

use anyhow::anyhow;
use reqwest::{Client, Response, Result};

static CLIENT: LazyLock<Result<Client>> = LazyLock::new(build);

/// Reading the system's root certificates takes as long as all the rest of a start, so this does it meanwhile.
pub fn prepare() {
    tokio::task::spawn_blocking(|| _ = LazyLock::force(&CLIENT));
}

/// The one client. It has no overall timeout: each request sets its own.
pub async fn client() -> anyhow::Result<Client> {
    let made = tokio::task::spawn_blocking(|| CLIENT.as_ref()).await?;
    made.cloned().map_err(|error| anyhow!("cannot set up HTTPS: {error}"))
}

fn build() -> Result<Client> {
    Client::builder()
        .user_agent(concat!("evie/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(Duration::from_secs(20))
        .build()
}

/// `None` if it is longer than `max_bytes`. The error leaves out the URL, which may hold a secret.
pub async fn body(mut response: Response, max_bytes: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > max_bytes {
            return Ok(None);
        }
    }
    Ok(Some(bytes))
}
