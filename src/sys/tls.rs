//! Which servers' certificates Evie trusts.

use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock, OnceLock},
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

/// The SHA-256 of a certificate, as `openssl x509 -fingerprint -sha256` prints it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    fn of(certificate: &CertificateDer) -> Self {
        Self(Sha256::digest(certificate).into())
    }
}

impl FromStr for Fingerprint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.rsplit('=').next().unwrap_or_default().to_lowercase().replace([':', ' '], "");
        let bytes = hex::decode(digits.trim_start_matches("sha256")).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).context("must be a certificate's SHA-256 fingerprint; leave it out, and evie doctor shows it")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}

/// A server has shown a certificate that is not trusted.
#[derive(Clone, Debug)]
pub struct Untrusted {
    /// `None` if pinning it would not help.
    pub fingerprint: Option<Fingerprint>,
    pub why: &'static str,
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let advice = if self.fingerprint.is_some() { " (evie doctor says how to trust it)" } else { "" };
        write!(f, "its server's certificate {}{advice}", self.why)
    }
}

impl std::error::Error for Untrusted {}

struct Roots {
    all: RootCertStore,
    /// Those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    own: Vec<Fingerprint>,
}

/// One that cannot be parsed is left out.
static ROOTS: LazyLock<Roots> = LazyLock::new(|| {
    let mut certificates = rustls_native_certs::load_native_certs().certs;
    let mut own = Vec::new();
    // With either variable, that has loaded nothing else.
    if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some()) {
        own.extend(certificates.iter().map(Fingerprint::of));
        for dir in openssl_probe::candidate_cert_dirs() {
            certificates.extend(rustls_native_certs::load_certs_from_paths(None, Some(dir)).certs);
        }
        certificates.sort_by(|one, other| one.as_ref().cmp(other));
        certificates.dedup();
    }
    let mut all = RootCertStore::empty();
    all.add_parsable_certificates(certificates);
    Roots { all, own }
});

/// Checks the certificates of one account's connections.
#[derive(Debug)]
pub struct Verifier {
    /// With it, no other certificate is trusted.
    pin: Option<Fingerprint>,
    provider: Arc<CryptoProvider>,
    refused: OnceLock<Untrusted>,
}

impl Verifier {
    #[allow(deprecated, reason = "ring is the provider that teloxide's HTTP client links already")]
    pub fn new(pin: Option<Fingerprint>) -> Arc<Self> {
        Arc::new(Self { pin, provider: crypto::ring::default_provider().into(), refused: OnceLock::new() })
    }

    /// The first call reads the system's roots.
    pub fn client_config(self: &Arc<Self>) -> Result<ClientConfig> {
        LazyLock::force(&ROOTS);
        let builder =
            ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self.clone()).with_no_client_auth())
    }

    /// What a connection has failed on, if that was the certificate.
    pub fn refused(&self) -> Option<Untrusted> {
        self.refused.get().cloned()
    }

    fn check(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let (fingerprint, parsed) = (Fingerprint::of(certificate), ParsedCertificate::try_from(certificate)?);
        match self.pin {
            Some(pin) if pin == fingerprint => return Ok(()),
            Some(_) => return Err(CertificateError::ApplicationVerificationFailure.into()),
            None => {}
        }
        // A self-signed certificate usually says CA:TRUE, and rustls takes no such one from a server.
        if !ROOTS.own.contains(&fingerprint) {
            let algorithms = self.provider.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &ROOTS.all, chain, now, algorithms)?;
        }
        verify_server_name(&parsed, name)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Err(error) = self.check(certificate, chain, name, now) else { return Ok(ServerCertVerified::assertion()) };
        let is_usable = ParsedCertificate::try_from(certificate).is_ok();
        let why = match &error {
            _ if !is_usable => "is not of X.509 version 3; make a new one, with openssl req -x509",
            _ if self.pin.is_some() => "is not the one that is pinned",
            rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { .. }) => "has expired",
            rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => "is for another name",
            _ => "is signed by nobody whom this machine trusts",
        };
        self.refused.get_or_init(|| Untrusted { fingerprint: is_usable.then(|| Fingerprint::of(certificate)), why });
        Err(error)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// For a server whose certificate is not pinned.
pub fn client_config() -> Result<ClientConfig> {
    Verifier::new(None).client_config()
}

#[cfg(test)]
#[test]
fn a_fingerprint_is_read_as_tools_print_it() {
    let fingerprint = Fingerprint([0xab; 32]);
    for text in [
        fingerprint.to_string(),
        "ab".repeat(32),
        format!("sha256 Fingerprint={fingerprint}"),
        format!("SHA256:{fingerprint}"),
    ] {
        assert_eq!(text.parse::<Fingerprint>().unwrap(), fingerprint);
    }
    assert!("ab".repeat(20).parse::<Fingerprint>().is_err());
}
