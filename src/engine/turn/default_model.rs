//! Where the config names no model, Evie keeps to the one that the back end chose first.
//! pi itself would choose anew whenever another provider's key appears.

use std::sync::Arc;

use anyhow::Result;

use super::context::TurnContext;
use crate::engine::{
    backend::{Backend, Session},
    config::Config,
    log::message::Message,
    store::{Db, Store, facts::Fact},
};

/// The user's default in the back end's own settings, else the back end's first choice.
pub fn usual_model(db: &Db, config: &Config, backend: &dyn Backend) -> Result<Option<String>> {
    Ok(backend.preferred_model(config).or(db.fact(&first_choice())?))
}

/// For a session that has just been started without a model's name.
pub async fn keep(
    store: &Store,
    backend: &Arc<dyn Backend>,
    session: &mut dyn Session,
    context: &TurnContext,
) -> Result<()> {
    let viewer = context.viewer.clone();
    let backend = backend.clone();
    let usual = store.run(move |db| usual_model(db, &viewer.config, &*backend)).await?;
    // Where the config has named the model so far, only the conversation knows which that was.
    let wanted = usual.clone().or(context.settings.last_model.clone());
    if wanted.is_some() && wanted != session.model_name() {
        session.switch_model(wanted.as_slice()).await?;
    }
    let Some(chosen) = session.model_name() else { return Ok(()) };
    let to = context.conversation.clone();
    let remember = move |db: &Db| {
        let before: Option<String> = db.fact(&first_choice())?;
        if before.as_ref() == Some(&chosen) {
            return Ok(());
        }
        tracing::info!("the default model is {chosen}, until EVIE_MODEL or pi.model names another");
        if let Some(before) = before
            && usual.as_ref() != Some(&chosen)
        {
            let text = format!(
                "I can no longer use {before}; its key may be gone. I now use {chosen}. To choose another, set \
                 EVIE_MODEL in .env."
            );
            db.send(&to, Message::plain(text))?;
        }
        db.set_fact(&first_choice(), &chosen)
    };
    store.run(remember).await
}

/// The model that the back end chose where the config names none.
fn first_choice() -> Fact<String> {
    Fact::new("default-model")
}
