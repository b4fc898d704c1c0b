//! Who may talk to Evie, and which agent answers where.

pub mod budget;
pub mod member;
pub mod names;
pub mod person;
pub mod places;
pub mod profile;
pub mod registry;
pub mod store;
pub mod usage;
pub mod viewer;

use anyhow::Result;

use self::{
    member::Member,
    person::{Person, Rights},
    viewer::Viewer,
};
use crate::engine::{
    config::{Config, agent::Agent},
    log::{
        conversation::{Channel, Chat, Conversation},
        message::Message,
        settings::Settings,
    },
    store::{Db, facts::Fact},
};

/// The private chats of the config's users, else of the one who paired. The first is the owner's.
pub fn allowed_users(db: &Db, config: &Config) -> Result<Vec<Chat>> {
    match &config.telegram {
        None => Ok(Vec::new()),
        Some(telegram) if telegram.allowed_users.is_empty() => Ok(db.fact(&paired_owner())?.into_iter().collect()),
        Some(telegram) => Ok(telegram.allowed_users.clone()),
    }
}

/// Whose private chat this is. For a group or a stranger's chat, that is a guest.
pub fn person_of(db: &Db, config: &Config, chat: &Chat) -> Result<Person> {
    if chat.channel == Channel::Terminal {
        return Ok(Person::Owner);
    }
    Ok(match allowed_users(db, config)?.iter().position(|user| user == chat) {
        Some(0) => Person::Owner,
        Some(_) => Person::User(chat.clone()),
        None if db.member(chat)?.is_some_and(|member| !member.is_removed) => Person::Member(chat.clone()),
        None => Person::Guest,
    })
}

/// The member whose private chat this is or was, unless they have become an allowed user since.
pub fn member_of(db: &Db, config: &Config, chat: &Chat) -> Result<Option<Member>> {
    let Some(member) = db.member(chat)? else { return Ok(None) };
    Ok((!allowed_users(db, config)?.contains(chat)).then_some(member))
}

/// Those who have not been removed.
pub fn members(db: &Db, config: &Config) -> Result<Vec<Member>> {
    let users = allowed_users(db, config)?;
    Ok(db.members()?.into_iter().filter(|member| !member.is_removed && !users.contains(&member.chat)).collect())
}

/// The rights of `person` in a conversation. Whoever else reads there must be allowed to see it too.
pub fn rights_in(db: &Db, config: &Config, person: &Person, conversation: &Conversation) -> Result<Rights> {
    let own = person.rights();
    let readers = person_of(db, config, &conversation.chat)?.rights();
    Ok(Rights {
        sees_reports: own.sees_reports && readers.sees_reports,
        sees_other_chats: own.sees_other_chats && readers.sees_other_chats,
        ..own
    })
}

/// A group counts under its old address and its new one.
pub fn is_allowed_chat(db: &Db, config: &Config, chat: &Chat) -> Result<bool> {
    for group in config.telegram.iter().flat_map(|telegram| &telegram.allowed_groups) {
        if group == chat || db.current(&group.clone().into())?.chat == *chat {
            return Ok(true);
        }
    }
    Ok(person_of(db, config, chat)? != Person::Guest)
}

/// Where things go that name no chat. `None` while a bot waits for its owner to pair.
pub fn owner(db: &Db, config: &Config) -> Result<Option<Conversation>> {
    match allowed_users(db, config)?.into_iter().next() {
        Some(chat) => Ok(Some(chat.into())),
        None if config.has_bot() => Ok(None),
        None => Ok(Some(Conversation::main_terminal())),
    }
}

/// False while there is nobody to tell.
pub fn tell_owner(db: &Db, config: &Config, text: &str) -> Result<bool> {
    let Some(owner) = owner(db, config)? else { return Ok(false) };
    db.send(&owner, Message::plain(text)).map(|_| true)
}

/// What a removed member has set up rests, in case they are invited again.
pub fn removed(db: &Db) -> Result<Vec<Person>> {
    Ok(db.members()?.into_iter().filter(|it| it.is_removed).map(|it| Person::Member(it.chat)).collect())
}

/// The one chosen with `/agent`, else the topic's, else the chat's, else the default.
pub fn agent_for<'a>(
    db: &Db,
    viewer: &'a Viewer,
    conversation: &Conversation,
    settings: &Settings,
) -> Result<&'a Agent> {
    let mut of_topic = None;
    let mut of_chat = None;
    for (assigned, agent) in &viewer.chat_agents {
        let assigned = db.current(assigned)?;
        if assigned == *conversation {
            of_topic = of_topic.or(Some(agent));
        } else if assigned.chat == conversation.chat && assigned.topic.is_none() {
            of_chat = of_chat.or(Some(agent));
        }
    }
    let name = settings.agent.as_ref().or(of_topic).or(of_chat);
    Ok(name.and_then(|name| viewer.agents.get(name)).unwrap_or(&viewer.default_agent))
}

/// The private chat of the user who paired.
pub fn paired_owner() -> Fact<Chat> {
    Fact::new("owner")
}
