//! The poll loop. An update is committed before the next poll confirms it, which teloxide's own
//! dispatcher does not promise.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use backon::Retryable;
use serde::Serialize;
use serde_json::Value;
use teloxide::{requests::Payload, types::AllowedUpdate};

use super::{
    HEALTH,
    access::Access,
    api::Failure,
    client::Client,
    reaction,
    update::{Me, Update},
};
use crate::{
    engine::{
        ids::ExternalId,
        live::Health,
        log::{conversation::Conversation, inbox::InboxLane, message::Message},
        people::{self, names::bot_name, viewer::Viewer},
        store::{Db, fault},
    },
    sys::{retry, text},
};

const MAX_PAUSE: Duration = Duration::from_secs(5);
const BAD_TOKEN_PAUSE: Duration = Duration::from_secs(60);
const MAX_SLACK: Duration = Duration::from_secs(10);
const WANTED: [AllowedUpdate; 4] = [
    AllowedUpdate::Message,
    AllowedUpdate::EditedMessage,
    AllowedUpdate::CallbackQuery,
    AllowedUpdate::MessageReaction,
];

/// teloxide's has a 32-bit offset.
#[derive(Serialize)]
struct GetUpdates {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    allowed_updates: [AllowedUpdate; 4],
}

impl Payload for GetUpdates {
    type Output = Value;
    const NAME: &'static str = "GetUpdates";
}

/// Tries until it works, and logs each new kind of failure once.
async fn until_answered<T, Call>(health: &Health, call: impl FnMut() -> Call) -> Result<T, Failure>
where
    Call: Future<Output = Result<T, Failure>>,
{
    let pause = |failure: &Failure, usual| match failure {
        Failure::Wait(wait) => Some(*wait),
        Failure::BadToken => Some(BAD_TOKEN_PAUSE),
        _ => usual,
    };
    let report = |failure: &Failure, _| {
        if health.failed(HEALTH, &failure.to_string()) {
            tracing::error!("{failure}");
        }
    };
    call.retry(retry::backoff(MAX_PAUSE)).adjust(pause).notify(report).await
}

pub async fn identify(client: &Client, health: &Health) -> Result<Me> {
    let me = until_answered(health, || client.api.me()).await?;
    Ok(Me { id: me.id.0.try_into()?, username: me.username.unwrap_or_default() })
}

pub async fn run(client: &Client, health: &Health, me: Me, pairing_code: &str) -> Result<()> {
    let viewer = client.registry.owner();
    let name = me.username.clone();
    // On a full disk, only /invite lacks it.
    let _ = client.store.unsynced().run(move |db| db.set_fact(&bot_name(), &name)).await;
    tracing::info!("connected to Telegram as @{}", me.username);
    // With a token from the Settings pages, there is an owner already, who finds the code there.
    let is_for_the_log = viewer.config.has_bot_in_file();
    if is_for_the_log && client.store.run(move |db| people::allowed_users(db, &viewer.config)).await?.is_empty() {
        tracing::info!(
            "nobody is paired yet. To become the owner, send this to @{}: /start {}",
            me.username,
            pairing_code
        );
    }
    let access = Arc::new(Mutex::new(Access::new(pairing_code.into())));
    let mut offset = None;
    let mut has_polled = false;
    loop {
        let wait = client
            .registry
            .owner()
            .config
            .telegram
            .as_ref()
            .map_or(MAX_SLACK, |telegram| telegram.poll_timeout)
            .max(Duration::from_secs(1));
        // At the start and after a failure the poll returns at once, so that health shows without delay.
        let mut may_wait = has_polled;
        let poll = || {
            let timeout = if std::mem::take(&mut may_wait) { wait.as_secs() } else { 0 };
            let payload = GetUpdates { offset, timeout, allowed_updates: WANTED };
            async move { client.api.call_within(wait + wait.min(MAX_SLACK), &payload).await }
        };
        let updates = match until_answered(health, poll).await? {
            Value::Array(updates) => updates,
            _ => Vec::new(),
        };
        // No offset is kept beyond the poll that confirms it: after an idle week, ids start anywhere.
        offset = updates.last().and_then(|update| update["update_id"].as_i64()).map(|id| id.saturating_add(1));
        has_polled = true;
        let commit = |updates: Vec<Value>| {
            let (viewer, me, access) = (client.registry.owner(), me.clone(), access.clone());
            client.store.run_retrying(move |db| {
                let mut access = access.lock().unwrap_or_else(PoisonError::into_inner);
                updates.iter().try_for_each(|update| receive(db, &viewer, &me, &mut access, update))
            })
        };
        if !updates.is_empty() && commit(updates.clone()).await.is_err() {
            // One that cannot be stored must not hold up the others.
            for update in updates {
                match commit(vec![update.clone()]).await {
                    Err(error) if fault::is_lasting(&error) => {
                        tracing::error!("update {} cannot be stored, and is dropped: {error:#}", update["update_id"]);
                    }
                    result => result?,
                }
            }
        }
        if health.succeeded(HEALTH) {
            tracing::info!("Telegram answers again");
        }
    }
}

fn receive(db: &Db, viewer: &Viewer, me: &Me, access: &mut Access, body: &Value) -> Result<()> {
    let bot = me.id.to_string();
    let id = ExternalId(body["update_id"].to_string());
    let update = Update(body);
    if db.is_in_inbox(&bot, &id)? {
        return Ok(());
    }
    if let Some(reaction) = body.get("message_reaction") {
        reaction::receive(db, &viewer.config, reaction)?;
        return db.add_handled_to_inbox(&bot, &id);
    }
    let Some(conversation) = access.admit(db, viewer, me, update)? else {
        // A pairing code must count once, however often it is delivered.
        return if update.command().is_some() { db.add_handled_to_inbox(&bot, &id) } else { Ok(()) };
    };
    let is_stop = update.command().is_some_and(|(command, _)| command.eq_ignore_ascii_case("/stop"))
        && !update.person(db, &viewer.config)?.is_member_in_group(&conversation);
    // A press, and /stop, do not wait behind a download.
    let is_urgent = update.press().is_some() || (is_stop && drop_downloads(db, &conversation)?);
    db.add_to_inbox(&bot, &id, &InboxLane { conversation, is_urgent }, body)
}

/// If a file is still being fetched, drops the messages that wait, as `/stop` drops waiting tasks.
fn drop_downloads(db: &Db, conversation: &Conversation) -> Result<bool> {
    let mut waiting = db.incoming(&InboxLane::usual(conversation))?;
    waiting.retain(|incoming| Update(&incoming.body).command().is_none());
    if !waiting.iter().any(|incoming| Update(&incoming.body).has_file()) {
        return Ok(false);
    }
    db.mark_handled(&waiting)?;
    let dropped = format!("Dropped {} that I had not got to yet.", text::count(waiting.len(), "message"));
    db.send(conversation, Message::plain(dropped)).map(|_| true)
}
