//! A site on loopback that serves what a test gives it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{StatusCode, Uri},
};

use super::{World, server::Server};

type Served = (StatusCode, [(&'static str, String); 1], Vec<u8>);

pub struct Pages {
    served: Arc<Mutex<HashMap<String, Served>>>,
    server: Server,
}

impl Pages {
    pub fn start() -> Self {
        let served = Arc::<Mutex<HashMap<String, Served>>>::default();
        let all = served.clone();
        let answer = async move |uri: Uri| all.lock().unwrap().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND);
        Self { served, server: Server::start(Router::new().fallback(answer)) }
    }

    /// Returns its address.
    pub fn serve(&self, path: &str, content_type: &str, body: impl Into<Vec<u8>>) -> String {
        let page = (StatusCode::OK, [("content-type", content_type.into())], body.into());
        self.served.lock().unwrap().insert(path.into(), page);
        format!("{}{path}", self.server.url)
    }

    /// One that may fetch from it.
    pub fn world(&self) -> World {
        World::new(&format!("[internet]\nprivate_hosts = ['{}']", self.server.url.trim_start_matches("http://")))
    }
}
