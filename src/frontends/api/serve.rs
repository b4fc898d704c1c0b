//! HTTP connections. Their number is limited, and those that have shown no token are closed first.

use std::{
    collections::VecDeque,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Extension, Router,
    extract::Request,
    http::{HeaderValue, header::CONNECTION},
    middleware::{self, Next},
    response::Response,
    serve::Listener,
};
use hyper::service::{Service, service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::UnixListener, task::AbortHandle, time::Instant};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32_768;
/// For the head, and again for the body.
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection has this long to show a token before it must make way.
const GRACE: Duration = Duration::from_secs(1);
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// Comes with each request: whether its connection has shown the API's token, or a login of the web app.
#[derive(Clone, Default)]
pub struct Authenticated(Arc<AtomicBool>);

impl Authenticated {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

struct Connection {
    since: Instant,
    authenticated: Authenticated,
    task: AbortHandle,
}

/// Runs until it is dropped. Each request has its peer's address as an extension.
pub async fn serve(mut listener: impl Listener<Addr: Clone + Sync + 'static>, router: Router) -> Result<()> {
    let router = TowerToHyperService::new(router.layer(middleware::from_fn(close_unless_authenticated)));
    let mut open = VecDeque::new();
    loop {
        let (stream, peer) = listener.accept().await;
        make_room(&mut open).await;
        let authenticated = Authenticated::default();
        let (router, its_flag) = (router.clone(), authenticated.clone());
        let service = service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(its_flag.clone());
            request.extensions_mut().insert(peer.clone());
            router.call(request)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
        let task = tokio::spawn(http.serve_connection(TokioIo::new(stream), service)).abort_handle();
        open.push_back(Connection { since: Instant::now(), authenticated, task });
    }
}

/// If all are taken, ends the oldest stranger's connection, or else the oldest of all.
async fn make_room(open: &mut VecDeque<Connection>) {
    open.retain(|connection| !connection.task.is_finished());
    if open.len() < MAX_CONNECTIONS {
        return;
    }
    let oldest = |open: &VecDeque<Connection>| open.iter().position(|it| !it.authenticated.is_set()).unwrap_or(0);
    if let Some(since) = open.get(oldest(open)).map(|connection| connection.since) {
        tokio::time::sleep_until(since + GRACE).await;
    }
    open.retain(|connection| !connection.task.is_finished());
    if open.len() >= MAX_CONNECTIONS
        && let Some(connection) = open.remove(oldest(open))
    {
        connection.task.abort();
    }
}

/// One short answer fits in the socket's buffer, so a stranger who never reads holds nothing.
async fn close_unless_authenticated(
    Extension(authenticated): Extension<Authenticated>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = next.run(request).await;
    if !authenticated.is_set() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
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
