//! The daemon's use of the Bot API: it waits as long as `retry_after` asks, and tries again after an outage.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use backon::Retryable;
use serde_json::Value;
use teloxide::types::ChatId;
use tokio::time::Instant;

use super::api::{Api, Failure};
use crate::{
    engine::{
        files::handle::Workspaces,
        log::{conversation::Chat, outbox::quiet_until},
        people::registry::Registry,
        store::Store,
    },
    sys::{retry, timing::Time},
};

const MAX_PAUSE: Duration = Duration::from_secs(10);

pub struct Client {
    pub api: Api,
    pub registry: Registry,
    pub store: Store,
    pub workspaces: Workspaces,
    /// When each chat's `retry_after` ends. It is a cache of what the database has.
    quiet_until: Mutex<HashMap<ChatId, Instant>>,
}

impl Client {
    pub fn new(api: Api, registry: Registry, store: Store, workspaces: Workspaces) -> Self {
        Self { api, registry, store, workspaces, quiet_until: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<ChatId, Instant>> {
        self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits out the chat's `retry_after`, if it has one.
    pub async fn wait_for_rate_limit(&self, chat: ChatId) {
        if !self.known().contains_key(&chat) {
            let stored = self.store.run_retrying(move |db| db.fact(&quiet_until(&Chat::on_telegram(chat)))).await;
            let until: Time = stored.ok().flatten().unwrap_or_default();
            let left = (until - self.store.now()).to_std().unwrap_or_default();
            self.known().entry(chat).or_insert(Instant::now() + left);
        }
        let pending = || self.known().get(&chat).copied().filter(|until| *until > Instant::now());
        while let Some(until) = pending() {
            tokio::time::sleep_until(until).await;
        }
    }

    /// Makes `call` once the chat may be called again. A call during a `retry_after` lengthens the ban.
    pub async fn in_chat(
        &self,
        chat: ChatId,
        call: impl Future<Output = Result<Value, Failure>>,
    ) -> Result<Value, Failure> {
        self.wait_for_rate_limit(chat).await;
        let result = call.await;
        if let Err(Failure::Wait(wait)) = result {
            let until = self.store.now() + wait;
            self.known().insert(chat, Instant::now() + wait);
            tracing::warn!("Telegram asks for {} s of quiet in chat {chat}", wait.as_secs());
            let _ = self.store.run(move |db| db.set_fact(&quiet_until(&Chat::on_telegram(chat)), &until)).await;
        }
        result
    }

    /// Tries until Telegram takes the call or refuses it. If an answer is lost, this sends a duplicate.
    pub async fn call_retrying<Call>(&self, chat: ChatId, call: impl Fn() -> Call) -> Result<Value, Failure>
    where
        Call: Future<Output = Result<Value, Failure>>,
    {
        let is_passing = |failure: &Failure| {
            matches!(failure, Failure::Wait(_) | Failure::BadToken | Failure::Outage(_) | Failure::Conflict(_))
        };
        // `in_chat` has done the waiting that Telegram asks for.
        let pause =
            |failure: &Failure, usual| if let Failure::Wait(_) = failure { Some(Duration::ZERO) } else { usual };
        let mut is_reported = false;
        // The poll loop reports a bad token.
        let report = move |failure: &Failure, _| {
            if matches!(failure, Failure::Outage(_) | Failure::Conflict(_)) && !is_reported {
                tracing::warn!("a message to chat {chat} waits: {failure}");
                is_reported = true;
            }
        };
        let attempt = || self.in_chat(chat, call());
        attempt.retry(retry::backoff(MAX_PAUSE)).when(is_passing).adjust(pause).notify(report).await
    }
}
