//! Inviting somebody, and their joining.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use chrono::TimeDelta;

use crate::{
    engine::{
        config::Config,
        log::{
            conversation::{Chat, Conversation},
            message::Message,
            settings::Settings,
        },
        people::{
            self,
            member::Member,
            names::{OWNER, bot_name, everybody},
            store::Invitation,
            viewer::Viewer,
        },
        policy::paths,
        queue::command::SessionCommand,
        store::Db,
        trust::Trust,
    },
    sys::{random, safe_fs, words::fold},
};

const INVITATION_LIFE: TimeDelta = TimeDelta::days(2);

const MAX_MEMBERS: usize = 50;

/// Makes the folders that members need. It blocks.
pub fn prepare_folders(viewer: &Viewer) -> Result<()> {
    let dir = &viewer.config.members_dir;
    let advice = "Set members_dir in the config to a folder of its own; with Docker, update compose.yaml.";
    let real = safe_fs::real_path(dir)?;
    let is_exposed = viewer.all_agents().any(|agent| paths::of(viewer, agent).shell_can_write(&real));
    ensure!(!is_exposed, "Members' notes would lie in {}, where your agent reads and writes. {advice}", dir.display());
    fs::create_dir_all(dir).with_context(|| format!("I cannot create {}. {advice}", dir.display()))?;
    if let Some(problem) = safe_fs::why_not_writable(dir) {
        bail!("{problem}. {advice}");
    }
    let shared = viewer.notes.shared.display();
    let inside = safe_fs::real_path(&viewer.notes_dir)?.join(&viewer.notes.shared).join("file");
    let advice = || format!("{shared} in your notes must be a folder, and no link. Change that, or set notes.shared.");
    safe_fs::parent(&inside, true).with_context(advice).map(drop)
}

/// Returns the message with the link. An earlier link for this name stops working.
pub fn invite(db: &Db, viewer: &Viewer, name: String) -> Result<Message> {
    let bot = if viewer.config.has_bot() { db.fact::<String>(&bot_name())? } else { None };
    let bot = bot.context("Members write on Telegram, and I am not connected to it. `evie status` says why.")?;
    let is_taken =
        fold(&name) == OWNER || everybody(db, &viewer.config)?.iter().any(|it| fold(&it.name) == fold(&name));
    ensure!(!is_taken, "Somebody here is named {name} already. Choose another name; /people lists them.");
    let open = db.open_invitations()?;
    let count = people::members(db, &viewer.config)?.len() + open.len();
    ensure!(count < MAX_MEMBERS, "There are {MAX_MEMBERS} members and invitations already. Remove some in /people.");
    open.iter().filter(|it| fold(&it.name) == fold(&name)).try_for_each(|it| db.end_invitations(&it.name))?;
    let code = random::hex(16)?;
    db.add_invitation(&code, &Invitation { name: name.clone(), expires: db.now + INVITATION_LIFE })?;
    let shared = viewer.notes.shared.display();
    Ok(Message::plain(format!(
        "Send this link to {name}, and to nobody else. It works once, within two days:\n\
         https://t.me/{bot}?start={code}\n\n\
         {name} gets notes, reminders and a chat of their own, which I do not show you. Of your notes, they can read \
         and change the folder {shared}, and nothing else. You pay for their use of the model: /people shows it, and \
         can cap it."
    )))
}

/// Makes a stranger a member, if `code` is that of an open invitation. False if it never was an invitation's.
pub fn join(db: &Db, viewer: &Viewer, chat: &Chat, code: &str) -> Result<bool> {
    let Some(Invitation { name, expires }) = db.invitation(code)? else { return Ok(false) };
    let home = Conversation::from(chat.clone());
    if expires <= db.now {
        if db.admit(&format!("late-invitation/{chat}"), 3, TimeDelta::hours(1).to_std()?)? {
            db.send(&home, Message::plain("That invitation has been used, or has expired. Ask for a new one."))?;
        }
        return Ok(true);
    }
    db.end_invitations(&name)?;
    // Notes go back only to the same Telegram account, and never to another of the same name.
    let member = match db.member(chat)? {
        Some(earlier) => Member { name: name.clone(), is_removed: false, ..earlier },
        None => {
            let folder = new_folder(db, &viewer.config, &name)?;
            Member { chat: chat.clone(), name: name.clone(), folder, zone: None, cap: None, is_removed: false }
        }
    };
    db.put_member(&member)?;
    // They may have been an allowed user, with a session that has read the owner's notes.
    db.change_settings(&home, |settings| *settings = Settings::default())?;
    db.clear_context(&home, i64::MAX)?;
    db.enqueue_command(&home, &SessionCommand::Welcome)?;
    let shared = viewer.notes.shared.display();
    for user in people::allowed_users(db, &viewer.config)? {
        let news = format!("{name} has joined, and can read and change the folder {shared}. /people lists everybody.");
        db.send(&user.into(), Message::plain(news))?;
    }
    // A session keeps the system prompt that it began with.
    for other in everybody(db, &viewer.config)?.into_iter().filter(|other| other.chat != *chat) {
        let news = format!(
            "{name:?} has joined the household, which shares the folder {shared}/. You can remind or tell them."
        );
        db.add_context(&other.chat.into(), &news, Trust::Own)?;
    }
    tracing::info!("user {chat} has joined as a member");
    Ok(true)
}

fn new_folder(db: &Db, config: &Config, name: &str) -> Result<String> {
    let stem: String = fold(name).chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let members = db.members()?;
    let is_free = |folder: &String| {
        members.iter().all(|it| it.folder != *folder) && config.members_dir.join(folder).symlink_metadata().is_err()
    };
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let folder = [stem.clone()].into_iter().chain(numbered).find(is_free).context("no folder's name is free")?;
    if let Err(error) = fs::create_dir_all(config.members_dir.join(&folder)) {
        tracing::error!("cannot create {folder} in {}: {error}", config.members_dir.display());
    }
    Ok(folder)
}

const MAX_NAME_CHARS: usize = 32;

/// Returns it with single spaces.
pub fn check_name(name: &str) -> Result<String> {
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_plain = name.starts_with(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || unicode_normalization::char::is_combining_mark(c) || " -_'’.".contains(c));
    ensure!(
        is_plain && name.chars().count() <= MAX_NAME_CHARS,
        "Write the name that you call them by, in up to {MAX_NAME_CHARS} letters: /invite Alex"
    );
    Ok(name)
}
