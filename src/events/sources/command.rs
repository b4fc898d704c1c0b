//! A script whose lines are events.

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{FutureExt, StreamExt};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::Publisher;
use crate::{
    event::{self, MAX_PAYLOAD_BYTES, NewEvent},
    process::Tail,
    prompt_script::{self, KEPT_STDERR_BYTES, Trigger},
};

/// Lines that have come together are stored together.
const MAX_BATCH: usize = 256;
/// A script that is kept running counts as working once it has lasted this long.
const PROBATION: Duration = Duration::from_secs(2);

pub async fn run(out: &Publisher, script: &Path, every: Option<Duration>, timeout: Duration) -> Result<Infallible> {
    let Some(every) = every else {
        let probation = tokio::time::sleep(PROBATION).map(|()| out.report_working()).then(|()| std::future::pending());
        tokio::select! {
            ended = run_once(out, script) => ended?,
            () = probation => {}
        }
        bail!("script {} ended; to run it on an interval, give the source `every`", script.display());
    };
    loop {
        let limit = humantime::format_duration(timeout);
        tokio::time::timeout(timeout, run_once(out, script))
            .await
            .map_err(|_| anyhow!("script {} timed out after {limit}", script.display()))??;
        out.report_working();
        tokio::time::sleep(every).await;
    }
}

async fn run_once(out: &Publisher, script: &Path) -> Result<()> {
    let context = out.app.config().prompt_context(Trigger::Source, None);
    let mut tree = prompt_script::spawn(script, &context)
        .await
        .map_err(|error| anyhow!("script {} {error:#}", script.display()))?;
    let stdout = tree.stdout.take().context("no output")?;
    let errors = tree.stderr.take();
    let mut stderr = Tail::new(KEPT_STDERR_BYTES);
    let read = async {
        let lines = FramedRead::new(
            stdout,
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_PAYLOAD_BYTES),
        );
        let mut batches = lines.ready_chunks(MAX_BATCH);
        while let Some(batch) = batches.next().await {
            let lines = batch.iter().flatten().filter(|line| !line.trim_ascii().is_empty());
            out.publish(lines.map(|line| event_of(out, line)).collect()).await;
            ensure!(
                batch.iter().all(Result::is_ok),
                "script {} printed a line over the limit of 1 MB",
                script.display()
            );
        }
        Ok(())
    };
    tokio::try_join!(read, stderr.fill(errors).map(Ok))?;
    let code = tree.wait().await?.code().unwrap_or(-1);
    if code != 0 {
        let error = anyhow!("script {} exited with code {code}", script.display());
        tracing::warn!(surface = %context.trigger, exit_code = code, stderr = stderr.text(), "{error}");
        return Err(error);
    }
    Ok(())
}

fn event_of(out: &Publisher, line: &[u8]) -> NewEvent {
    let payload = event::payload_of(line);
    let key = payload.get("id").filter(|id| !id.is_null()).map(|id| format!("{}/{id}", out.topic));
    NewEvent { key, ..NewEvent::new(&out.topic, payload) }
}
