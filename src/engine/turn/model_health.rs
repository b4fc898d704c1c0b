//! Whether the usual model, or a fallback for it, can be used, as its last turn has shown.

use super::{
    context::TurnContext,
    record::{End, Record},
};
use crate::engine::{backend::Model, failure::ModelFailure, live::Health};

/// Its name among the parts of Evie.
pub const HEALTH: &str = "model";

pub fn report(health: &Health, context: &TurnContext, record: &Record, end: &End) {
    // A chat's own choice of model is that chat's affair.
    let is_usual = context.abilities().has_config_models
        && context.settings.model.is_none()
        && context.agent.model == context.viewer.default_agent.model;
    if !is_usual {
        return;
    }
    let is_too_small = record.model.as_ref().is_some_and(Model::is_too_small);
    let problem = match end {
        End::Failed(error) if let Some(class) = ModelFailure::of(error).filter(|class| class.lasts()) => {
            format!("{class}. {}", class.advice())
        }
        End::Failed(error) if record.lacks_model || is_too_small => error.to_string(),
        _ if record.steps > 0 => {
            health.succeeded(HEALTH);
            return;
        }
        _ => return,
    };
    health.failed(HEALTH, &problem);
}
