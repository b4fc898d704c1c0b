//! Thin proxies that give Dovecot and Radicale the quirks of real providers.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};

use super::server::Server;

/// Passes each line that a client sends through `change`. Returns its port.
pub fn imap_proxy(target: u16, change: fn(String) -> String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            thread::spawn(move || {
                for line in BufReader::new(client).lines().map_while(Result::ok) {
                    let _ = server.write_all(format!("{}\r\n", change(line)).as_bytes());
                }
                server.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    port
}

pub struct Asked {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub enum Quirk {
    Pass,
    Answer(Response),
    /// Passes it on, and changes the answer's body.
    Rewrite(fn(String) -> String),
    Hang,
}

/// `quirk` may change the request.
pub fn http_proxy(target: u16, quirk: impl Fn(&mut Asked) -> Quirk + Send + Sync + 'static) -> Server {
    let quirk = Arc::new(quirk);
    let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let body = String::from_utf8_lossy(&body).into();
        let mut asked = Asked { method, path: uri.path().into(), headers, body };
        let rewrite = match quirk(&mut asked) {
            Quirk::Pass => |body| body,
            Quirk::Rewrite(rewrite) => rewrite,
            Quirk::Answer(response) => return response,
            Quirk::Hang => std::future::pending().await,
        };
        asked.headers.remove("accept-encoding");
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let request = client.request(asked.method, format!("http://127.0.0.1:{target}{}", asked.path));
        let Ok(answer) = request.headers(asked.headers).body(asked.body).send().await else {
            return StatusCode::BAD_GATEWAY.into_response();
        };
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        headers.remove("content-length");
        (status, headers, Body::from(rewrite(answer.text().await.unwrap()))).into_response()
    };
    Server::start(Router::new().fallback(handle))
}
