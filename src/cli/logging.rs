//! The log goes to stderr, without secrets.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::redact;

/// The formatter hands over each record in one piece, so no secret is split.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        // A log on a full disk must not stop Evie.
        let _ = io::stderr().write_all(redact::text(&String::from_utf8_lossy(record)).as_bytes());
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
