//! A file of the notes, served so that nothing in it can run.

use anyhow::Result;
use axum::{
    body::Body,
    extract::Query,
    http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    response::IntoResponse,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::fs::OFlags;
use tokio_util::io::ReaderStream;

use super::{Named, no_such_file};
use crate::{
    engine::files::handle::Notes,
    features::notes::vault,
    frontends::web::{page::Reply, visitor::Visitor},
    sys::safe_fs,
};

const CHUNK_BYTES: usize = 64 * 1024;

/// The media type of a picture that browsers show, by its name.
pub fn picture_type(path: &str) -> Option<&'static str> {
    Some(match path.rsplit_once('.')?.1.to_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

/// Opened by itself, every file is a download. Inside a page, a picture is shown and runs no script.
pub async fn serve(visitor: Visitor, Query(Named { path }): Query<Named>) -> Reply {
    let own_path = path.clone();
    let open = move |notes: Notes| -> Result<_> {
        Ok(vault(notes)?.real(&own_path).and_then(|real| safe_fs::open(&real, OFlags::RDONLY).ok()))
    };
    let file = visitor.sender.notes.run(open).await?.ok_or_else(no_such_file)?;
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or_default(), NON_ALPHANUMERIC);
    let head = [
        (CONTENT_TYPE, picture_type(&path).unwrap_or("application/octet-stream")),
        (CONTENT_DISPOSITION, &format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; style-src 'unsafe-inline'"),
        (CACHE_CONTROL, "private, no-cache"),
    ];
    Ok((head, Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES)))
        .into_response())
}
