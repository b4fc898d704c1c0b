//! TLS for what is not HTTP.

use anyhow::Result;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

/// With the system's roots, which it reads. One that cannot be parsed is left out.
#[allow(deprecated, reason = "ring is the provider that teloxide's HTTP client links already")]
pub fn client_config() -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
