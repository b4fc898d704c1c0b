//! Work that blocks, run off the async thread.

use std::any::Any;

use anyhow::{Result, anyhow};

type Outcome = Box<dyn Any + Send>;

/// Starts `work` at once, on a thread of tokio's pool. It goes on to its end if the future is dropped.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = Result<T>> {
    // With the types erased, tokio's task is compiled once. A copy for each caller adds a megabyte to the program.
    let work: Box<dyn FnOnce() -> Outcome + Send> = Box::new(|| Box::new(work()));
    let running = tokio::task::spawn_blocking(work);
    async { running.await?.downcast().map(|value| *value).map_err(|_| anyhow!("the work gave another type")) }
}
