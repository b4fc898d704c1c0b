//! An FTP server that only takes uploads. It confirms one once the file and its event are stored.

use std::{
    convert::Infallible,
    fmt::{self, Debug},
    net::{Shutdown, TcpStream},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use libunftp::ServerBuilder;
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};
use unftp_core::{
    auth::{AuthenticationError, Authenticator, Credentials, DefaultUser, Principal},
    storage::{self, ErrorKind, Fileinfo, Metadata, StorageBackend},
};

use super::Publisher;
use crate::{
    config::Config,
    domain::{event::NewEvent, live::Health, setup::source::Ftp},
    events::uploads,
    notes::memory,
    store::Store,
    sys::{disk, safe_fs},
};

const MAX_CONNECTIONS: usize = 32;
/// Between two commands, and between two pieces of a file.
const SILENCE: Duration = Duration::from_secs(60);
const WRONG_PASSWORD_PAUSE: Duration = Duration::from_secs(1);
/// Of commands, on one connection. libunftp would keep a line of any length in memory.
const MAX_COMMAND_BYTES: u64 = 1_000_000;

pub async fn serve(out: &Publisher, ftp: &Ftp) -> Result<Infallible> {
    let listener = TcpListener::bind(ftp.listen).await.with_context(|| format!("cannot listen on {}", ftp.listen))?;
    out.report_working();
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            let folder = Folder {
                ftp: ftp.clone(),
                dir: ftp.path.clone().unwrap_or(out.uploads()),
                config: out.config(),
                store: out.store.clone(),
                health: out.health.clone(),
                topic: out.topic.clone(),
            };
            connections.spawn(serve_one(stream, folder));
        }
    }
}

async fn serve_one(stream: tokio::net::TcpStream, folder: Folder) -> Result<()> {
    let stream = stream.into_std()?;
    let socket = Socket(stream.try_clone()?);
    let Ftp { passive_ports, passive_host, .. } = folder.ftp.clone();
    let login = Arc::new(folder.clone());
    let mut server = ServerBuilder::with_authenticator(Box::new(move || folder.clone()), login)
        .greeting("Evie takes uploads here")
        .idle_session_timeout(SILENCE.as_secs())
        .passive_ports(passive_ports);
    if let Some(host) = passive_host {
        server = server.passive_host(host.as_str());
    }
    tokio::select! {
        _ = server.build()?.service(tokio::net::TcpStream::from_std(stream)?) => {}
        () = socket.flooded() => {}
    }
    Ok(())
}

/// A second handle of a control connection, which libunftp serves in a task of its own. Dropping it ends that.
struct Socket(TcpStream);

impl Socket {
    async fn flooded(&self) {
        while self.received_bytes() <= MAX_COMMAND_BYTES {
            sleep(Duration::from_millis(100)).await;
        }
    }

    fn received_bytes(&self) -> u64 {
        let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: the struct holds only numbers.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel writes at most `length` bytes of it.
        unsafe {
            libc::getsockopt(self.0.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut length)
        };
        info.tcpi_bytes_received
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Devices make folders for each day, and enter them. Every such folder seems to exist, and to be empty.
#[derive(Clone)]
struct Folder {
    ftp: Ftp,
    dir: PathBuf,
    config: Arc<Config>,
    store: Store,
    health: Health,
    topic: String,
}

impl Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.topic)
    }
}

