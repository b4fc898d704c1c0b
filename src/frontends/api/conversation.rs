//! Talking to Evie over HTTP: send a message, press a button, read what was said. The token is the owner's.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::Deserialize;

use super::{Refusal, Reply, bad_request, control::Limit, parse_body, refuse_members, wire};
use crate::{
    engine::{
        commands::{Commit, Engine, Input, table::menu},
        ids::MessageId,
        log::conversation::Conversation,
        people::{person::Person, registry::Registry},
        store::{Db, Store},
    },
    features,
    frontends::conversations,
};

fn owner_in(conversation: Conversation, store: &Store) -> Input {
    Input { person: Person::Owner, conversation, arrived: store.now(), key: None }
}

async fn finish(store: &Store, input: Input, commit: Commit) -> Reply<wire::Sent> {
    let finish = move |db: &Db| {
        let after = db.before_unread(&input.conversation)?;
        Ok(wire::Sent { after: after.unwrap_or(MessageId(0)), task: commit(db)?.unwrap_or(wire::NO_TASK) })
    };
    Ok(Json(store.run(finish).await?))
}

#[derive(Deserialize)]
struct Typed {
    text: String,
}

pub async fn send(
    State(engine): State<Engine>,
    Path(conversation): Path<Conversation>,
    body: Bytes,
) -> Reply<wire::Sent> {
    let Typed { text } = parse_body(&body)?;
    if text.trim().is_empty() {
        return Err(bad_request("the text is empty"));
    }
    refuse_members(&engine.store, &engine.registry, &conversation).await?;
    let input = owner_in(conversation, &engine.store);
    let commit = engine.typed(&input, &text).await;
    finish(&engine.store, input, commit).await
}

pub async fn press(
    State(engine): State<Engine>,
    Path((message, button)): Path<(MessageId, usize)>,
) -> Reply<wire::Sent> {
    let gone = || Refusal(StatusCode::NOT_FOUND, "that button no longer works".into());
    let entry = engine.store.run(move |db| db.log_entry(message)).await?.ok_or_else(gone)?;
    refuse_members(&engine.store, &engine.registry, &entry.conversation).await?;
    let input = owner_in(entry.conversation, &engine.store);
    let commit = engine.press(&input, message, button).await?.ok_or_else(gone)?;
    finish(&engine.store, input, commit).await
}

pub async fn read(
    State(store): State<Store>,
    State(registry): State<Registry>,
    Path(conversation): Path<Conversation>,
    Query(limit): Query<Limit>,
) -> Reply<wire::Transcript> {
    refuse_members(&store, &registry, &conversation).await?;
    let read = move |db: &Db| {
        let messages = db.transcript(&conversation, limit.or(50))?.into_iter().map(Into::into).collect();
        let questions = db.open_questions()?.into_iter().filter(|question| question.conversation == conversation);
        Ok(wire::Transcript { messages, questions: questions.filter_map(wire::Line::of).collect() })
    };
    Ok(Json(store.run(read).await?))
}

pub async fn list(State(store): State<Store>, State(registry): State<Registry>) -> Reply<Vec<wire::Listed>> {
    let viewer = registry.owner();
    let own = store.run(move |db| conversations::list(db, &viewer.config, &Person::Owner)).await?;
    let listed =
        |it| wire::Listed { title: conversations::title(&it), pinned: it.is_pinned, conversation: it.conversation };
    Ok(Json(own.into_iter().map(listed).collect()))
}

pub async fn commands() -> Json<Vec<wire::Command>> {
    Json(menu(features::ALL).map(|(name, about)| wire::Command { name: name.into(), about: about.into() }).collect())
}
