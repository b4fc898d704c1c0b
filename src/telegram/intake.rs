//! Turns stored updates into tasks and commands, each conversation's in order.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::Value;
use teloxide::{payloads::AnswerCallbackQuery, types::CallbackQueryId};
use tokio::time::Instant;

use super::{
    client::Client,
    describe::describe,
    media,
    update::{Me, Update},
};
use crate::{
    commands::{self, Input, Step},
    ids::MessageId,
    lanes,
    message::Message,
    people,
    store::{Db, Incoming, Queue},
    task::{NewTask, Options},
};

/// How long the next piece of an album, a burst of forwards or a long paste is waited for.
const GATHER: Duration = Duration::from_secs(1);

pub async fn run(client: Arc<Client>, me: Me) -> Result<()> {
    let app = &client.app;
    let work = |lane| {
        let client = client.clone();
        let me = me.clone();
        async move { client.app.closing.run_until_cancelled(serve_lane(&client, &me, lane)).await.unwrap_or(Ok(())) }
    };
    lanes::drain(&app.store, Queue::Inbox, &app.closing, |db| db.inbox_lanes(), work).await
}

async fn serve_lane(client: &Arc<Client>, me: &Me, lane: String) -> Result<()> {
    let mut changed = client.app.store.watch(Queue::Inbox);
    // The last piece so far, and until when another is waited for. A slow disk must not use that time up.
    let mut gathering: Option<(i64, Instant)> = None;
    loop {
        let lane = lane.clone();
        let waiting = client.app.store.run(move |db| db.incoming(&lane)).await?;
        let batch = first_batch(&waiting);
        let Some(last) = batch.last() else { return Ok(()) };
        if batch.len() == waiting.len() && Update(&last.body).expects_more() {
            gathering.take_if(|(id, _)| *id != last.id);
            let (_, deadline) = *gathering.get_or_insert((last.id, Instant::now() + GATHER));
            if Instant::now() < deadline {
                let _ = tokio::time::timeout_at(deadline, changed.changed()).await;
                continue;
            }
        }
        let step = handle(client, me, batch).await?;
        let ids = batch.iter().map(|incoming| incoming.id).collect::<Vec<_>>();
        let commit = move |db: &Db| {
            // /stop may have dropped them meanwhile.
            let is_wanted = db.mark_handled(&ids)?;
            step.filter(|_| is_wanted).map(|step| step(db)).transpose()
        };
        if let Err(error) = client.app.store.unsynced().run(commit).await {
            // Handling it again downloads and transcribes it again, so that waits until there is room.
            let id = last.id;
            client.app.store.insist(move |db| db.touch_incoming(id)).await;
            return Err(error);
        }
    }
}

/// The first updates that make one turn together.
fn first_batch(waiting: &[Incoming]) -> &[Incoming] {
    let belong_together = |a: &Incoming, b: &Incoming| {
        let a = Update(&a.body);
        let b = Update(&b.body);
        let sent = |update: Update| update.message()["date"].as_i64().unwrap_or(0);
        let is_same_album = a.is_album() && a.message()["media_group_id"] == b.message()["media_group_id"];
        // A paste can be cut just before a word such as /usr.
        let is_command = b.is_own_command() || (b.command().is_some() && !a.is_long());
        a.expects_more()
            && b.press().is_none()
            && !b.is_edit()
            && !is_command
            && a.sender() == b.sender()
            && (is_same_album || sent(b).abs_diff(sent(a)) <= 2)
    };
    let batch = waiting.chunk_by(belong_together).next().unwrap_or_default();
    if batch.first().is_none_or(|first| Update(&first.body).command().is_none()) {
        return batch;
    }
    // A command takes only more of its own text.
    let is_other = |piece: &Incoming| Update(&piece.body).text().is_none() || Update(&piece.body).is_forward();
    batch.split(is_other).next().unwrap_or_default()
}

