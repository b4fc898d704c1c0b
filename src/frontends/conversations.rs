//! A person's conversations, as the web app and `evie tui` list them.

use anyhow::{Result, ensure};

use crate::{
    engine::{
        config::Config,
        failure::Advice,
        layout,
        log::{
            conversation::{APP_PREFIX, Chat, Conversation},
            conversation_list::ListedConversation,
        },
        people::{self, names, person::Person, viewer::Viewer},
        store::Db,
    },
    features::reminders::all_schedules,
    sys::{random, text},
};

const MAX_TITLE_CHARS: usize = 60;

/// What a status bar shows.
#[derive(Clone, PartialEq)]
pub struct Summary {
    pub agent: String,
    pub model: Option<String>,
    /// `plan`, or the agent's mode.
    pub mode: String,
    pub context_tokens: i64,
    pub context_window: i64,
    /// Something waits or runs.
    pub is_busy: bool,
}

/// The one that is always there: their private chat, or without a bot the main terminal.
pub fn home(db: &Db, config: &Config, person: &Person) -> Result<Conversation> {
    Ok(names::chat_of(db, config, person)?.map_or(Conversation::main_terminal(), Into::into))
}

/// A group's is nobody's own.
pub fn is_own(db: &Db, config: &Config, person: &Person, conversation: &Conversation) -> Result<bool> {
    Ok(people::person_of(db, config, &conversation.chat)? == *person)
}

pub fn list(db: &Db, config: &Config, person: &Person) -> Result<Vec<ListedConversation>> {
    let mut own = Vec::new();
    for listed in db.conversations()? {
        own.extend(is_own(db, config, person, &listed.conversation)?.then_some(listed));
    }
    let home = home(db, config, person)?;
    if own.iter().all(|listed| listed.conversation != home) {
        own.push(ListedConversation::empty(home));
    }
    Ok(own)
}

pub fn title(listed: &ListedConversation) -> String {
    let ListedConversation { conversation, title, .. } = listed;
    title.clone().unwrap_or_else(|| match &conversation.topic {
        _ if conversation.was_started_in_app() => "New chat".into(),
        _ if conversation.is_fetched() => conversation.to_string(),
        Some(topic) => format!("Telegram, topic {topic}"),
        None => "Telegram".into(),
    })
}

/// The owner's is a terminal's, so `evie chat` can open it too. Anybody else's is a topic of their private chat,
/// which makes it theirs.
pub fn start(db: &Db, person: &Person) -> Result<Conversation> {
    let name = format!("{APP_PREFIX}{}", random::hex(5)?);
    let conversation = match person {
        Person::User(chat) | Person::Member(chat) => Conversation { chat: chat.clone(), topic: Some(name) },
        Person::Owner | Person::Guest => Chat::try_from(name)?.into(),
    };
    db.start_conversation(&conversation).map(|()| conversation)
}

/// Without a title it gets its usual one back.
pub fn rename(db: &Db, conversation: &Conversation, title: &str) -> Result<()> {
    let title = text::one_line(title, MAX_TITLE_CHARS);
    db.rename_conversation(conversation, Some(title.as_str()).filter(|title| !title.is_empty()))
}

/// A new chat is named after the first thing that is asked in it.
pub fn name_after(db: &Db, conversation: &Conversation, message: &str) -> Result<()> {
    if conversation.was_started_in_app() && db.conversation_title(conversation)?.is_none() {
        rename(db, conversation, &text::one_line(message, 40))?;
    }
    Ok(())
}

pub fn remove(db: &Db, viewer: &Viewer, conversation: &Conversation) -> Result<()> {
    let refusal = |why: &str| Advice(why.into());
    ensure!(conversation.is_fetched(), refusal("A Telegram chat cannot be removed here. /new starts it afresh."));
    ensure!(!summary(db, viewer, conversation)?.is_busy, refusal("I am still working in that chat. Press Stop first."));
    let mut schedules = all_schedules(db, viewer)?.into_iter();
    ensure!(
        !schedules.any(|entry| entry.is_alive() && !entry.in_config && entry.target.as_ref() == Some(conversation)),
        refusal("Reminders or jobs still report to that chat. Send /schedules there to remove them first.")
    );
    if let Some(session) = db.settings(conversation)?.session {
        // If this fails, the file is pruned with the old ones.
        let _ = std::fs::remove_file(viewer.config.state_dir.join(layout::SESSIONS).join(session));
    }
    db.remove_conversation(conversation)
}

pub fn summary(db: &Db, viewer: &Viewer, conversation: &Conversation) -> Result<Summary> {
    let settings = db.settings(conversation)?;
    let agent = people::agent_for(db, viewer, conversation, &settings)?;
    Ok(Summary {
        agent: agent.name.clone(),
        model: settings.fallback.or(settings.model).or(agent.model.clone()).or(settings.last_model),
        mode: if settings.plan { "plan".into() } else { format!("{:?}", agent.mode).to_lowercase() },
        context_tokens: settings.context_tokens,
        context_window: settings.context_window,
        is_busy: db.is_busy(conversation)?,
    })
}
