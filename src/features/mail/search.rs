//! Finds and reads mail.

use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use chrono_tz::Tz;
use futures_util::future::join_all;
use mail_parser::Message;
use serde::{Deserialize, Serialize};

use super::{
    imap::{self, Connection, FetchedMail, Folder, INBOX, Role},
    query::Query,
    settings::{MailSettings, Mailbox},
};
use crate::{
    engine::people::viewer::Viewer,
    features::documents::{self, MailAttachment, people},
    sys::{
        blocking,
        hash::sha256,
        text,
        timing::{self, Time},
    },
};

/// Enough for the beginning of a mail's text, unless much markup comes first.
pub const PREVIEW_BYTES: u32 = 60_000;
const MAX_BYTES: u32 = 50_000_000;
const MAX_PREVIEW_CHARS: usize = 4000;

/// What lists and events tell of a mail.
#[derive(Clone, Serialize)]
pub struct Mail {
    /// It holds while the mail stays in its folder.
    pub id: String,
    /// It stays the same wherever the mail is moved.
    pub key: String,
    pub mailbox: String,
    pub folder: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub date: Option<Time>,
    pub unread: bool,
    pub flagged: bool,
    /// Its beginning.
    pub text: String,
    #[serde(skip)]
    pub uid: u32,
    #[serde(skip)]
    pub message_id: Option<String>,
}

/// Finds a mail again, in any folder and under any number.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Tells it from a copy, while it stays in its folder.
    pub uid: u32,
    pub key: String,
    pub message_id: Option<String>,
}

/// A folder that has been opened.
#[derive(Clone, Copy)]
pub struct MailFolder<'a> {
    pub mailbox: &'a str,
    pub folder: &'a str,
    pub validity: u32,
}

/// A mail in full.
pub struct Letter {
    pub mail: Mail,
    pub cc: String,
    /// As it was sent.
    pub source: Vec<u8>,
    pub attachments: Vec<MailAttachment>,
}

impl FetchedMail {
    pub fn parse<T>(&self, read: impl FnOnce(&Message) -> T) -> T {
        documents::parse_letter(&[&*self.header, &self.body].concat(), read)
    }

    pub fn mail(&self, MailFolder { mailbox, folder, validity }: MailFolder) -> Mail {
        self.parse(|message| {
            let (from, subject) = (people(message.from()), text::one_line(message.subject().unwrap_or_default(), 300));
            let date = message.date().and_then(|date| DateTime::from_timestamp(date.to_timestamp(), 0));
            let message_id = message.message_id().map(String::from);
            let known_by =
                serde_json::json!([message_id.clone().unwrap_or(self.size.to_string()), date, from, subject]);
            let folder = imap::decoded(folder);
            Mail {
                id: format!("{mailbox}/{validity}.{}/{folder}", self.uid),
                key: sha256(known_by.to_string()).chars().take(12).collect(),
                mailbox: mailbox.into(),
                to: people(message.to()),
                unread: !self.flags.iter().any(|flag| flag == r"\seen"),
                flagged: self.flags.iter().any(|flag| flag == r"\flagged"),
                text: text::clip(&documents::preview(message), MAX_PREVIEW_CHARS),
                uid: self.uid,
                folder,
                from,
                subject,
                date,
                message_id,
            }
        })
    }
}

pub fn mailbox<'a>(viewer: &'a Viewer, name: &str) -> Result<&'a Mailbox> {
    let names =
        || viewer.settings::<MailSettings>().mailboxes.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let found =
        viewer.settings::<MailSettings>().mailboxes.iter().find(|mailbox| mailbox.name.eq_ignore_ascii_case(name));
    found.with_context(|| format!("There is no mailbox named {name:?}. There are: {}.", names()))
}

pub fn folder_named<'a>(folders: &'a [Folder], name: &str) -> Result<&'a Folder> {
    let found = folders.iter().find(|it| it.is_named(name)).or(folders.iter().find(|it| it.ends_in(name)));
    let names = || folders.iter().map(|folder| imap::decoded(&folder.raw)).collect::<Vec<_>>().join(", ");
    found.with_context(|| format!("it has no folder {name:?}, only: {}", text::clip(&names(), 1000)))
}

pub fn archive(folders: &[Folder]) -> Option<&Folder> {
    [Role::Archive, Role::All].into_iter().find_map(|role| folders.iter().find(|folder| folder.role == Some(role)))
}

#[derive(Default)]
pub struct FoundMail {
    /// The newest first.
    pub mails: Vec<Mail>,
    /// How many match in all.
    pub total: usize,
    /// Folders that a search for words has left out.
    not_searched: Vec<String>,
    /// A line for each mailbox that could not be searched.
    pub problems: Vec<String>,
}

impl FoundMail {
    pub fn text(&self, zone: Tz, for_agent: bool) -> String {
        let line = |mail: &Mail| {
            let date = mail.date.map(|date| timing::local(date, zone)).unwrap_or_default();
            let heading = format!("{date} {}: {}", mail.from, mail.subject);
            let marks =
                [(mail.unread, "; unread"), (mail.flagged, "; flagged")].map(|(is, mark)| if is { mark } else { "" });
            if for_agent {
                format!("{heading} (id {}{})\n  {}", mail.id, marks.concat(), text::one_line(&mail.text, 200))
            } else {
                heading
            }
        };
        let mut lines: Vec<_> = self.mails.iter().map(line).collect();
        lines.extend(
            (self.total > self.mails.len()).then(|| format!("… and {} older ones", self.total - self.mails.len())),
        );
        lines.extend((lines.is_empty() && self.problems.is_empty()).then(|| "No such mail.".into()));
        let others = text::clip(&self.not_searched.join(", "), 1000);
        lines.extend(
            (self.mails.is_empty() && !others.is_empty())
                .then(|| format!("To search another folder, add folder:NAME. There are: {others}")),
        );
        lines.extend(self.problems.iter().map(|problem| format!("⚠️ {problem}")));
        lines.join("\n")
    }
}

