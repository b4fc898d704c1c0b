//! What the system prompt says about the chat.

use anyhow::Result;

use crate::{
    engine::{
        backend::Abilities,
        config::agent::{Agent, Mode},
        log::conversation::Conversation,
        people::{
            self,
            names::{self, first_name},
            person::Person,
            viewer::Viewer,
        },
        store::Db,
    },
    sys::{sandbox::probe::Support, text::quoted_name},
};

/// Who is speaking, what they can be shown, and what the shell may do.
pub fn about_the_chat(
    db: &Db,
    viewer: &Viewer,
    agent: &Agent,
    conversation: &Conversation,
    sandbox: Support,
    abilities: Abilities,
) -> Result<String> {
    let name = db.fact::<String>(&first_name(&conversation.chat))?.and_then(|name| quoted_name(&name));
    let named = name.map(|name| format!(", {name},")).unwrap_or_default();
    let shared = quoted_name(&format!("{}/", viewer.shared_link().display())).unwrap_or_default();
    let who = match people::person_of(db, &viewer.config, &conversation.chat)? {
        Person::Member(_) => format!("the owner of these notes{named}"),
        Person::Owner => format!("the owner of the notes{named}"),
        Person::User(_) => format!("a user{named} who shares the owner's notes,"),
        Person::Guest if viewer.is_member() => "a group, whose shared folder is all that you have here,".into(),
        Person::Guest => "a group".into(),
    };
    let chat = match conversation.is_fetched() {
        _ if conversation.was_started_in_app() => "in the web app, which shows Markdown",
        true => "in a terminal, which shows plain text",
        false => "on Telegram, which shows Markdown but no wide tables, and pictures only by send_file",
    };
    let shell = match sandbox.lack() {
        _ if abilities.works_unseen => {
            "You reach only the notes. The tools of the MCP server evie are for reminders, the web, searching the notes and more; prefer them to your own."
        }
        _ if viewer.is_member() => "There is no shell.",
        _ if agent.mode == Mode::Bypass => "The shell is not confined.",
        Some(_) => "Every shell command needs the user's approval, so prefer the other tools.",
        None if agent.sandbox.network => "The shell reaches the notes and the network, but no other files.",
        None => "The shell reaches only the notes; the network and other files need approval.",
    };
    let mut about = format!("You are talking with {who} {chat}. {shell}");
    if let Some(repo) = &agent.repo {
        about += &format!(" Here \"the notes\" are the clone of the repository {repo}.");
    }
    let deferred = Vec::from_iter(viewer.hooks().filter_map(|hooks| hooks.deferred_tools(viewer)));
    if agent.tools.is_none() && abilities.defers_tools {
        about += &format!(" tool_search loads {}.", deferred.join(", "));
    }
    if let Some(url) = viewer.config.public_url() {
        let rest = if viewer.is_member() { "" } else { "; for models, Telegram, search or sync, /settings there" };
        about +=
            &format!(" To connect mail or calendars, give the link {url}settings/accounts{rest}. Ask for no password.");
    }
    let others = names::everybody(db, &viewer.config)?.into_iter().filter(|other| other.chat != conversation.chat);
    let others: Vec<_> = others.filter_map(|other| quoted_name(&other.name)).collect();
    if !others.is_empty() && viewer.config.has_bot() {
        about += &format!(" You can remind or tell, in the user's very words: {}.", others.join(", "));
    }
    let sharing = |folder: &str| {
        format!(
            " The household shares the folder {folder}; all else is private. Give a shared note's path, and write there in the user's very words."
        )
    };
    match &viewer.membership {
        Some(view) if view.shared.is_none() => {}
        Some(view) if view.is_in_group => {
            about += " Here your notes are the shared folder itself: leave its name out of paths."
        }
        Some(_) => about += &sharing(&shared),
        None if people::members(db, &viewer.config)?.is_empty() => {}
        None => about += &sharing(&format!("{}/", viewer.notes.shared.display())),
    }
    Ok(about)
}
