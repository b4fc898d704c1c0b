//! `evie doctor`.

use anyhow::Result;
use futures_util::StreamExt;

use crate::{
    engine::people::viewer::Viewer,
    frontends::doctor::{self, Finding, Verdict},
    sys::{redact, text},
};

/// Whether nothing failed.
pub async fn run(viewer: Viewer) -> Result<bool> {
    let mut failures = 0;
    let mut findings = std::pin::pin!(doctor::examine(viewer));
    while let Some(Finding { subject, verdict, text }) = findings.next().await {
        failures += usize::from(verdict == Verdict::Fail);
        let label = match verdict {
            Verdict::Pass => "ok",
            Verdict::Warn => "warn",
            Verdict::Fail => "FAIL",
        };
        say!("{label:<4}  {subject}: {}", text::one_line(&redact::text(&text), 1200))?;
    }
    match failures {
        0 => say!("\nNothing failed.")?,
        _ => say!("\n{} failed. Mend what each line names, and run this again.", text::count(failures, "check"))?,
    }
    Ok(failures == 0)
}
