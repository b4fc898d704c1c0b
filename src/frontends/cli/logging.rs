//! The log goes to stderr, without secrets.

use std::{
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::sys::{redact, text};

const MAX_HELD_BYTES: usize = 100_000;

/// The records that wait for the end of a [`Hold`].
static HELD: Mutex<Option<String>> = Mutex::new(None);

fn held() -> MutexGuard<'static, Option<String>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds the log back until it is dropped.
pub struct Hold;

pub fn hold() -> Hold {
    *held() = Some(String::new());
    Hold
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = io::stderr().write_all(held().take().unwrap_or_default().as_bytes());
    }
}

/// The formatter hands over each record in one piece, so no secret is split.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = redact::text(&text::decode(record));
        if let Some(held) = held().as_mut() {
            held.extend((held.len() < MAX_HELD_BYTES).then_some(text));
            return Ok(record.len());
        }
        // A log on a full disk must not stop Evie.
        let _ = io::stderr().write_all(text.as_bytes());
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Outside the daemon only warnings show. `EVIE_LOG` names another level.
pub fn init(is_daemon: bool) {
    let chosen = std::env::var("EVIE_LOG").ok().and_then(|level| level.parse().ok());
    let level = chosen.unwrap_or(if is_daemon { Level::INFO } else { Level::WARN });
    let format = tracing_subscriber::fmt::layer().with_writer(|| Redacting).with_target(false);
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("evie", level)).init();
}
