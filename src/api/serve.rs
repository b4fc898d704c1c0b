//! HTTP connections, each with bounds on its time and size.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{StatusCode, header::CONTENT_LENGTH},
    middleware::{self, Next},
    response::Response,
    serve::Listener,
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::UnixListener, sync::Semaphore};

use super::Refusal;

const MAX_BODY_BYTES: usize = 1_000_000;
const MAX_CONNECTIONS: usize = 256;
/// For the head, and again for the body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// Runs until it is dropped.
pub async fn serve(mut listener: impl Listener, router: Router) -> Result<()> {
    let router = router.layer(middleware::from_fn(read_body));
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = room.clone().acquire_owned().await?;
        let (stream, _) = listener.accept().await;
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            let _ = http
                .timer(TokioTimer::new())
                .header_read_timeout(READ_TIMEOUT)
                .serve_connection(TokioIo::new(stream), service)
                .await;
            drop(permit);
        });
    }
}

async fn read_body(request: Request, next: Next) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MB".into());
    let announced = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    // A client that is cut off while it still sends would see a reset and not the reason, so some excess is read.
    if announced.is_some_and(|length| length > 8 * MAX_BODY_BYTES) {
        return Err(too_large());
    }
    match tokio::time::timeout(READ_TIMEOUT, axum::body::to_bytes(body, announced.unwrap_or(MAX_BODY_BYTES))).await {
        Ok(Ok(bytes)) if bytes.len() <= MAX_BODY_BYTES => {
            Ok(next.run(Request::from_parts(head, Body::from(bytes))).await)
        }
        Ok(_) => Err(too_large()),
        Err(_) => Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long".into())),
    }
}

/// The control socket's path. A socket's name is short, so a long one is reached through `_dir`.
pub struct SocketPath {
    pub path: PathBuf,
    _dir: Option<OwnedFd>,
}

impl SocketPath {
    pub fn in_dir(state_dir: &Path, name: &str) -> io::Result<Self> {
        let path = state_dir.join(name);
        if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            return Ok(Self { path, _dir: None });
        }
        let dir = OwnedFd::from(std::fs::File::open(state_dir)?);
        Ok(Self { path: format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).into(), _dir: Some(dir) })
    }
}

/// The caller holds the state's lock, so a socket that is there already is a dead one.
pub fn bind_socket(state_dir: &Path, name: &str) -> Result<UnixListener> {
    let socket = SocketPath::in_dir(state_dir, name)?;
    let _ = std::fs::remove_file(&socket.path);
    let listener =
        UnixListener::bind(&socket.path).with_context(|| format!("cannot listen in {}", state_dir.display()))?;
    std::fs::set_permissions(&socket.path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(listener)
}
