//! A small internet, for a test that has a network namespace of its own: names, their records, and TLS for them.

use std::{
    net::{TcpListener, UdpSocket},
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

use hickory_resolver::proto::{
    op::Message,
    rr::{RData, Record},
};
use tempfile::TempDir;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig, crypto,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{docker::output_of, namespace, server::RUNTIME};

/// Evie takes it for a public address. It is on the namespace's loopback.
pub const PUBLIC: &str = "1.2.3.4";

/// Every Evie in the namespace trusts it.
pub static CERTIFICATE: OnceLock<PathBuf> = OnceLock::new();

/// A certificate for some names, and ports that speak TLS with it.
pub struct Tls {
    dir: TempDir,
}

impl Tls {
    pub fn for_names(names: &[&str]) -> Self {
        let dir = TempDir::with_prefix("evie-tls-").unwrap();
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext";
        let names = format!("subjectAltName=DNS:{}", names.join(",DNS:"));
        output_of(Command::new("openssl").args(arguments.split(' ')).arg(names).current_dir(&dir));
        Self { dir }
    }

    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("cert.pem")
    }

    /// Passes what comes to `address` on to `target`, without the TLS. Both are `HOST:PORT`.
    pub fn front(&self, address: &str, target: &str) {
        let certificate = CertificateDer::from_pem_file(self.certificate()).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.dir.path().join("key.pem")).unwrap();
        #[allow(deprecated, reason = "it is the provider that Evie links")]
        let builder = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let (listener, target) = (TcpListener::bind(address).unwrap(), target.trim_start_matches("http://").to_owned());
        listener.set_nonblocking(true).unwrap();
        RUNTIME.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                let (acceptor, target) = (acceptor.clone(), target.clone());
                tokio::spawn(async move {
                    let (mut client, mut server) =
                        (acceptor.accept(client).await?, tokio::net::TcpStream::connect(target).await?);
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
    }
}

/// Runs `test` where `names` lead to [`PUBLIC`], and the DNS has `records` and nothing else.
pub fn with_names(names: &[&str], records: &[(&'static str, RData)], test: impl Fn(Tls)) {
    let is_root = rustix::process::getuid().is_root();
    let flags: &[&str] = if is_root { &["--mount"] } else { &["--mount", "--map-current-user", "--keep-caps"] };
    namespace::for_each("internet", flags, |_| {
        let tls = Tls::for_names(names);
        output_of(Command::new("ip").args(["address", "add", &format!("{PUBLIC}/32"), "dev", "lo"]));
        let hosts = format!("127.0.0.1 localhost\n{PUBLIC} {}\n", names.join(" "));
        for (name, content) in [("hosts", &*hosts), ("resolv.conf", "nameserver 127.0.0.1\n")] {
            std::fs::write(tls.dir.path().join(name), content).unwrap();
            let (own, usual) = (tls.dir.path().join(name), format!("/etc/{name}"));
            output_of(Command::new("mount").arg("--bind").arg(own).arg(usual));
        }
        CERTIFICATE.set(tls.certificate()).unwrap();
        serve_dns(records.to_vec());
        test(tls);
    });
}

fn serve_dns(records: Vec<(&'static str, RData)>) {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut answer = Message::from_vec(&buffer[..length]).unwrap().into_response();
            let query = answer.queries[0].clone();
            let fits = |(name, data): &&(&str, RData)| {
                query.name().to_ascii().eq_ignore_ascii_case(name) && data.record_type() == query.query_type()
            };
            answer.add_answers(
                records.iter().filter(fits).map(|(_, data)| Record::from_rdata(query.name().clone(), 60, data.clone())),
            );
            socket.send_to(&answer.to_vec().unwrap(), client).unwrap();
        }
    });
}
