//! The poll loop. An update is committed before the next poll confirms it, which teloxide's own
//! dispatcher does not promise.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use teloxide::{payloads::GetMe, requests::Payload};

use super::{
    HEALTH,
    access::Door,
    client::{Client, Failure},
    update::{Me, Update},
};
use crate::{config::Config, ids::Conversation, message::Message, people, store::Db, text, timing::Backoff};

const MAX_PAUSE: Duration = Duration::from_secs(5);
const BAD_TOKEN_PAUSE: Duration = Duration::from_secs(60);
const MAX_SLACK: Duration = Duration::from_secs(10);

/// teloxide's has a 32-bit offset.
#[derive(Serialize)]
struct GetUpdates {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    allowed_updates: [&'static str; 3],
}

impl Payload for GetUpdates {
    type Output = Value;
    const NAME: &'static str = "GetUpdates";
}

/// Tries until it works, and logs each new kind of failure once.
async fn until_answered<Call: Future<Output = Result<Value, Failure>>>(
    client: &Client,
    call: impl Fn(bool) -> Call,
) -> Value {
    let mut backoff = Backoff::up_to(MAX_PAUSE);
    let mut is_first = true;
    loop {
        let failure = match call(std::mem::take(&mut is_first)).await {
            Ok(answer) => return answer,
            Err(failure) => failure,
        };
        if client.app.health.failed(HEALTH, &failure.to_string()) {
            tracing::error!("{failure}");
        }
        match failure {
            Failure::Wait(wait) => tokio::time::sleep(wait).await,
            Failure::BadToken => tokio::time::sleep(BAD_TOKEN_PAUSE).await,
            _ => backoff.pause().await,
        }
    }
}

pub async fn identify(client: &Client) -> Me {
    let payload = GetMe::new();
    let me = until_answered(client, |_| client.call(&payload)).await;
    Me { id: me["id"].as_i64().unwrap_or_default(), username: me["username"].as_str().unwrap_or_default().into() }
}

pub async fn run(client: &Client, me: Me) -> Result<()> {
    let app = &client.app;
    let door = Door::new()?;
    let config = app.config();
    tracing::info!("connected to Telegram as @{}", me.username);
    if app.store.run(move |db| people::allowed_users(db, &config)).await?.is_empty() {
        tracing::info!(
            "nobody is paired yet. To become the owner, send this to @{}: /start {}",
            me.username,
            door.code
        );
    }
    let door = Arc::new(Mutex::new(door));
    let mut offset = None;
    let mut has_polled = false;
    loop {
        let wait = app
            .config()
            .telegram
            .as_ref()
            .map_or(MAX_SLACK, |telegram| telegram.poll_timeout)
            .max(Duration::from_secs(1));
        // At the start and after a failure the poll returns at once, so that health shows without delay.
        let poll = async |is_first_try: bool| {
            let timeout = if is_first_try && has_polled { wait.as_secs() } else { 0 };
            let payload =
                GetUpdates { offset, timeout, allowed_updates: ["message", "edited_message", "callback_query"] };
            client.call_within(wait + wait.min(MAX_SLACK), &payload).await
        };
        let updates =
            if let Value::Array(updates) = until_answered(client, &poll).await { updates } else { Vec::new() };
        // No offset is kept beyond the poll that confirms it: after an idle week, ids start anywhere.
        offset = updates.last().and_then(|update| update["update_id"].as_i64()).map(|id| id.saturating_add(1));
        has_polled = true;
        if !updates.is_empty() {
            let config = app.config();
            let me = me.clone();
            let door = door.clone();
            let commit = move |db: &Db| {
                let mut door = door.lock().unwrap_or_else(PoisonError::into_inner);
                updates.iter().try_for_each(|update| receive(db, &config, &me, &mut door, update))
            };
            app.store.insist(commit).await;
        }
        if app.health.succeeded(HEALTH) {
            tracing::info!("Telegram answers again");
        }
    }
}

fn receive(db: &Db, config: &Config, me: &Me, door: &mut Door, body: &Value) -> Result<()> {
    let bot = me.id.to_string();
    let id = body["update_id"].as_i64().unwrap_or_default();
    let update = Update(body);
    if db.has_received(&bot, id)? {
        return Ok(());
    }
    let Some(conversation) = door.admit(db, config, me, update)? else {
        // A pairing code must count once, however often it is delivered.
        return if update.command().is_some() { db.receive(&bot, id, None) } else { Ok(()) };
    };
    let lane = conversation.to_string();
    let is_stop = update.command().is_some_and(|(command, _)| command.eq_ignore_ascii_case("/stop"));
    // A press, and /stop, do not wait behind a download.
    let overtakes = update.press().is_some() || (is_stop && drop_downloads(db, &conversation)?);
    db.receive(&bot, id, Some((&if overtakes { format!("{lane}!") } else { lane }, body)))
}

/// If a file is still being fetched, drops the messages that wait, as `/stop` drops waiting tasks.
fn drop_downloads(db: &Db, conversation: &Conversation) -> Result<bool> {
    let mut waiting = db.incoming(&conversation.to_string())?;
    waiting.retain(|incoming| Update(&incoming.body).command().is_none());
    if !waiting.iter().any(|incoming| Update(&incoming.body).has_file()) {
        return Ok(false);
    }
    db.mark_handled(&waiting.iter().map(|incoming| incoming.id).collect::<Vec<_>>())?;
    let dropped = format!("Dropped {} that I had not got to yet.", text::count(waiting.len(), "message"));
    db.send(conversation, Message::plain(dropped)).map(|_| true)
}
