//! Turns stored updates into tasks and commands, each conversation's in order.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::Value;
use teloxide::{payloads::AnswerCallbackQuery, types::CallbackQueryId};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    compose, describe, payloads,
    update::{Me, Update},
};
use crate::{
    engine::{
        commands::{self, Commit, Engine, Input, table},
        log::{
            inbox::{InboxLane, Incoming},
            message::Message,
        },
        people::person::Person,
        queue::turn::{self, MAX_TRIES},
        store::{Db, Queue, Store, lanes::Lanes, tries::tries_of},
    },
    features,
    sys::text,
};

/// How long the next piece of an album, a burst of forwards or a long paste is waited for.
const GATHER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Intake {
    pub client: Arc<Client>,
    pub engine: Engine,
    pub me: Me,
}

impl Intake {
    pub async fn run(&self, closing: &CancellationToken) -> Result<()> {
        let work = |lane| {
            let serving = closing.clone().run_until_cancelled_owned(self.clone().serve_lane(lane));
            async { serving.await.unwrap_or(Ok(())) }
        };
        let set_aside = |db: &Db, lane: &InboxLane, _: &str| set_aside(db, first_batch(&db.incoming(lane)?));
        Lanes { queue: Queue::INBOX, busy: |db| db.inbox_lanes(), set_aside }
            .drain(&self.client.store, closing, work)
            .await
    }

    async fn serve_lane(self, lane: InboxLane) -> Result<()> {
        let store = self.client.store.unsynced();
        let mut changed = store.watch(Queue::INBOX);
        // The last piece so far, and until when another is waited for. A slow disk must not use that time up.
        let mut gathering: Option<(i64, Instant)> = None;
        loop {
            let lane = lane.clone();
            let waiting = store.run(move |db| db.incoming(&lane)).await?;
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
            let id = last.id;
            if let Err(error) = self.serve_batch(&store, batch.to_vec(), id).await {
                // The count is of crashes. The lane counts errors by itself.
                store.run_retrying(move |db| db.forget(&tries_of("update", id))).await?;
                return Err(error);
            }
        }
    }

    async fn serve_batch(&self, store: &Store, batch: Vec<Incoming>, last_id: i64) -> Result<()> {
        let tries = move || tries_of("update", last_id);
        // Handling it again would download and transcribe it again, so on a full disk this waits for room.
        if store.run_retrying(move |db| db.count_try(&tries())).await? >= MAX_TRIES {
            tracing::error!("update {last_id} is set aside: {}", turn::given_up());
            return store.run(move |db| set_aside(db, &batch).and(db.forget(&tries()))).await;
        }
        let commit = self.handle(&batch).await?;
        let finish = move |db: &Db| {
            db.forget(&tries())?;
            // /stop may have dropped them meanwhile.
            let is_wanted = db.mark_handled(&batch)?;
            match commit {
                Some(commit) if is_wanted => commit(db).map(drop),
                _ => Ok(()),
            }
        };
        store.run(finish).await
    }

    async fn handle(&self, batch: &[Incoming]) -> Result<Option<Commit>> {
        let Some(first) = batch.first() else { return Ok(None) };
        let update = Update(&first.body);
        let Some(address) = update.address() else { return Ok(None) };
        let viewer = self.client.registry.owner();
        let body = first.body.clone();
        let person = self.client.store.unsynced().run(move |db| Update(&body).person(db, &viewer.config)).await?;
        let input = Input {
            person,
            conversation: address.conversation(),
            arrived: first.arrived,
            key: Some(format!("{}/{}", first.id, first.arrived.timestamp_millis())),
        };
        match (update.press(), update.command()) {
            // The sender was allowed when this came, and is no longer.
            (Some(_), _) | (_, Some(_)) if input.person == Person::Guest => Ok(None),
            (Some(query), _) => self.press(&input, query).await,
            // Correcting an old command must not run it again, and a live location edits itself all the time.
            (_, Some(_)) if update.is_edit() => Ok(None),
            _ if update.is_edit() && update.message().get("location").is_some() => Ok(None),
            (_, Some((command, _))) => {
                let takes_prose =
                    commands::parse(&command).is_some_and(|typed| table::takes_prose(features::ALL, &typed.name));
                let mut lines =
                    vec![if takes_prose { describe::command_with_markup(update, &command) } else { command }];
                for piece in batch.iter().skip(1) {
                    lines.extend(describe::content(Update(&piece.body).message()));
                }
                Ok(Some(self.engine.typed(&input, &lines.join("\n")).await))
            }
            _ => {
                let updates: Vec<_> = batch.iter().map(|incoming| Update(&incoming.body)).collect();
                compose::message(&self.client, &self.me, address, input.person, &updates).await
            }
        }
    }

    async fn press(&self, input: &Input, query: &Value) -> Result<Option<Commit>> {
        let commit = match query["data"].as_str().and_then(payloads::pressed_button) {
            Some((message, button)) => self.engine.press(input, message, button).await?,
            None => None,
        };
        let mut answer = AnswerCallbackQuery::new(CallbackQueryId(query["id"].as_str().unwrap_or_default().into()));
        answer.text = commit.is_none().then(|| "That button was pressed already, has expired, or is not yours.".into());
        let client = self.client.clone();
        // It only stops the button's spinner, so nothing waits for it.
        tokio::spawn(async move { client.api.call(&answer).await });
        Ok(commit)
    }
}

fn set_aside(db: &Db, batch: &[Incoming]) -> Result<()> {
    db.mark_handled(batch)?;
    let Some(update) = batch.first().map(|first| Update(&first.body)) else { return Ok(()) };
    let what = match update.text() {
        _ if update.press().is_some() => "that button".into(),
        Some(text) => format!("your message \"{}\"", text::one_line(text, 60)),
        None => "your last message".into(),
    };
    let text =
        format!("I failed on {what} {MAX_TRIES} times, so I have set it aside. Try another way; the log says more.");
    update.address().map_or(Ok(()), |to| db.send(&to.conversation(), Message::plain(text)).map(drop))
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
        // Telegram's apps send the comment on a forward first, as a message of its own.
        let is_comment = b.is_forward() && a.press().is_none() && !a.is_edit();
        (a.expects_more() || is_comment)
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
