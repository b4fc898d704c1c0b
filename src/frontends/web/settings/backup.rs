//! Downloading a backup.

use std::io::{self, BufWriter, Write};

use askama::Template;
use axum::{
    Form,
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::IntoResponse,
};
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::{
    engine::{people, store::Db},
    features::backup,
    frontends::web::{
        page::{Frame, Reply, show},
        visitor::Owner,
    },
    sys::{blocking, timing},
};

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Template)]
#[template(path = "settings/backup.html")]
struct BackupPage {
    frame: Frame,
}

pub async fn open(Owner(visitor): Owner) -> Reply {
    show(BackupPage { frame: super::frame(&visitor, "backup", "Backup").await? })
}

#[derive(Deserialize)]
pub struct Wanted {
    notes: Option<String>,
}

/// It waits while the browser is behind, and fails once that has gone.
struct ToBrowser(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for ToBrowser {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn download(Owner(visitor): Owner, Form(Wanted { notes }): Form<Wanted>) -> Reply {
    let (out, mut chunks) = mpsc::channel(4);
    let (config, store) = (visitor.viewer.config.clone(), visitor.sender.store.clone());
    let name = format!("attachment; filename=\"evie-{}.tar\"", timing::day(store.now(), visitor.viewer.zone));
    drop(blocking::run(move || {
        let news = match backup::write(
            &config,
            notes.is_some(),
            BufWriter::with_capacity(CHUNK_BYTES, ToBrowser(out.clone())),
        ) {
            Ok(contents) if contents.unreadable.is_empty() => return,
            Ok(contents) => format!("The backup that you have downloaded is not complete. {contents}"),
            // The browser then reports the download as failed. If it has gone, there is nothing to tell.
            Err(_) if out.blocking_send(Err(io::ErrorKind::Other.into())).is_err() => return,
            Err(error) => format!("The backup has failed: {error:#}"),
        };
        tracing::error!("{news}");
        let _ = store.run_blocking(|db: &Db| people::tell_owner(db, &config, &news));
    }));
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/x-tar".into()), (CONTENT_DISPOSITION, name)], body).into_response())
}