impl Folder {
    /// Returns the file's size, or `None` if it is over the limit.
    async fn receive(&self, mut input: impl AsyncRead + Unpin, wanted: &Path) -> Result<Option<u64>> {
        let Self { dir, config, .. } = self.clone();
        let most = u64::from(self.ftp.max_mb) * 1_000_000;
        let begin = move || {
            let dir = safe_fs::anchored_path(&dir, config.writable_paths())?;
            let upload = uploads::begin(&dir)?;
            ensure!(disk::has_room(&dir, most), "the disk with {} has no room for max_mb more", dir.display());
            Ok(upload)
        };
        let upload = spawn_blocking(begin).await??;
        let mut file = tokio::fs::File::from_std(upload.as_file().try_clone()?);
        let (mut size, mut piece) = (0, vec![0; 64 * 1024]);
        while let read @ 1.. = timeout(SILENCE, input.read(&mut piece)).await.context("the device fell silent")?? {
            size += read as u64;
            if size > most {
                return Ok(None);
            }
            file.write_all(piece.split_at(read).0).await?;
        }
        file.flush().await?;
        let (config, name) =
            (self.config.clone(), wanted.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let finish = move || uploads::finish(upload, &name, |path| memory::is_memory(&config, path));
        let mut payload = spawn_blocking(finish).await??;
        payload["folder"] = wanted.parent().unwrap_or(wanted).to_string_lossy().trim_matches('/').into();
        let event = NewEvent::new(&self.topic, payload);
        self.store.run_retrying(move |db| db.publish(&event)).await.map(|_| Some(size))
    }
}

#[async_trait]
impl Authenticator for Folder {
    async fn authenticate(&self, username: &str, given: &Credentials) -> Result<Principal, AuthenticationError> {
        let password = given.password.as_deref().unwrap_or_default();
        if username == self.ftp.username && password.as_bytes().ct_eq(self.ftp.password.as_bytes()).into() {
            return Ok(Principal { username: username.into() });
        }
        sleep(WRONG_PASSWORD_PAUSE).await;
        Err(AuthenticationError::BadPassword)
    }
}

fn refused<T>() -> storage::Result<T> {
    Err(ErrorKind::PermissionDenied.into())
}

#[async_trait]
impl StorageBackend<DefaultUser> for Folder {
    type Metadata = NoFile;

    async fn put<P: AsRef<Path> + Send + Debug, R: AsyncRead + Send + Sync + Unpin + 'static>(
        &self,
        _: &DefaultUser,
        input: R,
        path: P,
        start: u64,
    ) -> storage::Result<u64> {
        if start > 0 {
            return refused();
        }
        let (kind, problem) = match self.receive(input, path.as_ref()).await {
            Ok(Some(size)) => {
                self.health.succeeded(&self.topic);
                return Ok(size);
            }
            Ok(None) => {
                (ErrorKind::ExceededStorageAllocationError, format!("it was over {} MB (max_mb)", self.ftp.max_mb))
            }
            Err(error) => (ErrorKind::LocalError, format!("{error:#}")),
        };
        self.health.failed(&self.topic, &format!("the last upload was refused: {problem}"));
        Err(kind.into())
    }

    async fn cwd<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P) -> storage::Result<()> {
        Ok(())
    }

    async fn mkd<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P) -> storage::Result<()> {
        Ok(())
    }

    async fn list<P: AsRef<Path> + Send + Debug>(
        &self,
        _: &DefaultUser,
        _: P,
    ) -> storage::Result<Vec<Fileinfo<PathBuf, NoFile>>> {
        Ok(Vec::new())
    }

    async fn metadata<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P) -> storage::Result<NoFile> {
        Err(ErrorKind::PermanentFileNotAvailable.into())
    }

    async fn get<P: AsRef<Path> + Send + Debug>(
        &self,
        _: &DefaultUser,
        _: P,
        _: u64,
    ) -> storage::Result<Box<dyn AsyncRead + Send + Sync + Unpin>> {
        refused()
    }

    async fn del<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P) -> storage::Result<()> {
        refused()
    }

    async fn rename<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P, _: P) -> storage::Result<()> {
        refused()
    }

    async fn rmd<P: AsRef<Path> + Send + Debug>(&self, _: &DefaultUser, _: P) -> storage::Result<()> {
        refused()
    }
}

/// No file is ever described, but the trait wants a type for that.
enum NoFile {}

impl Metadata for NoFile {
    fn len(&self) -> u64 {
        match *self {}
    }

    fn is_dir(&self) -> bool {
        match *self {}
    }

    fn is_file(&self) -> bool {
        match *self {}
    }

    fn is_symlink(&self) -> bool {
        match *self {}
    }

    fn modified(&self) -> storage::Result<SystemTime> {
        match *self {}
    }

    fn gid(&self) -> u32 {
        match *self {}
    }

    fn uid(&self) -> u32 {
        match *self {}
    }
}
