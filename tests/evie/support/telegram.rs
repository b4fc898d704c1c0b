//! The Telegram stand-in, as a test sees it: what people send, and what their chats show.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    bot_api,
    server::{Server, wait_for},
};

pub const TOKEN: &str = "7000001:AAH-stand-in-token-0123456789abcdef";
pub const BOT: i64 = 7000001;
pub const OWNER: i64 = 4242;

pub enum Fault {
    RetryAfter(u64),
    BadGateway,
    /// The connection ends before anything is done.
    Reset,
    /// The call is carried out, and the connection ends before the answer.
    LoseAnswer,
    Hang,
    Refuse(u16, &'static str),
    MovedTo(i64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub body: Value,
    pub at: Instant,
}

/// A message of the bot's, as the chat shows it now.
#[derive(Clone, Debug)]
pub struct Shown {
    pub id: i64,
    pub chat: i64,
    pub method: String,
    pub text: String,
    /// The last call that made or changed it.
    pub body: Value,
    pub is_deleted: bool,
    pub answer_was_lost: bool,
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub at: Instant,
}

type Faults = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Inner {
    /// Not yet confirmed.
    pub updates: Vec<Value>,
    pub next_update: i64,
    pub(super) per_poll: usize,
    pub calls: Vec<Call>,
    pub shown: Vec<Shown>,
    /// What Evie should never have tried.
    pub violations: Vec<String>,
    /// As a self-hosted server in local mode, it names files by their place in this folder.
    pub local_files: Option<String>,
    pub(super) next_message: i64,
    pub(super) files: HashMap<String, Vec<u8>>,
    /// From when, and until when, a chat must not be called.
    pub quiet: HashMap<i64, (Instant, Instant)>,
    pub(super) faults: Option<Faults>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub inner: Mutex<Inner>,
    pub arrived: watch::Sender<()>,
}

pub struct Telegram {
    server: Server,
    shared: Arc<Shared>,
}

impl Shown {
    pub fn buttons(&self) -> Vec<(&str, &str)> {
        let rows = self.body["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
        rows.flat_map(|row| row.as_array().unwrap())
            .map(|button| (button["text"].as_str().unwrap(), button["callback_data"].as_str().unwrap()))
            .collect()
    }

    /// A preview is the only message that is sent silently.
    pub fn is_preview(&self) -> bool {
        self.method == "preview"
    }
}

pub fn chat(id: i64) -> Value {
    json!({ "id": id, "type": if id > 0 { "private" } else { "supergroup" } })
}

pub fn user(id: i64) -> Value {
    json!({ "id": id, "is_bot": id == BOT, "first_name": format!("User{id}") })
}

impl Telegram {
    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        *shared.inner.lock().unwrap() = Inner { next_update: 900_000, per_poll: 100, ..Inner::default() };
        Self { server: Server::start(bot_api::router(shared.clone())), shared }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn inner(&self) -> MutexGuard<'_, Inner> {
        self.shared.inner.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// `faults` sees every call, and may fail it.
    pub fn faults(&self, faults: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        self.inner().faults = Some(Box::new(faults));
    }

    /// Fails the first call that `which` picks.
    pub fn fail_once(&self, fault: Fault, which: impl Fn(&Call) -> bool + Send + 'static) {
        let mut fault = Some(fault);
        self.faults(move |call| fault.take_if(|_| which(call)));
    }

    pub fn update(&self, kind: &str, content: Value) {
        let mut inner = self.inner();
        inner.next_update += 1;
        let update = json!({ "update_id": inner.next_update, kind: content });
        inner.updates.push(update);
        self.shared.arrived.send_replace(());
    }

    /// What `post` posts arrives at one moment, however slow the test is. From now on a poll takes `per_poll` updates.
    pub fn at_once(&self, per_poll: usize, post: impl FnOnce()) {
        self.inner().per_poll = 0;
        post();
        self.inner().per_poll = per_poll;
        self.shared.arrived.send_replace(());
    }

    /// A message from `from` in `chat`, with `fields` added.
    pub fn message(&self, from: i64, chat_id: i64, fields: Value) -> Value {
        let mut inner = self.inner();
        inner.next_message += 1;
        let mut message = json!({ "message_id": inner.next_message, "date": chrono::Utc::now().timestamp(), "from": user(from), "chat": chat(chat_id) });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        message
    }

    pub fn post(&self, from: i64, chat: i64, fields: Value) {
        self.update("message", self.message(from, chat, fields));
    }

    /// Text in a private chat.
    pub fn write(&self, from: i64, text: &str) {
        self.post(from, from, json!({ "text": text }));
    }

    pub fn press_as(&self, from: i64, message: &Shown, label: &str) {
        let (_, data) = *message
            .buttons()
            .iter()
            .find(|(text, _)| text.starts_with(label))
            .unwrap_or_else(|| panic!("no button {label} on {message:?}"));
        let under = json!({ "message_id": message.id, "date": 1, "chat": chat(message.chat) });
        self.update(
            "callback_query",
            json!({ "id": "1", "from": user(from), "chat_instance": "1", "message": under, "data": data }),
        );
    }

    pub fn press(&self, message: &Shown, label: &str) {
        self.press_as(OWNER, message, label);
    }

    /// Stores a file, and returns the fields that a message names it by.
    pub fn file(&self, content: &[u8]) -> Value {
        let mut inner = self.inner();
        let id = format!("file{}", inner.files.len());
        inner.files.insert(id.clone(), content.into());
        json!({ "file_id": id, "file_unique_id": id, "file_size": content.len() })
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.inner().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// What stays in a chat, without previews.
    pub fn shown(&self, chat: i64) -> Vec<Shown> {
        self.inner()
            .shown
            .iter()
            .filter(|shown| shown.chat == chat && !shown.is_deleted && !shown.is_preview())
            .cloned()
            .collect()
    }

    /// Whether a preview that starts with `text` shows now.
    pub fn has_preview(&self, text: &str) -> bool {
        self.inner().shown.iter().any(|it| it.is_preview() && !it.is_deleted && it.text.starts_with(text))
    }

    pub fn texts(&self, chat: i64) -> Vec<String> {
        self.shown(chat).into_iter().map(|shown| shown.text).collect()
    }

    pub fn count(&self, chat: i64, text: &str) -> usize {
        self.texts(chat).iter().filter(|shown| shown.contains(text)).count()
    }

    /// Waits for the `nth` message, from 1, that holds `text`.
    #[track_caller]
    pub fn nth(&self, nth: usize, chat: i64, text: &str) -> Shown {
        wait_for(&format!("{text:?} in chat {chat}"), || {
            self.shown(chat).into_iter().filter(|shown| shown.text.contains(text)).nth(nth - 1)
        })
    }

    #[track_caller]
    pub fn sees(&self, chat: i64, text: &str) -> Shown {
        self.nth(1, chat, text)
    }
}
