//! Who owns this Evie, and which agent answers where.

use anyhow::Result;

use crate::{
    config::{Agent, Config},
    ids::Conversation,
    store::{Db, Fact, Settings},
};

/// The users of the config, else the one who paired. The first is the owner.
pub fn allowed_users(db: &Db, config: &Config) -> Result<Vec<i64>> {
    match &config.telegram {
        Some(telegram) if telegram.allowed_users.is_empty() => Ok(db.fact(Fact::Owner)?.into_iter().collect()),
        telegram => Ok(telegram.iter().flat_map(|telegram| telegram.allowed_users.clone()).collect()),
    }
}

/// Where things go that name no chat. `None` while a bot waits for its owner to pair.
pub fn owner(db: &Db, config: &Config) -> Result<Option<Conversation>> {
    let chat = allowed_users(db, config)?.first().map(|user| Conversation::chat(*user));
    Ok(chat.or((!config.has_bot()).then(Conversation::main_terminal)))
}

/// The one chosen with `/agent`, else the topic's, else the chat's, else the default.
pub fn agent_for<'a>(
    db: &Db,
    config: &'a Config,
    conversation: &Conversation,
    settings: &Settings,
) -> Result<&'a Agent> {
    let mut name = settings.agent.as_deref();
    for wanted in [conversation.clone(), Conversation::chat(conversation.chat_id().0)] {
        for (chat, agent) in &config.chat_agents {
            name = name.or((db.current(chat)? == wanted).then_some(agent));
        }
    }
    Ok(config.agent(name).unwrap_or(&config.default_agent))
}
