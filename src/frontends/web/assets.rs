//! The app's own styles, scripts and icons, which are built into the program.

use axum::{
    extract::Path,
    http::{
        HeaderMap, StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH},
    },
    response::{IntoResponse, Response},
};

use crate::sys::hash::sha256;

macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &[u8])] = assets![
    "app.css",
    "chat.css",
    "content.css",
    "app.js",
    "chat.js",
    "composer.js",
    "editor.js",
    "events.js",
    "login.js",
    "net.js",
    "notes.js",
    "settings.js",
    "steady.js",
    "terminal.js",
    "icons.svg",
    "icon.svg",
    "icon.png",
    "manifest.json"
];

pub async fn serve(Path(name): Path<String>, headers: HeaderMap) -> Response {
    match ASSETS.iter().find(|(known, _)| *known == name) {
        Some((name, bytes)) => cached(name, bytes.to_vec(), &headers),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// A browser keeps it, and asks each time whether it has changed.
pub fn cached(name: &str, bytes: Vec<u8>, headers: &HeaderMap) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/json",
    };
    let tag = format!("\"{}\"", sha256(&bytes));
    let is_known = headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let head = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
    if is_known { (StatusCode::NOT_MODIFIED, head).into_response() } else { (head, bytes).into_response() }
}
