//! Shows a turn while it runs: typing, then a silent message that is edited and at last removed.
//! All of it is best effort, and the reply never waits for it.
//!
//! Telegram's drafts would look better, but while one exists its Android app disables the Send button.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;
use teloxide::{
    payloads::{SendChatAction, SendMessage},
    types::{ChatAction, MessageId},
};
use tokio::time::sleep;

use super::{
    address::{self, Address},
    api::Failure,
    client::Client,
    payloads,
    render::render,
    styled::Part,
};
use crate::engine::{
    live::{LiveTurn, Preview, Turns},
    log::{conversation::Channel, message::Block, preview_id},
    store::Db,
};

/// Telegram allows about a message a second in a chat, and 20 a minute in a group.
const PRIVATE_PAUSE: Duration = Duration::from_millis(1500);
const GROUP_PAUSE: Duration = Duration::from_secs(4);
/// A quicker answer needs no preview.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_RENDERED_BYTES: usize = 16_000;
const TYPING_LASTS: Duration = Duration::from_millis(4500);

pub async fn run(client: Arc<Client>, turns: Turns) -> Result<()> {
    let mut turns = turns.watch();
    let mut shown = HashSet::new();
    loop {
        let running = turns.borrow_and_update().clone();
        shown.retain(|id| running.contains_key(id));
        for (id, turn) in running {
            if turn.is_shown && turn.conversation.channel() == Channel::Telegram && shown.insert(id) {
                let client = client.clone();
                let to = Address::of(&turn.conversation)?;
                tokio::spawn(async move {
                    tokio::join!(turn.ended.run_until_cancelled(typing(&client, to)), stream(&client, to, &turn))
                });
            }
        }
        turns.changed().await?;
    }
}

async fn typing(client: &Client, to: Address) {
    let chat = to.chat;
    let action = SendChatAction { message_thread_id: to.topic, ..SendChatAction::new(chat, ChatAction::Typing) };
    while !matches!(client.in_chat(chat, client.api.call(&action)).await, Err(Failure::Refused { .. })) {
        sleep(TYPING_LASTS).await;
    }
}

/// The end of what there is so far, and a line for the tool at work.
fn latest(preview: &Preview) -> Option<Part> {
    // Below its question, the line would look as if the call were running already.
    let activity = match &preview.activity {
        Some(activity) if !preview.is_asking => Some(Block::Plain(format!("⚙️ {activity}"))),
        _ => None,
    };
    // This runs on the async thread, so it reads only as much as could be shown.
    let text = preview.text();
    let end = text.get(text.ceil_char_boundary(text.len().saturating_sub(MAX_RENDERED_BYTES))..)?;
    render(&[Block::Markdown(end.into())].into_iter().chain(activity).collect::<Vec<_>>()).pop()
}

/// Returns when the turn ends.
async fn stream(client: &Client, to: Address, turn: &LiveTurn) -> Option<()> {
    let chat = to.chat;
    let mut preview = turn.preview.subscribe();
    preview.mark_changed();
    let mut message = None;
    let mut last = None;
    let mut pause = FIRST_PAUSE;
    loop {
        let next = async {
            sleep(pause).await;
            let _ = preview.changed().await;
            client.wait_for_rate_limit(chat).await;
        };
        turn.ended.run_until_cancelled(next).await?;
        let Some(part) = latest(&preview.borrow_and_update()).filter(|part| last.as_ref() != Some(part)) else {
            continue;
        };
        last = Some(part.clone());
        pause = if to.is_group() { GROUP_PAUSE } else { PRIVATE_PAUSE };
        if let Some(id) = message {
            let edit = payloads::edit_payload(to, id, part);
            let _ = turn.ended.run_until_cancelled(client.in_chat(chat, client.api.call(&edit))).await?;
        } else {
            message = Some(start_message(client, to, turn, part).await?);
        }
    }
}

/// Not cancelled when the turn ends: a preview whose id is lost could never be deleted.
async fn start_message(client: &Client, to: Address, turn: &LiveTurn, part: Part) -> Option<MessageId> {
    let LiveTurn { conversation, ended, .. } = turn.clone();
    let payload = SendMessage { disable_notification: Some(true), ..payloads::text_payload(to, part) };
    let id = address::external_id(&client.in_chat(to.chat, client.api.call(&payload)).await.ok()?)?;
    let message = address::message_id(&id).ok()?;
    let record = move |db: &Db| {
        db.delete_preview(&conversation)?;
        db.set_fact(&preview_id(&conversation), &id)?;
        if ended.is_cancelled() { db.delete_preview(&conversation) } else { Ok(()) }
    };
    client.store.run_retrying(record).await.ok().map(|()| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_not_shown_as_running_while_its_question_is_open() {
        let running = Preview { activity: Some("bash ls".into()), ..Preview::default() };
        assert_eq!(latest(&running).unwrap().text, "⚙️ bash ls");
        assert!(latest(&Preview { is_asking: true, ..running }).is_none());
    }
}
