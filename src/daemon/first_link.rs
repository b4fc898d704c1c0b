//! Puts the link that claims a new installation into the log.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::Result;

use crate::{
    engine::{commands::Engine, config::Config},
    features::sign_in,
};

pub async fn announce(engine: &Engine) -> Result<()> {
    let (config, Some(bound)) = (engine.registry.owner().config, engine.bound) else { return Ok(()) };
    let own = config.clone();
    let Some(code) = engine.store.run(move |db| sign_in::first_code(db, &own)).await? else { return Ok(()) };
    let base =
        config.public_url().map_or_else(|| format!("http://{}/", likely_address(&config, bound)), ToString::to_string);
    let elsewhere = if base.starts_with("http://localhost") {
        "\n    On another device, such as your phone, put this server's name or address in place of localhost."
    } else {
        ""
    };
    tracing::info!("To set Evie up, open this link. It works once:\n\n    {base}login#{code}\n{elsewhere}");
    Ok(())
}

fn likely_address(config: &Config, bound: SocketAddr) -> String {
    // A container knows neither its host's address nor its own port there. Compose tells it the port.
    if let Some(published) = config.env.filled("EVIE_PUBLISHED_PORT") {
        return format!("localhost:{}", published.rsplit(':').next().unwrap_or_default());
    }
    let ip = if bound.ip().is_unspecified() { own_ip().unwrap_or(Ipv4Addr::LOCALHOST.into()) } else { bound.ip() };
    SocketAddr::new(ip, bound.port()).to_string()
}

/// The address that the default route uses. Connecting a UDP socket sends nothing.
fn own_ip() -> Option<IpAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect((Ipv4Addr::new(192, 0, 2, 1), 9)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
