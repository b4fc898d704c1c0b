//! Starts and stops set-ups as soon as the database has changed, and tells of those that no longer work.

use anyhow::Result;

use super::store::SETUPS;
use crate::{
    engine::{
        log::message::Message,
        people::{registry::Registry, viewer::Viewer},
        store::{Db, Store},
    },
    features::automations::{settings::Automations, sources::seen_by_source},
};

pub async fn follow(registry: Registry, store: Store) -> Result<()> {
    let mut changed = store.watch(SETUPS);
    loop {
        let owner = registry.refresh(&store).await?;
        store.run_retrying(move |db| tell_of_problems(db, &owner)).await?;
        changed.changed().await?;
    }
}

/// A change to the config file can stop a set-up, and nobody would notice.
fn tell_of_problems(db: &Db, owner: &Viewer) -> Result<()> {
    for setup in &owner.settings::<Automations>().setups {
        let key = format!("problem/{}", setup.stored.id.prefix());
        if db.fact::<Option<String>>(&seen_by_source(&key))?.flatten() == setup.problem {
            continue;
        }
        db.set_fact(&seen_by_source(&key), &setup.problem)?;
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
