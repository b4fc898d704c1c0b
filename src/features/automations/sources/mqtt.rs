//! Subscribes to an MQTT broker. A message is acknowledged only once it is stored.

use std::{convert::Infallible, time::Duration};

use anyhow::{Result, anyhow, ensure};
use rumqttc::{AsyncClient, Event, Packet, QoS, SubscribeFilter, SubscribeReasonCode};

use super::{Publisher, seen_by_source, source::Mqtt};
use crate::{
    engine::{
        events::event::{self, MAX_PAYLOAD_BYTES, NewEvent},
        store::Db,
    },
    features::automations::{mqtt, uploads},
    sys::random,
};

pub async fn subscribe(out: &Publisher, broker: &Mqtt) -> Result<Infallible> {
    // Under a lasting id, the broker keeps what comes while Evie is down.
    let name = format!("mqtt/{}", out.key);
    let lasting_id = move |db: &Db| {
        let id = db.fact(&seen_by_source(&name))?.unwrap_or(format!("evie-{}", random::hex(8)?));
        db.set_fact(&seen_by_source(&name), &id).map(|()| id)
    };
    let id = out.store.run(lasting_id).await?;
    let viewer = out.viewer();
    let mut options = mqtt::options(broker, id, out.network(&viewer).private_hosts).await?;
    options.set_clean_session(false).set_manual_acks(true).set_keep_alive(Duration::from_secs(60));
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
                    let picture = uploads::keep_picture(out.uploads(), &message.payload).await;
                    let payload = picture.unwrap_or_else(|| event::payload_of(&message.payload));
                    out.publish(vec![NewEvent::new(format!("{}/{}", out.topic, message.topic), payload)]).await?;
                }
                client.try_ack(&message)?;
            }
            _ => {}
        }
    }
}
