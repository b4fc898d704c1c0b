//! People's names, and what each is told about who sees what.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{person::Person, viewer::Viewer};
use crate::{
    engine::{
        config::Config,
        log::conversation::Chat,
        people,
        store::{Db, facts::Fact},
    },
    sys::{text, words::fold},
};

/// Always names the owner.
pub const OWNER: &str = "owner";

/// Somebody with a private chat.
pub struct Named {
    pub chat: Chat,
    pub name: String,
}

/// Allowed users go by their first name in Telegram, once they have written. Members go by the owner's name for them.
pub fn everybody(db: &Db, config: &Config) -> Result<Vec<Named>> {
    let mut all = Vec::new();
    for (place, chat) in people::allowed_users(db, config)?.into_iter().enumerate() {
        let name = db.fact::<String>(&first_name(&chat))?.map(|name| text::one_line(&text::visible(&name), 40));
        all.extend(name.or((place == 0).then(|| format!("the {OWNER}"))).map(|name| Named { chat, name }));
    }
    all.extend(people::members(db, config)?.into_iter().map(|it| Named { chat: it.chat, name: it.name }));
    Ok(all)
}

/// Their private chat. `None` for a guest, and for an owner who has no bot.
pub fn chat_of(db: &Db, config: &Config, person: &Person) -> Result<Option<Chat>> {
    Ok(match person {
        Person::Owner => people::allowed_users(db, config)?.into_iter().next(),
        Person::User(chat) | Person::Member(chat) => Some(chat.clone()),
        Person::Guest => None,
    })
}

pub fn name_of(db: &Db, config: &Config, chat: Option<&Chat>) -> Result<String> {
    let found = everybody(db, config)?.into_iter().find(|named| Some(&named.chat) == chat);
    let removed = chat.map(|chat| db.member(chat)).transpose()?.flatten().map(|it| format!("{} (removed)", it.name));
    Ok(found.map(|named| named.name).or(removed).unwrap_or("somebody".into()))
}

/// By their name or its first word, whatever the case and accents.
pub fn find(db: &Db, config: &Config, name: &str) -> Result<Named> {
    let wanted = fold(name.trim().trim_start_matches('@'));
    let owner = chat_of(db, config, &Person::Owner)?;
    let mut all = everybody(db, config)?;
    let names = all.iter().map(|named| named.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_exact = |named: &Named| match wanted.trim_start_matches("the ") {
        OWNER => Some(&named.chat) == owner.as_ref(),
        _ => fold(&named.name) == wanted,
    };
    let has_exact = all.iter().any(is_exact);
    all.retain(|named| is_exact(named) || (!has_exact && fold(&named.name).split(' ').next() == Some(&wanted)));
    let Some(found) = all.pop() else {
        bail!("nobody here is named {name:?}. There are: {names}. The owner can add somebody with /invite")
    };
    ensure!(all.is_empty(), "several people are named {name:?}; give the whole name. There are: {names}");
    Ok(found)
}

/// The shared folder's real path, if others read it and the viewer has notes beside it.
pub fn border(db: &Db, viewer: &Viewer) -> Result<Option<PathBuf>> {
    let is_inside = viewer.membership.as_ref().is_some_and(|view| view.is_in_group);
    let has_readers = !people::members(db, &viewer.config)?.is_empty() || !db.open_invitations()?.is_empty();
    Ok(if has_readers && !is_inside { viewer.shared_path() } else { None })
}

/// Who can see what, for the person or the group of this chat.
pub fn who_sees_what(db: &Db, viewer: &Viewer, chat: &Chat) -> Result<String> {
    let owner = name_of(db, &viewer.config, chat_of(db, &viewer.config, &Person::Owner)?.as_ref())?;
    let shared = viewer.notes.shared.display();
    let admin = "Whoever runs this server can open every file on it, and the model's provider sees what I read.";
    let members = format!("Invited members reach only the folder {shared}.");
    Ok(match people::person_of(db, &viewer.config, chat)? {
        Person::Member(_) => format!(
            "Your notes, reminders and this chat are your own: I show them to nobody else. Everybody here can read and \
             change the folder {shared}, which is all that I use when you ask me in a group. You were invited by \
             {owner}, who sees how much you spend, but not on what. {admin} /timezone sets your time zone."
        ),
        Person::Owner if people::allowed_users(db, &viewer.config)?.len() > 1 => format!(
            "The other allowed users can read and change all of your notes, but not this chat. {members} {admin}"
        ),
        Person::Owner => {
            format!("Your notes and this chat are your own. {members} {admin} /invite NAME adds a member.")
        }
        Person::User(_) => format!(
            "You share all the notes with {owner} and the other allowed users. Your schedules, and through the API this \
             chat, can be seen by {owner}. {members} {admin}"
        ),
        Person::Guest => format!("Everybody in this group reads my answers, which can quote the notes. {members}"),
    })
}

/// The bot's user name, for links to it.
pub fn bot_name() -> Fact<String> {
    Fact::new("bot-name")
}

/// The first name of the person in this private chat.
pub fn first_name(chat: &Chat) -> Fact<String> {
    Fact::new(format!("name/{chat}"))
}
