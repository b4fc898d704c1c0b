//! `POST /hook/NAME`. The event is stored before the 2xx.

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
};
use futures_util::stream;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::Sha256;

use super::{Refusal, Reply, Shared, bad_request, has_bearer};
use crate::{
    config::SourceKind,
    event::{self, NewEvent},
};

const MAX_PER_MINUTE: usize = 120;
const SIGNATURE_HEADERS: [&str; 2] = ["x-hub-signature-256", "x-signature"];
const EVENT_HEADERS: [&str; 2] = ["x-github-event", "x-event"];
const DELIVERY_HEADERS: [&str; 5] =
    ["x-github-delivery", "x-delivery-id", "x-delivery", "webhook-id", "idempotency-key"];

/// The deliveries of the last minute, by source. Only proved ones count, so a stranger locks nobody out.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<String, VecDeque<Instant>>>);

impl Rates {
    fn admit(&self, name: &str) -> bool {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = all.entry(name.into()).or_default();
        recent.retain(|time| time.elapsed() < Duration::from_secs(60));
        let has_room = recent.len() < MAX_PER_MINUTE;
        recent.extend(has_room.then(Instant::now));
        has_room
    }
}

#[derive(Deserialize)]
pub struct Target {
    name: String,
    event: Option<String>,
}

pub async fn receive(
    State(app): Shared,
    Extension(rates): Extension<Arc<Rates>>,
    Path(Target { name, event }): Path<Target>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply<Value> {
    let config = app.config();
    let Some(SourceKind::Webhook { secret }) =
        config.sources.iter().find(|source| source.name == name).map(|source| &source.kind)
    else {
        return Err(Refusal(StatusCode::NOT_FOUND, "there is no such hook".into()));
    };
    let header = |names: &[&str]| {
        names.iter().find_map(|name| headers.get(*name)?.to_str().ok().filter(|value| !value.is_empty()))
    };
    let is_proved = |secret: &String| {
        has_bearer(&headers, secret) || header(&SIGNATURE_HEADERS).is_some_and(|given| is_signed(secret, &body, given))
    };
    if !secret.as_ref().is_none_or(is_proved) {
        return Err(Refusal(
            StatusCode::UNAUTHORIZED,
            "send the secret as a bearer token, or an HMAC-SHA256 of the body in X-Signature".into(),
        ));
    }
    if !rates.admit(&name) {
        return Err(Refusal(
            StatusCode::TOO_MANY_REQUESTS,
            format!("this hook takes {MAX_PER_MINUTE} deliveries a minute"),
        ));
    }
    let level = event
        .as_deref()
        .or(header(&EVENT_HEADERS))
        .map(|event| format!("/{}", event::level(event)))
        .unwrap_or_default();
    let key = header(&DELIVERY_HEADERS).map(|id| format!("source/{name}/{id}"));
    let payload = payload(header(&[CONTENT_TYPE.as_str()]).unwrap_or_default(), &body).await?;
    let new = NewEvent { key, ..NewEvent::new(format!("source/{name}{level}"), payload) };
    let id = app.store.run(move |db| db.publish(&new)).await?;
    Ok(Json(json!({ "event": id, "duplicate": id.is_none() })))
}

/// Compares in constant time.
fn is_signed(secret: &str, body: &[u8], signature: &str) -> bool {
    let given = hex::decode(signature.trim().trim_start_matches("sha256=")).unwrap_or_default();
    Hmac::<Sha256>::new_from_slice(secret.as_bytes())
        .is_ok_and(|mac| mac.chain_update(body).verify_slice(&given).is_ok())
}

async fn payload(content_type: &str, body: &Bytes) -> Result<Value, Refusal> {
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        let fields = multipart(boundary, body.clone()).await;
        return fields.map_err(|error| bad_request(format!("the body is not a form: {error}")));
    }
    let content_type = content_type.to_lowercase();
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice::<Value>(body) {
        Err(error) if content_type.contains("json") && !body.is_empty() => {
            Err(bad_request(format!("the body is not JSON: {error}")))
        }
        Err(_) if content_type.contains("x-www-form-urlencoded") && starts_with_field(body) => {
            Ok(form_urlencoded::parse(body).into_owned().collect())
        }
        _ => Ok(event::payload_of(body)),
    }
}

/// `curl -d` calls everything a form, also "Backup failed: exit=1".
fn starts_with_field(body: &[u8]) -> bool {
    let is_in_name = |byte: &&u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"_-.%+[]".contains(byte);
    body.iter().find(|byte| !is_in_name(byte)) == Some(&b'=')
}

/// A file counts as its name.
async fn multipart(boundary: String, body: Bytes) -> multer::Result<Value> {
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = Map::new();
    while let Some(field) = form.next_field().await? {
        let name = field.name().unwrap_or_default().to_owned();
        let value = match field.file_name() {
            Some(file) => file.to_owned(),
            None => String::from_utf8_lossy(&field.bytes().await?).into(),
        };
        fields.insert(name, value.into());
    }
    Ok(fields.into())
}
