//! What a chat is told of an error.

use crate::text;

/// An error in the set-up, in Evie's own words. The chat always gets it: it says what to do, and
/// gives nothing away.
#[derive(Debug)]
pub struct Advice(pub String);

impl std::fmt::Display for Advice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Advice {}

/// The sentences that follow "it failed". `reference` is what to look for in the log.
pub fn explain(expose_errors: bool, error: &anyhow::Error, reference: &str) -> String {
    match error.downcast_ref::<Advice>() {
        Some(advice) => advice.to_string(),
        None if expose_errors => {
            format!(
                "Cause: {}. Look for \"{reference}\" in the log.",
                text::one_line(&format!("{error:#}"), 600).trim_end_matches('.')
            )
        }
        None => format!("For the cause, look for \"{reference}\" in the log."),
    }
}
