//! A connection to an IMAP server. It has no command that deletes mail, and reads without marking.
//!
//! async-imap's own `search`, `fetch` and `list` take a refusal for an empty result, so the answers are read here.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_imap::{
    Authenticator, Client, Session,
    error::Error,
    imap_proto::{
        AttributeValue, MailboxDatum, MessageSection, NameAttribute, Response, ResponseCode, SectionPath, Status,
    },
};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::settings::{Mailbox, Proof};
use crate::{
    engine::failure::LoginRefused,
    sys::{blocking, network, text, tls, words::fold},
};

const PATIENCE: Duration = Duration::from_secs(60);
const LOGIN_TIME: Duration = Duration::from_secs(6);
/// After wrong passwords, Dovecot holds each login back for up to 15 seconds, also the one with the right password.
const TRIAL_LOGIN_TIME: Duration = Duration::from_secs(20);
const SILENT: &str = "its server did not answer in time";
pub const INBOX: &str = "INBOX";

trait Stream: AsyncRead + AsyncWrite + Unpin + Debug + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Debug + Send + Sync> Stream for T {}

pub struct Connection {
    session: Session<Box<dyn Stream>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Archive,
    /// Gmail's, which stands in for an archive.
    All,
    Drafts,
    Trash,
    Junk,
}

pub struct Folder {
    /// As the server writes it.
    pub raw: String,
    /// The last part of its name, folded.
    leaf: String,
    delimiter: String,
    pub role: Option<Role>,
}

/// What a FETCH gave of one mail.
#[derive(Default)]
pub struct FetchedMail {
    pub uid: u32,
    pub flags: Vec<String>,
    pub size: u32,
    pub header: Vec<u8>,
    pub body: Vec<u8>,
}

/// As a string in a command. One that is not ASCII becomes a literal, at which [`Connection::run`] waits.
pub fn quoted(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    match text.is_ascii() {
        true => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        false => format!("{{{}}}\r\n{text}", text.len()),
    }
}

/// A folder's name, from IMAP's UTF-7.
pub fn decoded(raw: &str) -> String {
    let mut pieces = raw.split('&');
    let mut name = pieces.next().unwrap_or_default().to_owned();
    for (encoded, plain) in pieces.map(|piece| piece.split_once('-').unwrap_or(("", piece))) {
        let bytes = BASE64_STANDARD_NO_PAD.decode(encoded.replace(',', "/")).unwrap_or_default();
        name += &if encoded.is_empty() { "&".into() } else { encoding_rs::UTF_16BE.decode(&bytes).0 };
        name += plain;
    }
    name
}

impl Folder {
    pub fn is_named(&self, name: &str) -> bool {
        fold(&decoded(&self.raw)) == fold(name)
    }

    /// `other` is this one, or lies inside it.
    pub fn holds(&self, other: &Self) -> bool {
        other.raw.strip_prefix(&self.raw).is_some_and(|rest| rest.is_empty() || rest.starts_with(&self.delimiter))
    }

    pub fn ends_in(&self, name: &str) -> bool {
        self.leaf == fold(name)
    }
}

/// For a server that does not say what its folders are for.
fn role_by_name(leaf: &str) -> Option<Role> {
    Some(match leaf {
        "archive" | "archives" | "archiv" | "archivo" => Role::Archive,
        "drafts" | "entwurfe" | "brouillons" | "borradores" | "concepten" => Role::Drafts,
        "trash" | "bin" | "deleted" | "deleted items" | "deleted messages" | "papierkorb" | "geloscht"
        | "corbeille" => Role::Trash,
        "junk" | "spam" | "junk email" | "junk e-mail" | "bulk mail" => Role::Junk,
        _ => return None,
    })
}

async fn encrypt(mailbox: &Mailbox, plain: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
    let verifier = tls::Verifier::new(mailbox.certificate);
    let own = verifier.clone();
    let connector = TlsConnector::from(Arc::new(blocking::run(move || own.client_config()).await??));
    let encrypted = connector.connect(mailbox.host().to_owned().try_into()?, plain).await;
    if let Some(untrusted) = verifier.refused() {
        bail!(untrusted);
    }
    Ok(Box::new(encrypted.context("TLS with its server failed; on a port that wants STARTTLS, use imap://")?))
}

