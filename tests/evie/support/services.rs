//! Real programs that a test runs beside Evie, on loopback.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU16, Ordering},
};

use rumqttc::{Client, Event, MqttOptions, Packet, QoS};

use super::{server::wait_until, world::World};

/// Ends with the test.
pub struct Service(pub Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

/// Below the ports that the kernel hands out, so that no other test takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(21_883);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn mosquitto(world: &World, port: u16) -> Service {
    world.put("mosquitto.conf", format!("listener {port} 127.0.0.1\nallow_anonymous true\n"));
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let broker = Command::new("mosquitto")
        .env("PATH", path)
        .arg("-c")
        .arg(world.path("mosquitto.conf"))
        .stderr(Stdio::null())
        .spawn();
    let broker = Service(broker.expect("mosquitto is not installed; scripts/test sets it up"));
    wait_until("mosquitto", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    broker
}

pub fn mqtt_publish(port: u16, topic: &str, payload: &str) {
    let (client, mut connection) = Client::new(MqttOptions::new("test", "127.0.0.1", port), 1);
    client.publish(topic, QoS::AtLeastOnce, false, payload).unwrap();
    assert!(connection.iter().any(|event| matches!(event.unwrap(), Event::Incoming(Packet::PubAck(_)))));
}
