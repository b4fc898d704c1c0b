//! Connects to an MQTT broker, and publishes there.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS, Transport};

use super::sources::source::Mqtt;
use crate::{
    engine::events::event,
    sys::{blocking, network, random, tls},
};

/// A larger packet ends the connection. One between this and the payload's limit is only dropped.
const MAX_PACKET_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// With `private_hosts`, the broker has to pass the network gate.
pub async fn options(broker: &Mqtt, client_id: String, private_hosts: Option<&[String]>) -> Result<MqttOptions> {
    let is_secure = broker.url.scheme() == "mqtts";
    let port = broker.url.port().unwrap_or(if is_secure { 8883 } else { 1883 });
    let mut host = broker.url.host_str().unwrap_or_default().to_owned();
    if let Some(private_hosts) = private_hosts {
        let addresses = network::pass(private_hosts, &host, port).await?;
        let address =
            addresses.iter().min_by_key(|it| it.is_ipv6()).with_context(|| format!("{host} was not found"))?;
        // TLS needs the name, and its certificate binds that to the server.
        if !is_secure {
            host = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
        }
    }
    let mut options = MqttOptions::new(client_id, host, port);
    options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    if let Some(username) = &broker.username {
        options.set_credentials(username, broker.password.clone().unwrap_or_default());
    }
    if is_secure {
        // rumqttc's own default panics on a certificate that it cannot read.
        options.set_transport(Transport::tls_with_config(blocking::run(tls::client_config).await??.into()));
    }
    Ok(options)
}

pub struct Outgoing {
    pub topic: String,
    pub payload: String,
    pub retain: bool,
}

/// Returns once the broker has acknowledged it.
pub async fn publish(broker: &Mqtt, private_hosts: Option<&[String]>, message: Outgoing) -> Result<()> {
    event::check_topic(&message.topic)?;
    let options = options(broker, format!("evie-{}", random::hex(8)?), private_hosts).await?;
    let (client, mut connection) = AsyncClient::new(options, 2);
    client.try_publish(message.topic, QoS::AtLeastOnce, message.retain, message.payload)?;
    let acknowledged = async {
        while !matches!(connection.poll().await?, Event::Incoming(Packet::PubAck(_))) {}
        // Only a courtesy, so that the broker logs no lost connection.
        let _ = client.try_disconnect();
        let _ = connection.poll().await;
        anyhow::Ok(())
    };
    let sent = tokio::time::timeout(TIMEOUT, acknowledged).await.unwrap_or(Err(anyhow!("no answer in time")));
    sent.map_err(|error| anyhow!("the broker at {} failed: {error}", broker.url))
}
