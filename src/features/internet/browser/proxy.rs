//! A SOCKS5 proxy on loopback, which puts each of the browser's connections through the network gate.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::sys::{network, text};

const MAX_CONNECTIONS: usize = 200;
const CONNECT_TIME: Duration = Duration::from_secs(15);
/// Bounds what a page can have Chromium load, on one connection.
const MAX_BYTES: u64 = 200_000_000;

pub struct Proxy {
    pub address: SocketAddr,
    last_refusal: Arc<Mutex<Option<String>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(private_hosts: Vec<String>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, last_refusal) = (listener.local_addr()?, Arc::<Mutex<_>>::default());
        let refusals = last_refusal.clone();
        let serve = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(relay(client, private_hosts.clone(), refusals.clone()));
                }
            }
        };
        Ok(Self { address, last_refusal, _serving: AbortOnDropHandle::new(tokio::spawn(serve)) })
    }

    /// What the gate has said no to, since the last call.
    pub fn take_refusal(&self) -> Option<String> {
        self.last_refusal.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Bytes with their count before them.
async fn counted(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// RFC 1928, with no authentication and only CONNECT.
async fn relay(mut client: TcpStream, private_hosts: Vec<String>, refusals: Arc<Mutex<Option<String>>>) -> Result<()> {
    ensure!(client.read_u8().await? == 5);
    counted(&mut client).await?;
    client.write_all(&[5, 0]).await?;
    let host = match client.read_u32().await?.to_be_bytes() {
        [5, 1, 0, 1] => Ipv4Addr::from_bits(client.read_u32().await?).to_string(),
        [5, 1, 0, 3] => text::decode(&counted(&mut client).await?),
        [5, 1, 0, 4] => Ipv6Addr::from_bits(client.read_u128().await?).to_string(),
        _ => bail!("not a CONNECT"),
    };
    let passed = network::pass(&private_hosts, &host, client.read_u16().await?).await;
    let addresses =
        passed.inspect_err(|why| *refusals.lock().unwrap_or_else(PoisonError::into_inner) = Some(why.to_string()))?;
    let mut server = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(&*addresses)).await??;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let mut from_server = from_server.take(MAX_BYTES);
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => Ok(()),
        _ = tokio::io::copy(&mut from_server, &mut to_client) => Ok(()),
    }
}
