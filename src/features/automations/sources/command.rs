//! A script whose lines are events.

use std::{convert::Infallible, io, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{FutureExt, StreamExt};
use tokio_util::{
    bytes::{Bytes, BytesMut},
    codec::{AnyDelimiterCodec, Decoder, FramedRead},
};

use super::Publisher;
use crate::{
    engine::events::event::{self, MAX_PAYLOAD_BYTES, NewEvent},
    prompt_script::{self, KEPT_STDERR_BYTES, Trigger},
    sys::process::Tail,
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
        out.pause(every).await;
    }
}

async fn run_once(out: &Publisher, script: &Path) -> Result<()> {
    let context = out.viewer().prompt_context(Trigger::Source, None);
    let mut tree = prompt_script::spawn(script, &context, Stdio::null())
        .await
        .map_err(|error| anyhow!("script {} {error:#}", script.display()))?;
    let stdout = tree.stdout.take().context("no output")?;
    let errors = tree.stderr.take();
    let mut stderr = Tail::new(KEPT_STDERR_BYTES);
    let read = async {
        let mut batches = FramedRead::new(stdout, Lines::new()).ready_chunks(MAX_BATCH);
        while let Some(batch) = batches.next().await {
            let mut events = Vec::new();
            for line in batch {
                match line? {
                    None => tracing::warn!("source {}: a line is over the limit of 1 MB, and is dropped", out.name),
                    Some(line) if line.trim_ascii().is_empty() => {}
                    Some(line) => events.push(event_of(out, &line)),
                }
            }
            out.publish(events).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(read, stderr.fill(errors).map(Ok))?;
    let code = tree.wait().await?.code().unwrap_or(-1);
    if code != 0 {
        let error = anyhow!("script {} exited with code {code}", script.display());
        prompt_script::log_failure(&error, &context, Some(code), &stderr);
        return Err(error);
    }
    Ok(())
}

fn event_of(out: &Publisher, line: &[u8]) -> NewEvent {
    let payload = event::payload_of(line);
    let key = payload.get("id").filter(|id| !id.is_null()).map(|id| format!("{}/{id}", out.topic));
    NewEvent { key, ..NewEvent::new(&out.topic, payload) }
}

/// A line that is too long comes as `None`. As an error, it would end the stream.
struct Lines(AnyDelimiterCodec);

impl Lines {
    fn new() -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_PAYLOAD_BYTES))
    }
}

impl Decoder for Lines {
    type Item = Option<Bytes>;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        Ok(self.0.decode(buffer).transpose().map(Result::ok))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        Ok(self.0.decode_eof(buffer).transpose().map(Result::ok))
    }
}
