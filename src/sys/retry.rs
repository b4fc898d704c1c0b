//! The pauses between tries of something that keeps failing.

use std::time::Duration;

use backon::ExponentialBuilder;

/// Pauses that grow to `longest`, and never run out.
pub fn backoff(longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_factor(1.5)
        .with_max_delay(longest)
        .without_max_times()
}
