//! Shows a turn while it runs: typing, then drafts, or edits where there are no drafts.
//! All of it is best effort, and the reply never waits for it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use teloxide::{
    payloads::{SendChatAction, SendMessage},
    requests::Payload,
    types::{ChatAction, MessageEntity, ThreadId},
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    client::{Client, Failure},
    payloads,
    render::render,
    styled::Part,
};
use crate::{
    ids::{ChatId, TaskId},
    live::{LiveTurn, Preview},
    message::Block,
    store::{Db, Fact},
};

/// Telegram allows 40 drafts and typing calls in 30 seconds, and 20 messages a minute in a group.
const DRAFT_PAUSE: Duration = Duration::from_secs(1);
const EDIT_PAUSE: Duration = Duration::from_secs(4);
/// A quicker answer needs no preview.
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const TYPING_LASTS: Duration = Duration::from_millis(4500);
const DRAFT_LASTS: Duration = Duration::from_secs(20);

/// Newer than teloxide's Bot API.
#[derive(Serialize)]
struct SendMessageDraft {
    chat_id: ChatId,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_thread_id: Option<ThreadId>,
    draft_id: i64,
    text: String,
    entities: Vec<MessageEntity>,
}

impl Payload for SendMessageDraft {
    type Output = Value;
    const NAME: &'static str = "SendMessageDraft";
}

pub async fn run(client: Arc<Client>) -> Result<()> {
    let mut turns = client.app.turns.watch();
    let mut shown = HashSet::new();
    loop {
        let running = turns.borrow_and_update().clone();
        shown.retain(|id| running.contains_key(id));
        for (id, turn) in running {
            if turn.is_shown && !turn.conversation.is_terminal() && shown.insert(id) {
                let client = client.clone();
                tokio::spawn(async move {
                    tokio::join!(turn.ended.run_until_cancelled(typing(&client, &turn)), stream(&client, id, &turn))
                });
            }
        }
        turns.changed().await?;
    }
}

async fn typing(client: &Client, turn: &LiveTurn) {
    let chat = turn.conversation.chat_id();
    let action = SendChatAction {
        message_thread_id: payloads::thread(&turn.conversation),
        ..SendChatAction::new(chat, ChatAction::Typing)
    };
    while !matches!(client.in_chat(chat, client.call(&action)).await, Err(Failure::Refused { .. })) {
        sleep(TYPING_LASTS).await;
    }
}

/// The end of what there is so far, and a line for the tool at work.
fn latest(preview: &Preview) -> Option<Part> {
    let activity = preview.activity.as_ref().map(|activity| Block::Plain(format!("⚙️ {activity}")));
    render(&[Block::Markdown(preview.text())].into_iter().chain(activity).collect::<Vec<_>>()).pop()
}

/// Returns when the turn ends.
async fn stream(client: &Client, task: TaskId, turn: &LiveTurn) -> Option<()> {
    let to = &turn.conversation;
    let chat = turn.conversation.chat_id();
    let mut preview = turn.preview.subscribe();
    let mut has_drafts = !to.is_group();
    let mut message = None;
    let mut last = None;
    let mut not_before = Instant::now() + FIRST_PAUSE;
    loop {
        let next = async {
            sleep_until(not_before).await;
            // A draft fades unless it is sent again.
            let _ = tokio::time::timeout(DRAFT_LASTS, preview.changed()).await;
            client.quiet_over(chat).await;
        };
        turn.ended.run_until_cancelled(next).await?;
        let Some(part) = latest(&preview.borrow_and_update()).filter(|part| has_drafts || last.as_ref() != Some(part))
        else {
            continue;
        };
        not_before = Instant::now() + if has_drafts { DRAFT_PAUSE } else { EDIT_PAUSE };
        if has_drafts {
            let Part { text, entities } = part;
            let draft = SendMessageDraft {
                chat_id: chat,
                message_thread_id: payloads::thread(to),
                draft_id: task.0,
                text,
                entities,
            };
            let sent = turn.ended.run_until_cancelled(client.in_chat(chat, client.call(&draft))).await?;
            // A server that lacks the method answers 404, as it does to a bad token.
            if let Err(Failure::Refused { .. } | Failure::BadToken) = sent {
                has_drafts = false;
                not_before = Instant::now();
                preview.mark_changed();
            }
        } else if let Some(id) = message {
            let edit = payloads::edit_payload(to, id, last.insert(part).clone());
            let _ = turn.ended.run_until_cancelled(client.in_chat(chat, client.call(&edit))).await?;
        } else {
            message = Some(start_message(client, turn, last.insert(part).clone()).await?);
        }
    }
}

/// Not cancelled when the turn ends: a preview whose id is lost could never be deleted.
async fn start_message(client: &Client, turn: &LiveTurn, part: Part) -> Option<i32> {
    let to = turn.conversation.clone();
    let ended = turn.ended.clone();
    let payload = SendMessage { disable_notification: Some(true), ..payloads::text_payload(&to, part) };
    let id = payloads::message_id(&client.in_chat(to.chat_id(), client.call(&payload)).await.ok()?)?;
    let record = move |db: &Db| {
        db.delete_preview(&to)?;
        db.set_fact(Fact::Preview(&to), &id)?;
        if ended.is_cancelled() { db.delete_preview(&to) } else { Ok(()) }
    };
    client.app.store.insist(record).await;
    Some(id)
}
