//! A request's body, which is kept only once the request is known to be wanted.

use std::time::Duration;

use axum::{
    BoxError,
    body::{Body, Bytes},
    http::StatusCode,
};
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::{sync::Semaphore, time::timeout};

use super::{Refusal, bad_request, serve::READ_TIMEOUT};

const MAX_BYTES: usize = 1_000_000;
/// A signature proves nothing until the whole body is there, so only a few may grow beyond this at a time.
const SMALL_BYTES: usize = 50_000;
/// A long upload from a phone that has lost its signal must not hold its place.
const LONGEST_STALL: Duration = Duration::from_secs(30);
static LARGE: Semaphore = Semaphore::const_new(16);

pub async fn read(body: Body) -> Result<Bytes, Refusal> {
    read_up_to(body, MAX_BYTES, READ_TIMEOUT).await
}

pub async fn read_up_to(mut body: Body, max_bytes: usize, patience: Duration) -> Result<Bytes, Refusal> {
    let Ok(result) = timeout(patience, read_limited(&mut body, max_bytes)).await else {
        return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long".into()));
    };
    match result {
        Ok(bytes) => Ok(bytes.into()),
        Err(error) if error.is::<LengthLimitError>() => {
            discard(body).await;
            Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} MB", max_bytes / 1_000_000),
            ))
        }
        Err(error) => Err(bad_request(error)),
    }
}

async fn read_limited(body: &mut Body, max_bytes: usize) -> Result<Vec<u8>, BoxError> {
    let mut chunks = Limited::new(body, max_bytes).into_data_stream();
    let mut bytes = Vec::new();
    let mut permit = None;
    while let Some(chunk) = timeout(LONGEST_STALL, chunks.try_next()).await?? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > SMALL_BYTES && permit.is_none() {
            permit = Some(LARGE.acquire().await?);
        }
    }
    Ok(bytes)
}

/// A client that is cut off while it still sends would see a reset and not the reason, so some of it is read.
pub async fn discard(body: Body) {
    let chunks = Limited::new(body, 8 * MAX_BYTES).into_data_stream();
    let _ = timeout(READ_TIMEOUT / 5, chunks.try_for_each(async |_| Ok(()))).await;
}
