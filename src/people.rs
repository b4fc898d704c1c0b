//! Who owns this Evie, and which agent answers where.

use anyhow::Result;

use crate::{
    config::{Agent, Config},
    ids::{ChatId, Conversation},
    store::{Db, Fact, Settings},
};

/// The users of the config, else the one who paired. The first is the owner.
pub fn allowed_users(db: &Db, config: &Config) -> Result<Vec<i64>> {
    match &config.telegram {
        Some(telegram) if telegram.allowed_users.is_empty() => Ok(db.fact(Fact::Owner)?.into_iter().collect()),
        telegram => Ok(telegram.iter().flat_map(|telegram| telegram.allowed_users.clone()).collect()),
    }
}

/// A group counts under its old id and its new one.
pub fn is_allowed_chat(db: &Db, config: &Config, chat: ChatId) -> Result<bool> {
    for group in config.telegram.iter().flat_map(|telegram| &telegram.allowed_groups) {
        if *group == chat.0 || db.current(&Conversation::chat(*group))?.chat_id() == chat {
            return Ok(true);
        }
    }
    Ok(allowed_users(db, config)?.contains(&chat.0))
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
    let mut assigned = Vec::new();
    for (chat, agent) in &config.chat_agents {
        assigned.push((db.current(chat)?, agent.as_str()));
    }
    let agent_of = |wanted: &Conversation| assigned.iter().find(|(chat, _)| chat == wanted).map(|(_, agent)| *agent);
    let name = settings.agent.as_deref().or(agent_of(conversation)).or(agent_of(&conversation.without_topic()));
    Ok(config.agent(name).unwrap_or(&config.default_agent))
}
