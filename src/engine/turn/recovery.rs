//! What follows a failed model call.

use std::fmt;

use anyhow::Result;

use super::{
    context::TurnContext,
    record::{Fallback, Record},
};
use crate::engine::{
    backend::{Backend, Session, event::Recovery},
    config::Config,
    failure::{ModelError, ModelFailure},
};

/// In an outage, this switches the session to the next fallback model.
pub async fn after_failed_call(
    backend: &dyn Backend,
    session: &mut dyn Session,
    context: &TurnContext,
    record: &mut Record,
    error: &ModelError,
) -> Result<Recovery> {
    let failure = error.class;
    // Whatever is wrong with one fallback, the next may do. Only an overflow is mended where it is.
    let tries_another = failure.is_outage() || (record.fallback.is_some() && failure != ModelFailure::Overflow);
    if tries_another && fall_back(backend, session, &context.viewer.config, record, error).await? {
        return Ok(Recovery::Retry);
    }
    // The last refused request was discarded, so if this one is refused too, the cause may lie further back.
    Ok(if is_refusal(failure) && context.settings.was_refused && !record.has_forgotten {
        Recovery::Compact
    } else if failure.may_be_content() {
        Recovery::Discard
    } else {
        Recovery::Keep
    })
}

/// Some servers answer a history that they cannot take with a 500.
pub fn is_refusal(failure: ModelFailure) -> bool {
    matches!(failure, ModelFailure::Refused | ModelFailure::ServerError)
}

/// False if no fallback is left.
async fn fall_back(
    backend: &dyn Backend,
    session: &mut dyn Session,
    config: &Config,
    record: &mut Record,
    error: &ModelError,
) -> Result<bool> {
    if !backend.abilities().choose_model {
        return Ok(false);
    }
    let failed = session.model_name().unwrap_or_default();
    let tried = record.fallback.as_ref().map_or(0, |fallback| fallback.tried);
    let cause = record.fallback.as_ref().map_or(error.class, |fallback| fallback.cause);
    for (index, wanted) in config.pi.fallback_models.iter().enumerate().skip(tried) {
        // Beside a base_url, a fallback may be that server's or a provider's.
        if !session.switch_model(&[wanted.clone(), backend.model_name(config, wanted)]).await? {
            tracing::warn!(
                "the fallback model {wanted} is skipped: {} does not know it, or has no key for it",
                backend.name()
            );
        } else if let Some(model) = session.model_name().filter(|model| *model != failed) {
            tracing::warn!("{model} takes over from {failed}: {error}");
            record.fallback = Some(Fallback { model, tried: index + 1, cause });
            return Ok(true);
        }
    }
    Ok(false)
}

/// The last fallback that was tried, and why it failed too.
#[derive(Debug)]
pub struct FailedFallback {
    model: String,
    class: ModelFailure,
}

impl fmt::Display for FailedFallback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The fallback {} failed too: {}", self.model, self.class)
    }
}

/// The error of a turn whose last model call failed. Where fallbacks failed too, the class is the usual model's.
pub fn final_error(record: &Record, error: &ModelError) -> anyhow::Error {
    match &record.fallback {
        Some(Fallback { model, cause, .. }) if error.class != ModelFailure::Overflow => {
            let failed = cause.error(format!("the model failed, and so did the fallback {model}: {error}"));
            failed.context(FailedFallback { model: model.clone(), class: error.class })
        }
        _ => error.class.error(format!("the model failed: {error}")),
    }
}