/// Whether a refusal of a login is about the server's state, and not about the password (RFC 5530).
fn is_for_now(refusal: &str) -> bool {
    ["UNAVAILABLE", "INUSE", "LIMIT", "TOO MANY", "TEMPORAR"].iter().any(|sign| refusal.to_uppercase().contains(sign))
}

struct XOAuth2(String);

impl Authenticator for XOAuth2 {
    type Response = String;

    /// A second challenge is the server's error, and wants an empty answer.
    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

/// Logs in, and says what is there.
pub async fn try_mailbox(mailbox: &Mailbox) -> Result<String> {
    let mut server = Connection::open_within(mailbox, TRIAL_LOGIN_TIME).await?;
    server.select(INBOX, false).await?;
    Ok(format!("{} unread in the inbox", server.search("UNSEEN").await?.len()))
}

impl Connection {
    pub async fn open(mailbox: &Mailbox) -> Result<Self> {
        Self::open_within(mailbox, LOGIN_TIME).await
    }

    async fn open_within(mailbox: &Mailbox, limit: Duration) -> Result<Self> {
        let login = match &mailbox.proof {
            Proof::Password(password) => return Self::open_with(mailbox, password, limit).await,
            Proof::OAuth(login) => login,
        };
        let token = login.access_token(None).await?;
        match Self::open_with(mailbox, &token, limit).await {
            Err(error) if error.is::<LoginRefused>() => {
                Self::open_with(mailbox, &login.access_token(Some(&token)).await?, limit).await
            }
            opened => opened,
        }
    }

    /// `secret` is its password, or its token.
    async fn open_with(mailbox: &Mailbox, secret: &str, limit: Duration) -> Result<Self> {
        // Each side would wait for the other to begin.
        let hint = if mailbox.url.scheme() == "imap" && mailbox.url.port().is_some() {
            "; that port may want imaps://"
        } else {
            ""
        };
        timeout(limit, Self::log_in(mailbox, secret)).await.ok().with_context(|| format!("{SILENT}{hint}"))?
    }

    async fn log_in(mailbox: &Mailbox, secret: &str) -> Result<Self> {
        let Mailbox { url, username, holder, .. } = mailbox;
        let is_tls = url.scheme() == "imaps";
        let tcp = network::connect(holder.private_hosts.as_deref(), url.host_str().unwrap_or_default(), mailbox.port())
            .await?;
        tcp.set_nodelay(true)?;
        let stream: Box<dyn Stream> = if is_tls { encrypt(mailbox, Box::new(tcp)).await? } else { Box::new(tcp) };
        let mut client = Client::new(stream);
        let greeting = client.read_response().await?.context("its server has closed the connection")?;
        let wants_tls = text::decode(greeting.borrow_owner()).contains("LOGINDISABLED");
        if !is_tls && (wants_tls || !mailbox.is_on_this_machine() || mailbox.certificate.is_some()) {
            let refused = "its server offers no STARTTLS, so the password was not sent; try imaps://";
            client.run_command_and_check_ok("STARTTLS", None).await.ok().context(refused)?;
            // Whatever came before the encryption is dropped with the old client.
            client = Client::new(encrypt(mailbox, client.into_inner()).await?);
        }
        let (logged_in, refused) = match mailbox.proof {
            Proof::Password(_) => (client.login(username, secret).await, LoginRefused::Password),
            Proof::OAuth(_) => {
                let bearer = XOAuth2(format!("user={username}\x01auth=Bearer {secret}\x01\x01"));
                (client.authenticate("XOAUTH2", bearer).await, LoginRefused::OAuth)
            }
        };
        // The error is left out, since it may quote the command.
        match logged_in {
            Ok(session) => Ok(Self { session }),
            Err((Error::No(why) | Error::Bad(why), _)) if !is_for_now(&why) => bail!(refused),
            Err(_) => bail!("its server takes no login at the moment"),
        }
    }

