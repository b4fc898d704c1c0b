//! Runs the stand-ins on loopback, beside tests that are plain blocking code.

use std::{
    sync::{LazyLock, OnceLock},
    time::{Duration, Instant},
};

use axum::{Router, extract::DefaultBodyLimit, serve::ListenerExt};
use tokio::{runtime::Runtime, task::JoinHandle};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// In place of loopback, for a test that has a network namespace of its own.
pub static ADDRESS: OnceLock<&str> = OnceLock::new();

/// Only ever reached by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let listener = std::net::TcpListener::bind((*ADDRESS.get().unwrap_or(&"127.0.0.1"), 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = RUNTIME.spawn(async move {
            let listener =
                tokio::net::TcpListener::from_std(listener).unwrap().tap_io(|stream| stream.set_nodelay(true).unwrap());
            axum::serve(listener, router.layer(DefaultBodyLimit::disable())).await.unwrap();
        });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Waits until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
