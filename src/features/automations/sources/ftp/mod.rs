//! An FTP server that only takes uploads. It confirms one once the file and its event are stored.

pub mod connection;

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{Publisher, source::Ftp};
use crate::{
    engine::{
        events::event::NewEvent,
        files::{memory, workspace::Workspace},
    },
    features::automations::uploads,
    sys::{blocking, disk, portable, safe_fs},
};

const MAX_CONNECTIONS: usize = 32;
/// Between two commands, and between two pieces of a file.
const SILENCE: Duration = Duration::from_secs(60);

pub async fn serve(out: &Publisher, ftp: &Ftp) -> Result<Infallible> {
    let listener = TcpListener::bind(ftp.listen).await.with_context(|| format!("cannot listen on {}", ftp.listen))?;
    let dir = folder(out, ftp);
    blocking::run(move || uploads::remove_cut_off(&dir)).await?;
    out.report_working();
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            // Any more wait in the kernel's queue.
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.push(connection::serve(out, ftp, accepted?.0));
            }
            Some(_) = connections.next() => {}
        }
    }
}

fn folder(out: &Publisher, ftp: &Ftp) -> PathBuf {
    ftp.path.clone().unwrap_or(out.uploads())
}

/// What a device has sent, still under a hidden name.
struct Upload {
    file: NamedTempFile,
    size: u64,
}

impl Upload {
    /// `None` if the file is over the limit.
    async fn receive(out: &Publisher, ftp: &Ftp, mut data: TcpStream) -> Result<Option<Self>> {
        let (viewer, dir) = (out.viewer(), folder(out, ftp));
        let most = u64::from(ftp.max_mb) * 1_000_000;
        let begin = move || {
            let dir = safe_fs::anchored_path(&dir, viewer.writable_paths())?;
            let upload = uploads::begin(&dir)?;
            ensure!(disk::has_room(&dir, most), "the disk with {} has no room for max_mb more", dir.display());
            Ok(upload)
        };
        let upload = blocking::run(begin).await??;
        let mut file = tokio::fs::File::from_std(upload.as_file().try_clone()?);
        let (mut size, mut piece) = (0, Vec::with_capacity(64 * 1024));
        while timeout(SILENCE, data.read_buf(&mut piece)).await.context("the device fell silent")?? > 0 {
            size += piece.len() as u64;
            if size > most {
                return Ok(None);
            }
            file.write_all(&piece).await?;
            piece.clear();
        }
        file.flush().await?;
        Ok(Some(Self { file: upload, size }))
    }

    /// `wanted` is the path that the device has named.
    async fn announce(self, out: &Publisher, wanted: &Path) -> Result<()> {
        let mut payload = self.keep(out, wanted).await?;
        payload["folder"] = wanted.parent().unwrap_or(wanted).to_string_lossy().trim_matches('/').into();
        out.publish(vec![NewEvent::new(&out.topic, payload)]).await
    }

    /// Returns its name, which no folder source takes for a finished file.
    async fn set_aside(self, out: &Publisher, wanted: &Path) -> Result<Value> {
        Ok(self.keep(out, &wanted.with_added_extension("partial")).await?["name"].take())
    }

    async fn keep(self, out: &Publisher, wanted: &Path) -> Result<Value> {
        let (viewer, name) = (out.viewer(), wanted.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let is_reserved = move |path: &Path| {
            let is_in_notes = Workspace::holding(&viewer, path).is_ok_and(|found| found.is_some());
            memory::is_memory(&viewer, path) || (is_in_notes && portable::twin(path).is_some())
        };
        blocking::run(move || uploads::finish(self.file, &name, is_reserved)).await?
    }
}