    /// `each` gets every response before the last.
    async fn run(&mut self, command: &str, mut each: impl FnMut(&Response)) -> Result<()> {
        let mut lines = command.split("\r\n");
        let id = self.session.run_command(lines.next().unwrap_or_default()).await?;
        loop {
            let response = timeout(PATIENCE, self.session.read_response()).await.ok().context(SILENT)?;
            // The error may quote a mail.
            let response = response.ok().context("its server's answer cannot be read")?;
            match response.context("its server has closed the connection")?.parsed() {
                Response::Continue(_) => self.session.run_command_untagged(lines.next().unwrap_or_default()).await?,
                Response::Done { tag, status: Status::Ok, .. } if *tag == id => return Ok(()),
                Response::Done { outcome, .. } => {
                    bail!("its server said: {}", text::one_line(outcome.information.as_deref().unwrap_or("no"), 200))
                }
                other => each(other),
            }
        }
    }

    pub async fn folders(&mut self) -> Result<Vec<Folder>> {
        let mut folders = Vec::new();
        let each = |response: &Response| {
            let Response::MailboxData(MailboxDatum::List(listed)) = response else { return };
            let role = listed.name_attributes.iter().find_map(|attribute| match attribute {
                NameAttribute::Archive => Some(Role::Archive),
                NameAttribute::All => Some(Role::All),
                NameAttribute::Drafts => Some(Role::Drafts),
                NameAttribute::Trash => Some(Role::Trash),
                NameAttribute::Junk => Some(Role::Junk),
                _ => None,
            });
            let name = decoded(&listed.name);
            let delimiter = listed.delimiter.as_deref().unwrap_or("/").to_owned();
            let (parent, leaf) = name.rsplit_once(&delimiter).unwrap_or((INBOX, &name));
            // "Clients/Archive" is not the archive.
            let guess =
                role_by_name(&fold(leaf)).filter(|role| *role != Role::Archive || parent.eq_ignore_ascii_case(INBOX));
            if !listed.name_attributes.contains(&NameAttribute::NoSelect) {
                let folder = Folder { raw: listed.name.to_string(), role: role.or(guess), leaf: fold(leaf), delimiter };
                folders.push((role.is_none(), folder));
            }
        };
        self.run(r#"LIST "" "*""#, each).await?;
        // At Gmail, a folder named Archive is only a label.
        if folders.iter().any(|(_, folder)| folder.role == Some(Role::All)) {
            for (_, label) in
                folders.iter_mut().filter(|(is_guessed, it)| *is_guessed && it.role == Some(Role::Archive))
            {
                label.role = None;
            }
        }
        // Those whose role the server has named come first.
        folders.sort_by_key(|(is_guessed, _)| *is_guessed);
        Ok(folders.into_iter().map(|(_, folder)| folder).collect())
    }

    /// Makes it if it is missing.
    pub async fn ensure_folder(&mut self, raw: &str) -> Result<()> {
        if self.folders().await?.iter().all(|folder| folder.raw != raw) {
            self.run(&format!("CREATE {}", quoted(raw)), |_| {}).await?;
            self.run(&format!("SUBSCRIBE {}", quoted(raw)), |_| {}).await?;
        }
        Ok(())
    }

    /// Opens a folder, and returns its UIDVALIDITY.
    pub async fn select(&mut self, raw: &str, to_change: bool) -> Result<u32> {
        let mut validity = 0;
        let each = |response: &Response| {
            if let Response::Data { outcome, .. } = response
                && let Some(ResponseCode::UidValidity(number)) = outcome.code
            {
                validity = number;
            }
        };
        self.run(&format!("{} {}", if to_change { "SELECT" } else { "EXAMINE" }, quoted(raw)), each).await?;
        Ok(validity)
    }

    /// iCloud leaves the list out when it would be empty.
    pub async fn search(&mut self, criteria: &str) -> Result<BTreeSet<u32>> {
        let charset = if criteria.is_ascii() { "" } else { "CHARSET UTF-8 " };
        let mut uids = BTreeSet::new();
        let each = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        };
        self.run(&format!("UID SEARCH {charset}{criteria}"), each).await?;
        Ok(uids)
    }

