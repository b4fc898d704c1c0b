//! `POST /hook/NAME`. The event is stored before the 2xx.

use std::{
    collections::HashMap,
    convert::Infallible,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Extension, Json,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
};
use futures_util::stream;
use hmac::{Hmac, KeyInit, Mac};
use leaky_bucket::RateLimiter;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::Sha256;

use super::{Refusal, Reply, bad_request, body, has_bearer};
use crate::{
    engine::{
        events::event::{self, NewEvent},
        people::registry::Registry,
        store::Store,
    },
    features::automations::{self, Automations, Source, SourceKind},
    sys::text,
};

const MAX_PER_MINUTE: usize = 120;
const SIGNATURE_HEADERS: [&str; 2] = ["x-hub-signature-256", "x-signature"];
const EVENT_HEADERS: [&str; 2] = ["x-github-event", "x-event"];
const DELIVERY_HEADERS: [&str; 5] =
    ["x-github-delivery", "x-delivery-id", "x-delivery", "webhook-id", "idempotency-key"];

/// A limit for each source. Only deliveries with the secret count, so a stranger locks nobody out.
#[derive(Default)]
pub struct RateLimits(Mutex<HashMap<String, RateLimiter>>);

impl RateLimits {
    fn admit(&self, source: &str) -> bool {
        let per_minute = || {
            let mut limit = RateLimiter::builder();
            limit.max(MAX_PER_MINUTE).initial(MAX_PER_MINUTE).refill(MAX_PER_MINUTE);
            limit.interval(Duration::from_secs(60)).build()
        };
        let mut limits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        limits.entry(source.into()).or_insert_with(per_minute).try_acquire(1)
    }
}

#[derive(Deserialize)]
pub struct Target {
    name: String,
    event: Option<String>,
}

pub async fn receive(
    State(registry): State<Registry>,
    State(store): State<Store>,
    Extension(rates): Extension<Arc<RateLimits>>,
    Path(Target { name, event }): Path<Target>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Value> {
    let viewer = registry.owner();
    let found =
        viewer.settings::<Automations>().sources.iter().find(|source| source.topic() == format!("source/{name}"));
    let Some(source @ Source { kind: SourceKind::Webhook { secret }, .. }) = found else {
        body::discard(body).await;
        return Err(Refusal(StatusCode::NOT_FOUND, "there is no such hook".into()));
    };
    let header = |names: &[&str]| {
        names.iter().find_map(|name| headers.get(*name)?.to_str().ok().filter(|value| !value.is_empty()))
    };
    let unauthorised = || {
        let how = "send the secret as a bearer token, or an HMAC-SHA256 of the body in X-Signature";
        Refusal(StatusCode::UNAUTHORIZED, how.into())
    };
    let signing_secret = secret.as_ref().filter(|secret| !has_bearer(&headers, secret));
    let signature = header(&SIGNATURE_HEADERS);
    if signing_secret.is_some() && signature.is_none() {
        body::discard(body).await;
        return Err(unauthorised());
    }
    let body = body::read(body).await?;
    if signing_secret.zip(signature).is_some_and(|(secret, given)| !is_signed(secret, &body, given)) {
        return Err(unauthorised());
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
    let payload =
        payload(header(&[CONTENT_TYPE.as_str()]).unwrap_or_default(), &body, source.uploads(&viewer.config)).await?;
    let new = NewEvent { key, ..NewEvent::new(format!("source/{name}{level}"), payload) };
    let id = store.run(move |db| db.publish(&new)).await?;
    Ok(Json(json!({ "event": id, "duplicate": id.is_none() })))
}

/// Compares in constant time.
fn is_signed(secret: &str, body: &[u8], signature: &str) -> bool {
    let given = hex::decode(signature.trim().trim_start_matches("sha256=")).unwrap_or_default();
    Hmac::<Sha256>::new_from_slice(secret.as_bytes())
        .is_ok_and(|mac| mac.chain_update(body).verify_slice(&given).is_ok())
}

async fn payload(content_type: &str, body: &Bytes, pictures: PathBuf) -> Result<Value, Refusal> {
    if let Some(picture) = automations::keep_picture(pictures.clone(), body).await {
        return Ok(picture);
    }
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        let fields = multipart(boundary, body.clone(), pictures).await;
        return fields.map(unpacked).map_err(|error| bad_request(format!("the body is not a form: {error}")));
    }
    let content_type = content_type.to_lowercase();
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice::<Value>(body) {
        Err(error) if content_type.contains("json") && !body.is_empty() => {
            Err(bad_request(format!("the body is not JSON: {error}")))
        }
        Err(_) if content_type.contains("x-www-form-urlencoded") && starts_with_field(body) => {
            Ok(unpacked(form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.into())).collect()))
        }
        _ => Ok(event::payload_of(body)),
    }
}

/// GitHub, Slack and Plex put their JSON into a form's field named `payload`.
fn unpacked(mut form: Map<String, Value>) -> Value {
    let inner = form.get("payload").and_then(|field| serde_json::from_str::<Map<_, _>>(field.as_str()?).ok());
    if inner.is_some() && form.len() == 1 {
        form.clear();
    }
    inner.into_iter().flatten().chain(form).collect()
}

/// `curl -d` calls everything a form, also "Backup failed: exit=1".
fn starts_with_field(body: &[u8]) -> bool {
    let is_in_name = |byte: &&u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"_-.%+[]".contains(byte);
    body.iter().find(|byte| !is_in_name(byte)) == Some(&b'=')
}

/// A file counts as its name. The first picture is kept too.
async fn multipart(boundary: String, body: Bytes, pictures: PathBuf) -> multer::Result<Map<String, Value>> {
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = Map::new();
    while let Some(field) = form.next_field().await? {
        let name = field.name().unwrap_or_default().to_owned();
        let (file, bytes) = (field.file_name().map(String::from), field.bytes().await?);
        if !fields.contains_key("path")
            && let Some(mut picture) = automations::keep_picture(pictures.clone(), &bytes).await
        {
            fields.insert("path".into(), picture["path"].take());
        }
        fields.insert(name, file.unwrap_or_else(|| text::decode(&bytes)).into());
    }
    Ok(fields)
}
