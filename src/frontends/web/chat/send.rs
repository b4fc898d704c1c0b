//! What a person sends from a chat's page. The browser gives each message and file a key, and sends it until it gets
//! an answer. A key counts once.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::{
    engine::{
        commands::{self, Input},
        failure::Advice,
        files::handle::Notes,
        ids::{ExternalId, MessageId, is_name},
        journal::act::Act,
        log::{conversation::Conversation, received::Received},
        people,
        queue::task::{NewTask, Origin},
        store::Db,
        trust::Trust,
    },
    features::notes::save_attachment,
    frontends::{
        api::body,
        conversations,
        web::{
            Web,
            notes::file,
            page::{Problem, Reply},
            visitor::Visitor,
        },
    },
};

const MAX_FILE_BYTES: usize = 50_000_000;
const MAX_FILES: usize = 20;
const UPLOAD_PATIENCE: Duration = Duration::from_secs(600);
/// The inbox remembers a key for longer than this.
const MAX_AGE: Duration = Duration::from_secs(2 * 24 * 3600);
/// The inbox's name for this front end.
const ACCOUNT: &str = "web";
/// An upload is held in memory.
static UPLOADS: Semaphore = Semaphore::const_new(2);

/// The keys that are being dealt with right now.
#[derive(Default)]
pub struct UnderWay(Mutex<HashSet<String>>);

fn external_id(input: &Input, key: &str) -> Reply<ExternalId> {
    let id = is_name(key).then(|| ExternalId(format!("web/{}/{key}", input.conversation)));
    id.ok_or(Problem::bad_request("The key is faulty. Reload the page."))
}

/// Runs `work` to its end, even if the browser goes away, and never twice at a time for one id.
async fn once(web: Web, id: ExternalId, work: impl Future<Output = Result<()>> + Send + 'static) -> Reply<StatusCode> {
    if !web.sending.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id.0.clone()) {
        return Err(Problem::Told(StatusCode::SERVICE_UNAVAILABLE, "I am still dealing with that.".into()));
    }
    let finished = tokio::spawn(async move {
        let result = work.await;
        web.sending.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&id.0);
        result
    });
    finished.await.map_err(anyhow::Error::from)??;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Outgoing {
    key: String,
    text: String,
    /// The keys of uploads.
    #[serde(default)]
    files: Vec<String>,
    /// How long ago it was written. So each try of an `/undo` means the same turn.
    #[serde(default)]
    age_ms: u64,
}

pub async fn message(
    State(web): State<Web>,
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Json(Outgoing { key, text, files, age_ms }): Json<Outgoing>,
) -> Reply<StatusCode> {
    let mut input = visitor.input_in(conversation).await?;
    if Duration::from_millis(age_ms) > MAX_AGE {
        return Err(Problem::bad_request(
            "This waited for over two days, and may have arrived before. Send it if you still want to.",
        ));
    }
    input.arrived -= Duration::from_millis(age_ms);
    if (text.trim().is_empty() && files.is_empty()) || files.len() > MAX_FILES {
        return Err(Problem::bad_request(format!("A message needs text, or up to {MAX_FILES} files.")));
    }
    let id = external_id(&input, &key)?;
    input.key = Some(key);
    let files = files.iter().map(|key| external_id(&input, key)).collect::<Reply<Vec<_>>>()?;
    let engine = web.engine.clone();
    once(web, id.clone(), async move {
        let own_id = id.clone();
        if engine.store.run(move |db| db.is_in_inbox(ACCOUNT, &own_id)).await? {
            return Ok(());
        }
        let commit = if files.is_empty() { Some(engine.typed(&input, &text).await) } else { None };
        let finish = move |db: &Db| {
            db.add_handled_to_inbox(ACCOUNT, &id)?;
            if commands::parse(&text).is_none() {
                conversations::name_after(db, &input.conversation, &text)?;
            }
            match commit {
                Some(commit) => commit(db),
                None => commands::message(task_with_files(db, &input, &text, &files)?)(db),
            }
        };
        engine.store.run(finish).await.map(drop)
    })
    .await
}

fn task_with_files(db: &Db, input: &Input, text: &str, files: &[ExternalId]) -> Result<NewTask> {
    let mut lines = Vec::new();
    let mut images = Vec::<PathBuf>::new();
    let mut trust = Trust::Own;
    for id in files {
        let saved = db.received(&input.conversation.chat, id)?.and_then(|received| received.file);
        let saved = saved.context(Advice("A file of this message has not arrived. Attach it again.".into()))?;
        let is_photo = file::picture_type(&saved.to_string_lossy()).is_some_and(|kind| !kind.contains("svg"));
        lines.push(format!("[The {} is saved as {}]", if is_photo { "photo" } else { "document" }, saved.display()));
        match is_photo {
            true => images.push(saved),
            // As on Telegram: somebody else has written it.
            false => trust = Trust::Outside,
        }
    }
    lines.push(text.into());

    let origin = Origin::Message { images, is_skill: false, is_in_inbox: false };
    Ok(NewTask {
        origin,
        trust,
        words: text.into(),
        ..NewTask::message(&input.conversation, &input.person, lines.join("\n").trim())
    })
}

#[derive(Deserialize)]
pub struct Upload {
    key: String,
    name: String,
}

pub async fn upload(
    State(web): State<Web>,
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Query(Upload { key, name }): Query<Upload>,
    body: Body,
) -> Reply<StatusCode> {
    let input = visitor.input_in(conversation).await?;
    let id = external_id(&input, &key)?;
    let _room = UPLOADS.acquire().await.map_err(anyhow::Error::from)?;
    let bytes = body::read_up_to(body, MAX_FILE_BYTES, UPLOAD_PATIENCE).await?;
    let act = Act::attachment(&input.person, &input.conversation);
    let (own_id, to) = (id.clone(), input.conversation);
    let save = move |notes: Notes| {
        if notes.store.run_blocking(|db| db.received(&to.chat, &own_id))?.is_some() {
            return Ok(());
        }
        let agent = notes.store.run_blocking(|db| people::agent_for(db, notes.viewer, &to, &db.settings(&to)?))?;
        let mut saved = save_attachment(notes, &act, agent, &name, &bytes)?;
        // The app's pages take a relative path for one in the default agent's notes.
        if agent.workspace != notes.viewer.default_agent.workspace {
            saved = agent.workspace.join(saved);
        }
        let received = Received { text: String::new(), file: Some(saved) };
        notes.store.run_blocking(|db| db.remember_received(&to.chat, &own_id, &received))
    };
    once(web, id, async move { visitor.sender.notes.run(save).await }).await
}

#[derive(Deserialize)]
pub struct Press {
    message: MessageId,
    button: usize,
}

pub async fn press(
    State(web): State<Web>,
    visitor: Visitor,
    Path(conversation): Path<Conversation>,
    Json(Press { message, button }): Json<Press>,
) -> Reply<StatusCode> {
    let input = visitor.input_in(conversation).await?;
    let id = external_id(&input, &format!("press-{message}-{button}"))?;
    let engine = web.engine.clone();
    once(web, id, async move {
        let commit = engine.press(&input, message, button).await?;
        engine.store.run(commit.context(Advice("That button no longer works.".into()))?).await.map(drop)
    })
    .await
}

pub async fn typing(visitor: Visitor, Path(conversation): Path<Conversation>) -> Reply<StatusCode> {
    let conversation = visitor.input_in(conversation).await?.conversation;
    visitor.sender.store.unsynced().run(move |db| db.note_typing(&conversation)).await?;
    Ok(StatusCode::NO_CONTENT)
}
