//! The approval that outside content needs before an agent other than pi gets it with a prompt.

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::context::TurnContext;
use crate::engine::{
    backend::event::{AgentEvent, Reply, Request},
    events::shared_state,
    log::pending_context::ContextItem,
    queue::task::Task,
    store::{Db, Store},
    trust::Trust,
};

/// Puts a request before the turn's dispatcher.
pub async fn ask(dispatcher: &mpsc::UnboundedSender<AgentEvent>, request: Request) -> Result<()> {
    let (reply, replied) = Reply::channel();
    dispatcher.send(AgentEvent::Request { request, reply }).ok().context("the tools are gone")?;
    replied.await.ok().flatten().context("the tools are gone")?.map(drop)
}

/// Returns the items of pending context that go with the task, or `None` if the task itself may not go.
/// `prompt_trust` is that of the system prompt.
pub async fn approve(
    store: &Store,
    context: &TurnContext,
    task: &Task,
    prompt_trust: Trust,
    dispatcher: &mpsc::UnboundedSender<AgentEvent>,
) -> Result<Option<Vec<ContextItem>>> {
    let (own, keys) = (task.clone(), context.agent.events.show.clone());
    let look = move |db: &Db| {
        let items = if own.reads_session() { db.pending_context(&own.conversation)? } else { Vec::new() };
        Ok((items, shared_state::read(db, &keys)?))
    };
    let (mut items, state) = store.run_retrying(look).await?;
    let parts = [
        (task.trust, task.prompt.as_str()),
        (state.trust, &state.text),
        (prompt_trust, "[What the script of its system prompt has fetched]"),
    ];
    let is_needed = parts.iter().any(|(trust, _)| *trust < Trust::Own);
    let all = parts.into_iter().chain(items.iter().map(|item| (item.trust, item.text.as_str())));
    let outside = Vec::from_iter(all.filter(|(trust, _)| *trust < Trust::Own).map(|(_, text)| text.to_owned()));
    if outside.is_empty() {
        return Ok(Some(items));
    }
    let task = task.clone();
    if ask(dispatcher, Request::ShowOutside { texts: outside }).await.is_ok() {
        store.run(move |db| db.lower_trust(&task, Trust::Outside)).await?;
    } else if is_needed {
        return Ok(None);
    } else if let Some(through) = items.last().map(|item| item.id) {
        // Or every later message would ask about them again.
        store.run(move |db| db.clear_context(&task.conversation, through)).await?;
        items.retain(|item| item.trust == Trust::Own);
    }
    Ok(Some(items))
}
