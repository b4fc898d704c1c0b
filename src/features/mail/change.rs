//! What can be done to a mail. Each has an inverse, and none loses it.

use anyhow::{Context, Result, ensure};
use mail_builder::MessageBuilder;
use mail_parser::Address;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    imap::{self, Connection, FetchedMail, Role},
    search::{self, Identity, Mail, MailFolder, Opened, PREVIEW_BYTES},
};
use crate::{
    engine::{
        journal::on_servers::{Operation, ServerChange},
        people::viewer::Viewer,
    },
    sys::{random, text},
};

const FLAGGED: &str = r"\Flagged";
const SEEN: &str = r"\Seen";
/// A mail that no search finds is looked for among this many of a folder's newest.
const MAX_COMPARED: usize = 1000;

/// Folders are as the server writes them.
#[derive(Clone, Serialize, Deserialize)]
pub struct MailChange {
    mailbox: String,
    mail: Identity,
    /// Where it is before, or where a draft goes.
    folder: String,
    kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Move {
        to: String,
    },
    Flag {
        flag: String,
        is_on: bool,
    },
    /// Its undo moves it to `trash`.
    Draft {
        text: String,
        trash: String,
    },
}

fn identity(mail: &Mail) -> Identity {
    Identity { uid: mail.uid, key: mail.key.clone(), message_id: mail.message_id.clone() }
}

/// `argument` is the folder of a move, or the text of a draft. `None` if the mail is so already.
pub async fn plan_change(
    viewer: &Viewer,
    id: &str,
    action: MailAction,
    argument: Option<&str>,
) -> Result<Option<ServerChange<MailChange>>> {
    let opened = search::open(viewer, id, PREVIEW_BYTES).await?;
    let Opened { mailbox, folders, folder, mail, .. } = &opened;
    let with_role =
        |role, usual: &str| folders.iter().find(|it| it.role == Some(role)).map_or(usual.into(), |it| it.raw.clone());
    let what =
        text::visible(&format!("\"{}\" from {}", text::one_line(&mail.subject, 60), text::one_line(&mail.from, 60)));
    let planned = |kind, done: &str, back: &str| {
        let change = MailChange { mailbox: mailbox.name.clone(), mail: identity(mail), folder: folder.clone(), kind };
        ServerChange::new(change, format!("✉️ {done}: {what}"), format!("✉️ {back}: {what}"))
    };
    let flag = |flag: &str, was_on: bool, is_on: bool, mut words: [&str; 2]| {
        if !is_on {
            words.reverse();
        }
        let [done, back] = words;
        (was_on != is_on).then(|| planned(Kind::Flag { flag: flag.into(), is_on }, done, back))
    };
    let to = match action {
        MailAction::Flag | MailAction::Unflag => {
            return Ok(flag(FLAGGED, mail.flagged, action == MailAction::Flag, ["Flagged", "Unflagged"]));
        }
        MailAction::MarkRead | MailAction::MarkUnread => {
            return Ok(flag(
                SEEN,
                !mail.unread,
                action == MailAction::MarkRead,
                ["Marked as read", "Marked as unread"],
            ));
        }
        MailAction::Draft => {
            let text = reply(&opened, argument.context("A draft needs its text.")?)?;
            let draft = FetchedMail { header: text.clone().into(), ..FetchedMail::default() };
            let draft = draft.mail(MailFolder { mailbox: "", folder: "", validity: 0 });
            let done =
                format!("Wrote a reply to {} into Drafts, not sent", text::visible(&text::one_line(&draft.to, 100)));
            let mut planned = planned(
                Kind::Draft { text, trash: with_role(Role::Trash, "Trash") },
                &done,
                "Moved my draft to the trash",
            );
            planned.operation =
                MailChange { mail: identity(&draft), folder: with_role(Role::Drafts, "Drafts"), ..planned.operation };
            return Ok(Some(planned));
        }
        MailAction::Archive => search::archive(folders).map_or("Archive".into(), |folder| folder.raw.clone()),
        MailAction::Move => {
            let to = search::folder_named(folders, argument.context("A move needs its folder.")?)?;
            let is_emptied = folders.iter().any(|it| matches!(it.role, Some(Role::Trash | Role::Junk)) && it.holds(to));
            ensure!(!is_emptied, "Servers empty that folder, and I never destroy mail. Archive it instead.");
            to.raw.clone()
        }
    };
    let [done, back] =
        [("Moved to", &to), ("Moved back to", folder)].map(|(verb, raw)| format!("{verb} {}", imap::decoded(raw)));
    Ok((to != *folder).then(|| planned(Kind::Move { to }, &done, &back)))
}

