//! Keeps the running config in step with the set-ups in the database.

use anyhow::Result;

use super::visibility;
use crate::{
    engine::{
        log::message::Message,
        people::registry::ConfigHandle,
        store::{Db, Queue, Store, facts::Fact},
    },
    sys::blocking,
};

pub async fn follow(config: ConfigHandle, store: Store) -> Result<()> {
    let mut changed = store.watch(Queue::Setups);
    loop {
        let (config, store) = (config.clone(), store.clone());
        blocking::run(move || apply(&config, &store)).await??;
        changed.changed().await?;
    }
}

/// It blocks.
pub fn apply(handle: &ConfigHandle, store: &Store) -> Result<()> {
    let stored = store.run_retrying_blocking(|db| visibility::in_force(db, &handle.get()))?;
    let is_in_step = stored == handle.get().stored_setups();
    // One that was added and removed in between has changed nothing, but must be cleared up.
    if !is_in_step || !store.run_retrying_blocking(|db| db.removed_setups())?.is_empty() {
        handle.replace(|current| current.with_setups(stored));
    }
    store.run_retrying_blocking(|db| tell_of_problems(db, handle))
}

/// A change to the config file can stop a set-up, and nobody would notice.
fn tell_of_problems(db: &Db, handle: &ConfigHandle) -> Result<()> {
    for setup in &handle.get().setups {
        let key = format!("problem/{}", setup.stored.id.prefix());
        if db.fact::<Option<String>>(Fact::SeenBySource(&key))?.flatten() == setup.problem {
            continue;
        }
        db.set_fact(Fact::SeenBySource(&key), &setup.problem)?;
        let name = &setup.stored.name;
        let text = match &setup.problem {
            Some(problem) => format!(
                "The set-up {name} is off, because it does not fit the config: {problem}\nAsk me to change it, or remove it with /setups."
            ),
            None => format!("The set-up {name} fits the config again."),
        };
        db.send(&setup.stored.conversation, Message::plain(text))?;
    }
    Ok(())
}
