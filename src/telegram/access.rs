//! The one access check, which comes first for every update, and pairing.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use subtle::ConstantTimeEq;

use super::update::{Me, Update};
use crate::{
    commands,
    config::Config,
    ids::{self, Conversation},
    message::Message,
    people,
    store::{Db, Fact, Incoming, Queue},
    task::{Control, NewTask},
};

const TRIES_PER_USER: u32 = 5;
const TRIES_IN_ALL: u32 = 25;
const MAX_REMEMBERED: usize = 1000;

pub struct Door {
    pub code: String,
    wrong_tries: HashMap<i64, u32>,
    /// Each id is logged once, so that a stranger cannot fill the log.
    refused: HashSet<i64>,
}

impl Door {
    pub fn new() -> Result<Self> {
        Ok(Self { code: ids::random_hex(5)?.to_uppercase(), wrong_tries: HashMap::new(), refused: HashSet::new() })
    }

    /// The conversation of an update that is let in. Nothing is downloaded or started for any other.
    pub fn admit(&mut self, db: &Db, config: &Config, me: &Me, update: Update) -> Result<Option<Conversation>> {
        let (Some(telegram), Some(conversation)) = (&config.telegram, update.conversation()) else { return Ok(None) };
        if let Some((old, new)) = update.migration() {
            return if people::is_allowed_chat(db, config, old)? {
                db.move_chat(old, new).map(|()| None)
            } else {
                Ok(None)
            };
        }
        let Some(sender) = update.sender() else { return Ok(None) };
        let users = people::allowed_users(db, config)?;
        let is_user = users.contains(&sender);
        if conversation.is_group() {
            let is_addressed = update.press().is_some() || update.addresses(me);
            // Only one piece of an album or a long paste has the mention, so those are judged together, later.
            let is_more =
                |last: Incoming| Update(&last.body).expects_more() && Update(&last.body).sender() == Some(sender);
            let is_piece = update.is_album() || db.incoming(&conversation.to_string())?.pop().is_some_and(is_more);
            let is_for_us = match update.command() {
                Some((_, bot)) => is_addressed || (bot.is_none() && !telegram.require_mention),
                None => is_addressed || is_piece || !telegram.require_mention,
            };
            let is_guest = telegram.group_guests && update.press().is_none() && update.command().is_none();
            if !people::is_allowed_chat(db, config, conversation.chat_id())? {
                self.refuse("group", conversation.chat_id().0);
            } else if is_user || is_guest {
                return Ok(is_for_us.then_some(conversation));
            } else if is_addressed {
                self.refuse("user", sender);
            }
        } else if is_user {
            return Ok(Some(conversation));
        } else if users.is_empty() && !update.is_edit() {
            self.pair(db, sender, update)?;
        } else {
            self.refuse("user", sender);
        }
        Ok(None)
    }

    /// Whether this is the first time.
    fn refuse(&mut self, kind: &str, id: i64) -> bool {
        let is_new = self.refused.len() < MAX_REMEMBERED && self.refused.insert(id);
        if is_new {
            tracing::warn!("refused {kind} {id}; to let them in, add {id} to telegram.allowed_{kind}s");
        }
        is_new
    }

    fn pair(&mut self, db: &Db, sender: i64, update: Update) -> Result<()> {
        let chat = Conversation::chat(sender);
        let command = update.command().map(|(command, _)| command).unwrap_or_default();
        let say = |text: &str| db.send(&chat, Message::plain(text)).map(drop);
        let code = match commands::parse(&command) {
            Some((name, code)) if name == "start" && !code.is_empty() => code.to_uppercase(),
            other => {
                let is_start = other.is_some_and(|(name, _)| name == "start");
                let is_first = self.refuse("user", sender);
                return if is_start && is_first {
                    say("I have no owner yet. Send /start CODE, with the code from my log.")
                } else {
                    Ok(())
                };
            }
        };
        let in_all: u32 = self.wrong_tries.values().sum();
        if in_all >= TRIES_IN_ALL || self.wrong_tries.get(&sender) >= Some(&TRIES_PER_USER) {
            return Ok(());
        }
        if bool::from(code.as_bytes().ct_eq(self.code.as_bytes())) {
            tracing::info!("user {sender} has paired, and is the owner");
            db.set_fact(Fact::Owner, &sender)?;
            db.wake(Queue::Schedules);
            return db.enqueue(&NewTask::control(&chat, "/start", Control::Welcome)).map(drop);
        }
        let tries = *self.wrong_tries.entry(sender).and_modify(|tries| *tries += 1).or_insert(1);
        tracing::warn!("user {sender} sent a wrong pairing code");
        if tries >= TRIES_PER_USER || in_all + 1 >= TRIES_IN_ALL {
            tracing::warn!("too many wrong pairing codes; restart Evie for a new one");
            return say("That is not the code, and it was the last try. Restart Evie for a new code.");
        }
        say("That is not the code. Look for the latest one in my log.")
    }
}
