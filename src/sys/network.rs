//! The network gate: every connection that the agent chooses is made to an address that has passed here.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;

/// IANA's special-purpose blocks, and multicast, each with the length of its prefix.
const NOT_PUBLIC: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            NOT_PUBLIC.iter().all(|(block, bits)| (ip.to_bits() ^ u32::from_be_bytes(*block)) >> (32 - bits) != 0)
        }
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 leads to the IPv4 address in its last bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into()),
            // Teredo and 6to4 hide an IPv4 address. The others are for protocols and documentation.
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
            [first, ..] => first >> 13 == 1,
        },
    }
}

/// `host` is as a URL writes it, and `addresses` are all that it stands for. One that is not allowed refuses them all.
fn judge(private_hosts: &[String], host: &str, addresses: &[SocketAddr]) -> Result<()> {
    let is_listed = |host: &str, port| private_hosts.iter().any(|it| *it == host || *it == format!("{host}:{port}"));
    let is_allowed = |address: &SocketAddr| {
        let written = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
        is_public(address.ip()) || is_listed(host, address.port()) || is_listed(&written, address.port())
    };
    ensure!(
        addresses.iter().all(is_allowed),
        "{host} is on this machine or a private network, so it is refused. The owner can list it in internet.private_hosts"
    );
    Ok(())
}

/// Looks the host up. Connect only to what this returns: a second look-up could give another address.
/// It is empty if the name is not found.
pub async fn pass(private_hosts: &[String], host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    let addresses: Vec<_> = found.into_iter().flatten().collect();
    judge(private_hosts, &host.to_lowercase(), &addresses).map(|()| addresses)
}

/// A connection that has passed the gate. Without `private_hosts` there is none.
pub async fn connect(private_hosts: Option<&[String]>, host: &str, port: u16) -> Result<TcpStream> {
    let connected = match private_hosts {
        Some(private_hosts) => TcpStream::connect(&*pass(private_hosts, host, port).await?).await,
        None => TcpStream::connect((host.trim_matches(['[', ']']), port)).await,
    };
    connected.context("its server cannot be reached")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.8.0.1 169.254.169.254 172.16.0.1 172.31.255.255 \
            192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 \
            64:ff9b:1::1 2002:7f00:1:: 2001::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1";
        let public =
            "1.1.1.1 100.128.0.1 172.32.0.1 192.169.0.1 223.255.255.1 ::ffff:1.1.1.1 64:ff9b::101:101 2606:4700::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            addresses.split_whitespace().for_each(|ip| assert_eq!(is_public(ip.parse().unwrap()), expected, "{ip}"));
        }
    }

    #[test]
    fn a_private_address_passes_only_if_it_or_its_name_is_listed() {
        let listed = ["nas.lan", "10.0.0.2:8080", "[::1]"].map(String::from);
        let passes = |host, addresses: &str| {
            judge(&listed, host, &addresses.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<_>>()).is_ok()
        };
        assert!(
            passes("nas.lan", "10.0.0.1:80") && passes("printer.lan", "10.0.0.2:8080") && passes("[::1]", "[::1]:1")
        );
        assert!(passes("example.org", "1.1.1.1:443"));
        assert!(!passes("x.nas.lan", "10.0.0.1:80") && !passes("10.0.0.2", "10.0.0.2:22"));
        assert!(!passes("example.org", "1.1.1.1:443 127.0.0.1:443"));
    }
}
