//! The one access check, which comes first for every update, and pairing.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use subtle::ConstantTimeEq;

use super::update::{Me, Update};
use crate::{
    engine::{
        commands::{self, Typed},
        log::{
            conversation::{Chat, Conversation},
            inbox::{InboxLane, Incoming},
            message::Message,
        },
        people::{self, paired_owner, person::Person, viewer::Viewer},
        queue::command::SessionCommand,
        store::{Db, Queue},
    },
    features::household,
    sys::random,
};

/// Whoever guesses at the code hears nothing after so many answers in an hour.
const ANSWERS_PER_USER: u32 = 5;
const ANSWERS_IN_ALL: u32 = 25;
const HOUR: Duration = Duration::from_hours(1);
/// Any number of guesses is allowed, or strangers could lock the owner out. So it is too long to be guessed.
const CODE_BYTES: usize = 6;
const MAX_REMEMBERED: usize = 1000;
const WHERE_THE_CODE_IS: &str = "I have no owner yet. Open the link under Settings → Telegram in my web app.\n\n\
    No web app? Send /start CODE, with the code from my log. With Docker, `docker compose logs` shows the log; on \
    NixOS, `journalctl -u evie`; else look where you started `evie run`.";
const ANONYMOUS: &str = "it was sent anonymously or as a channel, so Telegram does not say who wrote it, and they \
    cannot be recognised. To be answered, an admin must switch off \"Remain anonymous\" and write under their own name";

pub struct Access {
    code: String,

    /// Each id is logged once, so that a stranger cannot fill the log.
    refused: HashSet<i64>,
}

pub fn new_pairing_code() -> Result<String> {
    Ok(random::hex(CODE_BYTES)?.to_uppercase())
}

impl Access {
    pub fn new(code: String) -> Self {
        Self { code, refused: HashSet::new() }
    }

    /// The conversation of an update that is let in. Nothing is downloaded or started for any other.
    pub fn admit(&mut self, db: &Db, viewer: &Viewer, me: &Me, update: Update) -> Result<Option<Conversation>> {
        let (Some(telegram), Some(address)) = (&viewer.config.telegram, update.address()) else { return Ok(None) };
        if let Some((old, new)) = update.migration() {
            let old = Chat::on_telegram(old);
            if people::is_allowed_chat(db, &viewer.config, &old)? {
                db.move_chat(&old, &Chat::on_telegram(new))?;
            }
            return Ok(None);
        }
        let Some(sender) = update.sender() else { return Ok(None) };
        let conversation = address.conversation();
        let is_user = update.person(db, &viewer.config)? != Person::Guest;
        if !address.is_group() {
            if is_user {
                return Ok(Some(conversation));
            } else if people::allowed_users(db, &viewer.config)?.is_empty() && !update.is_edit() {
                self.pair(db, sender, update)?;
            } else if !accept_invitation(db, viewer, &conversation.chat, update)? {
                self.refuse("user", sender);
            }
            return Ok(None);
        }

        let is_addressed = update.press().is_some() || update.addresses(me);
        let is_guest = telegram.group_guests && update.press().is_none() && update.command().is_none();
        if !people::is_allowed_chat(db, &viewer.config, &conversation.chat)? {
            self.refuse("group", address.chat.0);
        } else if is_user || is_guest {
            let is_for_us = match update.command() {
                _ if is_addressed => true,
                Some((_, bot)) => bot.is_none() && !telegram.require_mention,
                None => !telegram.require_mention || is_piece(db, &conversation, update)?,
            };
            return Ok(is_for_us.then_some(conversation));
        } else if is_addressed && update.is_anonymous() {
            if self.is_first_refusal(sender) {
                tracing::warn!("refused a message in group {conversation}: {ANONYMOUS}");
            }
        } else if is_addressed {
            self.refuse("user", sender);
        }
        Ok(None)
    }

    fn is_first_refusal(&mut self, refused_id: i64) -> bool {
        self.refused.len() < MAX_REMEMBERED && self.refused.insert(refused_id)
    }

    fn refuse(&mut self, kind: &str, id: i64) {
        if self.is_first_refusal(id) {
            let or =
                if kind == "user" { ", which shares all your notes, or send them a link from /invite" } else { "" };
            tracing::warn!("refused {kind} {id}; to let them in, add {id} to telegram.allowed_{kind}s{or}");
        }
    }

    fn pair(&mut self, db: &Db, sender: i64, update: Update) -> Result<()> {
        let chat = Conversation::from(Chat::on_telegram(sender));
        let command = update.command().map(|(command, _)| command).unwrap_or_default();
        let say = |text: &str| db.send(&chat, Message::plain(text)).map(drop);
        let code = match commands::parse(&command) {
            Some(Typed { name, arguments: code }) if name == "start" && !code.is_empty() => code.to_uppercase(),
            other => {
                if self.is_first_refusal(sender) {
                    tracing::warn!("refused user {sender}; to become the owner, they must send the code above");
                }
                let is_start = other.is_some_and(|typed| typed.name == "start");
                let wants_help = is_start && db.admit("pairing-help", ANSWERS_IN_ALL, HOUR)?;
                return if wants_help { say(WHERE_THE_CODE_IS) } else { Ok(()) };
            }
        };

        if bool::from(code.as_bytes().ct_eq(self.code.as_bytes())) {
            tracing::info!("user {sender} has paired, and is the owner");
            db.set_fact(&paired_owner(), &chat.chat)?;
            db.wake(Queue::ALL);
            return db.enqueue_command(&chat, &SessionCommand::Welcome).map(drop);
        }
        if !db.admit(&format!("pairing-wrong/{sender}"), ANSWERS_PER_USER, HOUR)?
            || !db.admit("pairing-wrong", ANSWERS_IN_ALL, HOUR)?
        {
            return Ok(());
        }
        tracing::warn!("user {sender} sent a wrong pairing code");
        say("That is not the code. Look for the latest one in my log.")
    }
}

/// False unless it is the `/start CODE` of an invitation's link.
fn accept_invitation(db: &Db, viewer: &Viewer, chat: &Chat, update: Update) -> Result<bool> {
    let command = update.command().map(|(command, _)| command).unwrap_or_default();
    match commands::parse(&command) {
        Some(Typed { name, arguments }) if name == "start" => household::join(db, viewer, chat, arguments),
        _ => Ok(false),
    }
}

/// Whether it is part of an album or a long paste. Only one piece has the mention, so they are judged together, later.
fn is_piece(db: &Db, conversation: &Conversation, update: Update) -> Result<bool> {
    let continues = |last: Incoming| {
        let last = Update(&last.body);
        (last.expects_more() || update.is_forward()) && last.sender() == update.sender()
    };
    Ok(update.is_album() || db.incoming(&InboxLane::usual(conversation))?.pop().is_some_and(continues))
}