    /// With so much of each body. For 0, only the few headers that a mail is known by.
    pub async fn fetch(&mut self, uids: &[u32], body_bytes: u32) -> Result<Vec<FetchedMail>> {
        let parts = match body_bytes {
            _ if uids.is_empty() => return Ok(Vec::new()),
            0 => "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM SUBJECT)]".into(),
            _ => format!("BODY.PEEK[HEADER] BODY.PEEK[TEXT]<0.{body_bytes}>"),
        };
        let mut all = Vec::new();
        let each = |response: &Response| {
            let Response::Fetch(_, attributes) = response else { return };
            let mut mail = FetchedMail::default();
            for attribute in attributes {
                match attribute {
                    AttributeValue::Uid(uid) => mail.uid = *uid,
                    AttributeValue::Rfc822Size(size) => mail.size = *size,
                    AttributeValue::Flags(flags) => mail.flags = flags.iter().map(|flag| flag.to_lowercase()).collect(),
                    AttributeValue::BodySection {
                        section: Some(SectionPath::Full(MessageSection::Text)),
                        data: Some(data),
                        ..
                    } => {
                        mail.body = data.to_vec();
                    }
                    AttributeValue::BodySection { data: Some(data), .. } => mail.header = data.to_vec(),
                    _ => {}
                }
            }
            // The server also reports flags that others change.
            all.extend((!mail.header.is_empty()).then_some(mail));
        };
        let list = uids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        self.run(&format!("UID FETCH {list} (UID FLAGS RFC822.SIZE {parts})"), each).await?;
        Ok(all)
    }

    pub async fn set_flag(&mut self, uid: u32, flag: &str, is_on: bool) -> Result<()> {
        self.run(&format!("UID STORE {uid} {}FLAGS.SILENT ({flag})", if is_on { '+' } else { '-' }), |_| {}).await
    }

    /// Without MOVE, as at iCloud, it is copied first, so a fault can leave two of it but never none.
    pub async fn move_to(&mut self, uid: u32, raw: &str) -> Result<()> {
        let can = timeout(PATIENCE, self.session.capabilities()).await.ok().context(SILENT)??;
        if can.has_str("MOVE") {
            return self.run(&format!("UID MOVE {uid} {}", quoted(raw)), |_| {}).await;
        }
        // A plain EXPUNGE would also destroy what another app has marked as deleted.
        ensure!(can.has_str("UIDPLUS"), "its server cannot move mail safely; move it in your mail app");
        self.run(&format!("UID COPY {uid} {}", quoted(raw)), |_| {}).await?;
        self.set_flag(uid, r"\Deleted", true).await?;
        self.run(&format!("UID EXPUNGE {uid}"), |_| {}).await
    }

    pub async fn add_draft(&mut self, raw: &str, mail: &str) -> Result<()> {
        let append = self.session.append(raw, Some(r"(\Draft \Seen)"), None, mail);
        timeout(PATIENCE, append).await.ok().context(SILENT)?.context("its server refused the draft")
    }

    /// Returns when the open folder may have changed, and after `longest` in any case.
    pub async fn wait_for_news(&mut self, longest: Duration) -> Result<()> {
        let id = self.session.run_command("IDLE").await?;
        let (mut is_idle, mut has_news) = (false, false);
        while !(is_idle && has_news) {
            let Ok(response) = timeout(if is_idle { longest } else { PATIENCE }, self.session.read_response()).await
            else {
                ensure!(is_idle, SILENT);
                break;
            };
            match response?.context("its server has closed the connection")?.parsed() {
                Response::Continue(_) => is_idle = true,
                // It does not know IDLE.
                Response::Done { .. } => {
                    tokio::time::sleep(Duration::from_secs(60)).await;
                    return Ok(());
                }
                Response::Data { .. } | Response::Fetch(..) => {}
                _ => has_news = true,
            }
        }
        self.session.run_command_untagged("DONE").await?;
        loop {
            let response = timeout(PATIENCE, self.session.read_response()).await.ok().context(SILENT)??;
            if matches!(response.context("its server has closed the connection")?.parsed(), Response::Done { tag, .. } if *tag == id)
            {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
#[test]
fn names_are_decoded_and_text_cannot_end_a_command() {
    assert_eq!(["Entw&APw-rfe", "A &- B", "&ZeVnLIqe-", "&!-x"].map(decoded), ["Entwürfe", "A & B", "日本語", "x"]);
    assert_eq!(quoted("a\"\r\nb\\"), r#""a\"  b\\""#);
    assert_eq!(quoted("ü\r\nA1 DELETE"), "{13}\r\nü  A1 DELETE");
}
