//! Subscribes to an MQTT broker. A message is acknowledged only once it is stored.

use std::{convert::Infallible, time::Duration};

use anyhow::{Result, anyhow, ensure};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS, SubscribeFilter, SubscribeReasonCode, Transport};

use super::Publisher;
use crate::{
    domain::{
        event::{self, MAX_PAYLOAD_BYTES, NewEvent},
        setup::source::Mqtt,
    },
    store::{Db, Fact},
    sys::{random, tls},
};

/// A larger packet ends the connection. One between this and the payload's limit is only dropped.
const MAX_PACKET_BYTES: usize = 32 << 20;

pub async fn subscribe(out: &Publisher, broker: &Mqtt) -> Result<Infallible> {
    // Under a lasting id, the broker keeps what comes while Evie is down.
    let name = format!("mqtt/{}", out.name);
    let lasting_id = move |db: &Db| {
        let id = db.fact(Fact::SeenBySource(&name))?.unwrap_or(format!("evie-{}", random::hex(8)?));
        db.set_fact(Fact::SeenBySource(&name), &id).map(|()| id)
    };
    let id = out.store.run(lasting_id).await?;
    let is_secure = broker.url.scheme() == "mqtts";
    let port = broker.url.port().unwrap_or(if is_secure { 8883 } else { 1883 });
    let mut options = MqttOptions::new(id, broker.url.host_str().unwrap_or_default(), port);
    options.set_clean_session(false).set_manual_acks(true).set_keep_alive(Duration::from_secs(60));
    options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    if let Some(username) = &broker.username {
        options.set_credentials(username, broker.password.clone().unwrap_or_default());
    }
    if is_secure {
        // rumqttc's own default panics on a certificate that it cannot read.
        options.set_transport(Transport::tls_with_config(tls::client_config()?.into()));
    }
    let (client, mut connection) = AsyncClient::new(options, 1024);
    client.try_subscribe_many(
        broker.topics.iter().map(|topic| SubscribeFilter::new(topic.as_str().into(), QoS::AtLeastOnce)),
    )?;
    loop {
        match connection.poll().await.map_err(|error| anyhow!("the broker at {} failed: {error}", broker.url))? {
            Event::Incoming(Packet::SubAck(answer)) => {
                ensure!(
                    !answer.return_codes.contains(&SubscribeReasonCode::Failure),
                    "the broker refused a subscription"
                );
                out.report_working();
            }
            Event::Incoming(Packet::Publish(message)) => {
                // The broker also remembers subscriptions that the config has dropped since.
                let is_wanted = broker.topics.iter().any(|topic| topic.matches(&message.topic))
                    && (broker.retained || !message.retain);
                if message.payload.len() > MAX_PAYLOAD_BYTES {
                    tracing::warn!(
                        "source {}: a message on {:?} is over the limit of 1 MB, and is dropped",
                        out.name,
                        message.topic
                    );
                } else if is_wanted {
                    out.publish(vec![NewEvent::new(
                        format!("{}/{}", out.topic, message.topic),
                        event::payload_of(&message.payload),
                    )])
                    .await?;
                }
                client.try_ack(&message)?;
            }
            _ => {}
        }
    }
}
