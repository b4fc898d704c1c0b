//! A proxy in `.env` carries the traffic of Evie, of pi and of the shell.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use crate::support::*;

/// Takes HTTP and SOCKS5, and connects only to loopback. Returns its port, and the ports that it was asked for.
fn start_proxy() -> (u16, Arc<Mutex<Vec<u16>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let asked = Arc::<Mutex<Vec<u16>>>::default();
    let log = asked.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let log = log.clone();
            std::thread::spawn(move || relay(client, &log));
        }
    });
    (port, asked)
}

fn relay(mut client: TcpStream, log: &Mutex<Vec<u16>>) -> std::io::Result<()> {
    let mut buffer = [0; 65_536];
    let length = client.read(&mut buffer)?;
    let mut first = buffer[..length].to_vec();
    let port = if first[0] == 5 {
        client.write_all(&[5, 0])?;
        let length = client.read(&mut buffer)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        first.clear();
        u16::from_be_bytes([buffer[length - 2], buffer[length - 1]])
    } else {
        let head = String::from_utf8_lossy(&first).into_owned();
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            first.clear();
        }
        head.split("127.0.0.1:").nth(1).unwrap().split(['/', ' ']).next().unwrap().parse().unwrap()
    };
    log.lock().unwrap().push(port);
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.write_all(&first)?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both)));
    std::io::copy(&mut client, &mut server).and_then(|_| server.shutdown(Shutdown::Both))
}

#[test]
fn evie_pi_and_the_shell_use_the_proxy_of_the_env_file() {
    for setting in
        ["HTTP_PROXY=http://me:open-sesame@127.0.0.1", "ALL_PROXY=socks5://127.0.0.1", "all_proxy=socks5h://127.0.0.1"]
    {
        let (port, asked) = start_proxy();
        let page = server::Server::start(axum::Router::new().fallback(async || "the page"));
        let mut world = World::new("sandbox.network = true");
        world.add_env(&format!("{setting}:{port}"));
        world.start();
        let output = world.run(&bash(&format!("curl -sS {}; echo $http_proxy", page.url)));
        assert_has!(output, "the page", format!("127.0.0.1:{port}"));
        assert!(!world.model.last().contains("open-sesame"));
        for url in [world.telegram.url(), &world.model.url(), &page.url] {
            assert!(asked.lock().unwrap().iter().any(|port| url.contains(&format!(":{port}"))), "{url} with {setting}");
        }
    }
}
