//! Evie as an HTTP client.

use std::time::Duration;

use reqwest::{Client, Response, Result};

/// It has no overall timeout: each request sets its own.
pub fn client() -> Result<Client> {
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
