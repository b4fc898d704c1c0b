//! What the system prompt says about the notes and the chat.

use std::path::Path;

use anyhow::Result;

use crate::{engine::{config::{agent::{Agent, Mode}, notes::LinkStyle}, log::conversation::Conversation, people::{names, person::Person, self, viewer::Viewer}, store::{Db, facts::Fact}}, features::{calendar::settings::CalendarSettings, internet::settings::Internet, mail::settings::MailSettings, repos::settings::RepoSettings, sync::settings::SyncSettings}, sys::{safe_fs, sandbox::probe::Support, text}};
use super::vault_settings::VaultSettings;

const MAX_FOLDERS: usize = 25;

/// In quotes. `None` unless it looks like a name, and not like a sentence or markup.
fn quoted(name: &str) -> Option<String> {
    let is_plain = !name.contains(|c: char| c.is_control() || "\"<>`{}\\".contains(c)) && text::visible(name) == name;
    let is_short = name.chars().count() <= 80 && name.split('/').all(|part| part.chars().count() <= 40);
    (is_plain && is_short).then(|| format!("\"{name}\""))
}

/// One fact on each line, so that a line that outside content has led to can be left out.
/// Reads files, so call it off the async threads.
pub fn about_the_notes(viewer: &Viewer, agent: &Agent) -> Result<Vec<String>> {
    let settings = VaultSettings::read(viewer, &safe_fs::real_path(&agent.workspace)?);
    let fact = |label: &str, path: &Path| Some(format!("{label}: {}", quoted(&path.to_string_lossy())?));
    let facts = [
        fact("Daily notes", &settings.daily_folder.join(format!("{}.md", settings.daily_name))),
        settings.daily_template.as_ref().and_then(|template| fact("Their template", template)),
        fact("Attachments", &settings.attachments.join("")).filter(|_| settings.attachments != Path::new("")),
        Some(format!("Link style: {}", if settings.links == LinkStyle::Wiki { "[[Note]]" } else { "[Note](Note.md)" })),
    ];
    let folders = settings.top_folders.iter().filter_map(|name| quoted(&format!("{name}/"))).take(MAX_FOLDERS);
    Ok(facts.into_iter().flatten().chain(folders).collect())
}

/// Who is speaking, what they can be shown, and what the shell may do.
pub fn about_the_chat(
    db: &Db,
    viewer: &Viewer,
    agent: &Agent,
    conversation: &Conversation,
    sandbox: Support,
) -> Result<String> {
    let name = db.fact::<String>(Fact::Name(&conversation.chat))?.and_then(|name| quoted(&name));
    let named = name.map(|name| format!(", {name},")).unwrap_or_default();
    let shared = quoted(&format!("{}/", viewer.shared_link().display())).unwrap_or_default();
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
        _ if agent.acp.is_some() => {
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
    let deferred = [
        (true, "set_up (watch, automate, learn a skill), read_manual, read_status (about you), subagents"),
        (viewer.settings::<CalendarSettings>().calendars.iter().any(|calendar| calendar.is_caldav), "change_event"),
        (viewer.settings::<MailSettings>().mailboxes.iter().next().is_some(), "change_mail, read_attachment"),
        (viewer.settings::<Internet>().browser.is_some(), "the browser"),
        (
            viewer.settings::<SyncSettings>().sync.is_some() && viewer.settings::<RepoSettings>().repos.is_empty(),
            "sync_notes",
        ),
        (!viewer.settings::<RepoSettings>().repos.is_empty(), "tools for git, PRs and issues"),
    ];
    let deferred: Vec<_> = deferred.into_iter().filter_map(|(is_there, tools)| is_there.then_some(tools)).collect();
    if agent.tools.is_none() && agent.acp.is_none() {
        about += &format!(" tool_search loads {}.", deferred.join(", "));
    }
    let others = names::everybody(db, &viewer.config)?.into_iter().filter(|other| other.chat != conversation.chat);
    let others: Vec<_> = others.filter_map(|other| quoted(&other.name)).collect();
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