/// It goes to whoever the mail asks replies to go to. The model cannot choose that.
fn reply(Opened { mailbox, fetched, mail, .. }: &Opened, text: &str) -> Result<String> {
    let plain = |text: &str| text.replace(|c: char| c.is_control() || "<>".contains(c), "");
    let first = |address: Option<&Address>| Some(plain(address?.first()?.address()?));
    let (to, own, mut references) = fetched.parse(|message| {
        let earlier = message.references().as_text_list().unwrap_or_default().iter().map(|id| plain(id));
        (first(message.reply_to()).or(first(message.from())), first(message.to()), earlier.collect::<Vec<_>>())
    });
    let own = mailbox.address.clone().or(Some(mailbox.username.clone()).filter(|name| name.contains('@'))).or(own);
    let own = own.context("Set address in [[mailbox]], for the sender of drafts.")?;
    let is_reply = mail.subject.to_lowercase().starts_with("re:");
    let quoted: String = mail.text.lines().map(|line| format!("\n> {line}")).collect();
    let mut draft = MessageBuilder::new()
        .message_id(format!("{}@{}", random::hex(16)?, own.rsplit('@').next().unwrap_or_default()))
        .from(own)
        .to(to.context("That mail has no sender to reply to.")?)
        .subject(if is_reply { mail.subject.clone() } else { format!("Re: {}", mail.subject) })
        .text_body(format!("{}\n\n{} wrote:{quoted}\n", text.trim(), mail.from));
    if let Some(id) = mail.message_id.as_deref().map(plain) {
        references.push(id.clone());
        draft = draft.in_reply_to(id).references(references);
    }
    Ok(draft.write_to_string()?)
}

impl MailChange {
    /// Leaves `folder` open.
    async fn find(&self, server: &mut Connection, folder: &str, to_change: bool) -> Result<Option<FetchedMail>> {
        if server.folders().await?.iter().all(|it| it.raw != folder) {
            return Ok(None);
        }
        let place = MailFolder { mailbox: &self.mailbox, folder, validity: server.select(folder, to_change).await? };
        let mut searches = Vec::new();
        if self.mail.uid > 0 {
            searches.push(format!("UID {}", self.mail.uid));
        }
        // iCloud matches a Message-ID only with its brackets, and Gmail misses some either way.
        searches.extend(
            self.mail.message_id.iter().map(|id| format!("HEADER Message-ID {}", imap::quoted(&format!("<{id}>")))),
        );
        searches.push("ALL".into());
        for criteria in searches {
            let uids = server.search(&format!("UNDELETED {criteria}")).await?;
            let newest = Vec::from_iter(uids.into_iter().rev().take(MAX_COMPARED));
            let found = server.fetch(&newest, 0).await?.into_iter().rfind(|it| it.mail(place).key == self.mail.key);
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    async fn is_made_on(&self, server: &mut Connection) -> Result<bool> {
        let found = self.find(server, &self.folder, false).await?;
        Ok(match &self.kind {
            Kind::Move { to } => found.is_none() && self.find(server, to, false).await?.is_some(),
            Kind::Flag { flag, is_on } => found.is_some_and(|it| it.flags.contains(&flag.to_lowercase()) == *is_on),
            Kind::Draft { .. } => found.is_some(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MailAction {
    Archive,
    Move,
    Flag,
    Unflag,
    MarkRead,
    MarkUnread,
    Draft,
}

impl Operation for MailChange {
    const KIND: &str = "mail";

    async fn is_made(&self, viewer: &Viewer) -> Result<bool> {
        self.is_made_on(&mut Connection::open(search::mailbox(viewer, &self.mailbox)?).await?).await
    }

    async fn make(&mut self, viewer: &Viewer) -> Result<()> {
        let mut server = Connection::open(search::mailbox(viewer, &self.mailbox)?).await?;
        if self.is_made_on(&mut server).await? {
            return Ok(());
        }
        if let Kind::Draft { text, .. } = &self.kind {
            server.ensure_folder(&self.folder).await?;
            return server.add_draft(&self.folder, text).await;
        }
        let gone =
            || format!("it is no longer in {}: it has been moved, edited or sent since", imap::decoded(&self.folder));
        let uid = self.find(&mut server, &self.folder, true).await?.with_context(gone)?.uid;
        match &self.kind {
            Kind::Move { to } => {
                server.ensure_folder(to).await?;
                server.move_to(uid, to).await
            }
            Kind::Flag { flag, is_on } => server.set_flag(uid, flag, *is_on).await,
            Kind::Draft { .. } => Ok(()),
        }
    }

    fn inverse(self) -> Self {
        let (folder, kind) = match self.kind {
            Kind::Move { to } => (to, Kind::Move { to: self.folder }),
            Kind::Flag { flag, is_on } => (self.folder, Kind::Flag { flag, is_on: !is_on }),
            Kind::Draft { trash, .. } => (self.folder, Kind::Move { to: trash }),
        };
        Self { folder, kind, ..self }
    }
}
