//! Whose set-ups are in force, and who may see which.

use std::sync::Arc;

use anyhow::Result;

use super::{registry::LoadedSetup, store::all_setups, stored::StoredSetup};
use crate::{
    engine::{
        config::Config,
        live::Health,
        log::conversation::Conversation,
        people::{self, person::Person, viewer::Viewer},
        store::Db,
    },
    features::automations::settings::Automations,
    sys::text,
};

/// That of somebody who may no longer talk to Evie rests, and so does one in a group that she has left.
pub fn in_force(db: &Db, config: &Config) -> Result<Vec<StoredSetup>> {
    let mut all = Vec::new();
    for setup in all_setups(db)? {
        let chat = &setup.conversation.chat;
        let is_allowed = match people::person_of(db, config, chat)? {
            Person::Guest => setup.person == Person::Owner && people::is_allowed_chat(db, config, chat)?,
            person => person == setup.person,
        };
        if is_allowed {
            all.push(StoredSetup { member: people::member_of(db, config, chat)?, ..setup });
        }
    }
    Ok(all)
}

/// In private, a person sees all of their own. In a group, only those that were made there show.
pub fn visible_setups(
    db: &Db,
    viewer: &Viewer,
    person: &Person,
    conversation: &Conversation,
) -> Result<Vec<Arc<LoadedSetup>>> {
    let is_in_private = people::person_of(db, &viewer.config, &conversation.chat)? == *person;
    let is_visible = |setup: &&Arc<LoadedSetup>| {
        setup.stored.person == *person && (is_in_private || setup.stored.conversation == *conversation)
    };
    Ok(viewer.settings::<Automations>().setups.iter().filter(is_visible).cloned().collect())
}

/// That of its first source that fails.
pub fn problem_of(setup: &LoadedSetup, health: &Health) -> Option<String> {
    setup.shown.sources.iter().find_map(|source| health.part(&source.topic())?.problem)
}

/// How it is doing, in a few words.
pub fn condition_of(setup: &LoadedSetup, health: &Health) -> String {
    match (&setup.problem, setup.stored.missing_secrets().next(), problem_of(setup, health)) {
        (Some(problem), ..) => format!("off, because it does not fit the config: {}", text::one_line(problem, 300)),
        (_, Some(secret), _) => format!("waits for the secret {}", secret.name),
        (.., Some(problem)) => format!("failing: {}", text::one_line(&problem, 300)),
        _ => "on".into(),
    }
}