async fn handle(client: &Arc<Client>, me: &Me, batch: &[Incoming]) -> Result<Option<Step>> {
    let Some((first, update)) = batch.first().map(|first| (first, Update(&first.body))) else { return Ok(None) };
    let Some(conversation) = update.conversation() else { return Ok(None) };
    let input = Input { conversation, arrived: first.arrived };
    match (update.press(), update.command()) {
        (Some(query), _) => press(client, &input, query).await,
        // Correcting an old command must not run it again, and a live location edits itself all the time.
        (_, Some(_)) if update.is_edit() => Ok(None),
        _ if update.is_edit() && update.message().get("location").is_some() => Ok(None),
        (_, Some((command, _))) => {
            let rest = batch.iter().skip(1).filter_map(|incoming| Update(&incoming.body).text());
            let whole = [command.as_str()].into_iter().chain(rest).collect::<Vec<_>>().join("\n");
            Ok(Some(commands::typed(&client.app, &input, &whole).await))
        }
        _ => message(client, me, input, &batch.iter().map(|incoming| Update(&incoming.body)).collect::<Vec<_>>()).await,
    }
}

async fn press(client: &Arc<Client>, input: &Input, query: &Value) -> Result<Option<Step>> {
    let button = query["data"].as_str().and_then(|data| data.split_once(':'));
    let step = match button.and_then(|(message, button)| message.parse().ok().zip(button.parse().ok())) {
        Some((message, button)) => {
            commands::press(&client.app, MessageId(message), button, Some(input.conversation.chat_id()), input.arrived)
                .await?
        }
        None => None,
    };
    let mut answer = AnswerCallbackQuery::new(CallbackQueryId(query["id"].as_str().unwrap_or_default().into()));
    answer.text = step.is_none().then(|| "That button no longer works.".into());
    let client = client.clone();
    // It only stops the button's spinner, so nothing waits for it.
    tokio::spawn(async move { client.call(&answer).await });
    Ok(step)
}

async fn message(client: &Client, me: &Me, input: Input, updates: &[Update<'_>]) -> Result<Option<Step>> {
    let config = client.app.config();
    let to = input.conversation;
    let needs_mention = to.is_group() && config.telegram.as_ref().is_some_and(|telegram| telegram.require_mention);
    if needs_mention && !updates.iter().any(|update| update.addresses(me)) {
        return Ok(None);
    }
    let sender = updates.first().and_then(|update| update.sender());
    let conversation = to.clone();
    let look_up = move |db: &Db| {
        let is_guest = !people::allowed_users(db, &config)?.into_iter().any(|user| Some(user) == sender);
        Ok((is_guest, people::agent_for(db, &config, &conversation, &db.settings(&conversation)?)?.clone()))
    };
    let (is_guest, agent) = client.app.store.run(look_up).await?;

    let mut options = Options { untrusted: is_guest, ..Options::default() };
    let mut lines = Vec::new();
    let mut notices = Vec::new();
    let mut has_content = false;
    for update in updates {
        let said = describe(*update, me);
        let media = if update.is_edit() || is_guest {
            media::Media::default()
        } else {
            media::take(client, &agent, update.message()).await
        };
        has_content |= media.is_content || !said.content.is_empty();
        options.outside |= said.outside;
        options.images.extend(media.image);
        let unread =
            said.unreadable.as_ref().map(|kind| format!("[The user also sent a {kind}, which you cannot see.]"));
        lines.extend(said.context.into_iter().chain(media.for_agent).chain(unread).chain(said.content));
        notices.extend(media.for_user);
        notices.extend(
            said.unreadable
                .map(|kind| format!("I cannot read a {kind}. Send text, a photo, a document or a voice note.")),
        );
    }
    notices.dedup();
    let task = has_content.then(|| commands::message(NewTask { options, ..NewTask::from_user(&to, lines.join("\n")) }));
    Ok(Some(Box::new(move |db| {
        notices.into_iter().try_for_each(|notice| db.send(&to, Message::plain(notice)).map(drop))?;
        task.map_or(Ok(None), |task| task(db))
    })))
}