/// In every mailbox. An empty query finds the unread mail.
pub async fn search(viewer: &Viewer, query: &str, limit: usize) -> Result<FoundMail> {
    let query = Query::parse(query)?;
    query.mailbox.as_deref().map(|name| mailbox(viewer, name)).transpose()?;
    let is_meant = |it: &&Mailbox| query.mailbox.as_ref().is_none_or(|name| it.name.eq_ignore_ascii_case(name));
    let mut found = FoundMail::default();
    // Side by side, so that one that hangs holds up no other.
    let meant = Vec::from_iter(viewer.settings::<MailSettings>().mailboxes.iter().filter(is_meant));
    let results = join_all(meant.iter().map(|mailbox| search_one(mailbox, &query, limit))).await;
    for (mailbox, result) in meant.iter().zip(results) {
        match result {
            Ok(own) => {
                found.mails.extend(own.mails);
                found.total += own.total;
                found.not_searched.extend(own.not_searched);
            }
            Err(error) => found.problems.push(format!("The mailbox {} is missing here: {error:#}.", mailbox.name)),
        }
    }
    found.mails.sort_by_key(|mail| std::cmp::Reverse((mail.date, mail.uid)));
    found.mails.truncate(limit);
    Ok(found)
}

async fn search_one(mailbox: &Mailbox, query: &Query, limit: usize) -> Result<FoundMail> {
    let mut found = FoundMail::default();
    let mut server = Connection::open(mailbox).await?;
    let folders = if query.folder.is_some() || query.has_text { server.folders().await? } else { Vec::new() };
    let searched = match (&query.folder, archive(&folders)) {
        (Some(name), _) => vec![&*folder_named(&folders, name)?.raw],
        (None, archive) => [INBOX].into_iter().chain(archive.map(|folder| &*folder.raw)).collect(),
    };
    let others = folders.iter().filter(|it| query.folder.is_none() && !searched.contains(&&*it.raw));
    found.not_searched.extend(others.map(|it| imap::decoded(&it.raw)));
    for folder in searched {
        let place = MailFolder { mailbox: &mailbox.name, folder, validity: server.select(folder, false).await? };
        let uids = server.search(&query.criteria).await?;
        let newest: Vec<_> = uids.iter().rev().take(limit).copied().collect();
        let mut mails: Vec<_> = server.fetch(&newest, PREVIEW_BYTES).await?.iter().map(|it| it.mail(place)).collect();
        // Gmail lists the inbox's mail in its archive too.
        let fetched = mails.len();
        mails.retain(|mail| found.mails.iter().all(|other| other.key != mail.key));
        found.total += uids.len().saturating_sub(fetched - mails.len());
        found.mails.extend(mails);
    }
    Ok(found)
}

pub struct Opened<'a> {
    pub mailbox: &'a Mailbox,
    pub folders: Vec<Folder>,
    /// As the server writes it.
    pub folder: String,
    pub fetched: FetchedMail,
    pub mail: Mail,
}

pub async fn open<'a>(viewer: &'a Viewer, id: &str, body_bytes: u32) -> Result<Opened<'a>> {
    let parse = || {
        let (name, rest) = id.trim().split_once('/')?;
        let (numbers, folder) = rest.split_once('/')?;
        let (validity, uid) = numbers.split_once('.')?;
        Some((name, validity.parse::<u32>().ok()?, uid.parse::<u32>().ok()?, folder))
    };
    let (name, validity, uid, folder) = parse().context("That is no mail's id. A search gives them.")?;
    let mailbox = mailbox(viewer, name)?;
    let mut server = Connection::open(mailbox).await.with_context(|| format!("The mailbox {name} is missing"))?;
    let folders = server.folders().await?;
    let folder = folder_named(&folders, folder)?.raw.clone();
    let gone = "That mail is no longer there. Search for it again.";
    ensure!(server.select(&folder, false).await? == validity, gone);
    let fetched = server.fetch(&[uid], body_bytes).await?.pop().context(gone)?;
    let mail = fetched.mail(MailFolder { mailbox: &mailbox.name, folder: &folder, validity });
    Ok(Opened { mailbox, folders, folder, fetched, mail })
}

pub async fn read(viewer: &Viewer, id: &str) -> Result<Letter> {
    let Opened { fetched, mail, .. } = open(viewer, id, MAX_BYTES).await?;
    ensure!(
        fetched.size <= MAX_BYTES,
        "That mail is over the limit of 50 MB. The user must open it in their mail app."
    );
    let letter = move || {
        let source = [fetched.header, fetched.body].concat();
        let cc = documents::parse_letter(&source, |message| people(message.cc()));
        Letter { mail, cc, attachments: documents::attachments(&source), source }
    };
    blocking::run(letter).await
}
