//! What is going on right now, and is of no interest after a restart: running turns and health.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
};

use chrono::Utc;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    ids::{Conversation, TaskId},
    redact,
    task::{Origin, Task},
    timing::Time,
};

#[derive(Default)]
pub struct Turns(watch::Sender<HashMap<TaskId, LiveTurn>>);

#[derive(Clone)]
pub struct LiveTurn {
    pub conversation: Conversation,
    /// Only a turn that a person began is previewed: a job may yet decide to stay silent.
    pub is_shown: bool,
    pub stop: CancellationToken,
    /// Cancelled before the reply is queued, so that no preview follows it.
    pub ended: CancellationToken,
    pub preview: watch::Sender<Preview>,
}

#[derive(Default)]
pub struct Preview {
    text: String,
    /// Counts the agent's messages; each starts the text afresh.
    pub message: u32,
    /// The tool at work, in a few words.
    pub activity: Option<String>,
}

impl Preview {
    pub fn restart(&mut self) {
        *self = Self { message: self.message + 1, ..Self::default() };
    }

    pub fn push(&mut self, delta: &str) {
        self.text.push_str(delta);
    }

    pub fn text(&self) -> String {
        redact::partial(&self.text)
    }
}

/// A turn is listed for as long as this lives.
pub struct Listed<'a> {
    turns: &'a Turns,
    id: TaskId,
    pub turn: LiveTurn,
}

impl Turns {
    pub fn list(&self, task: &Task) -> Listed<'_> {
        let turn = LiveTurn {
            conversation: task.conversation.clone(),
            is_shown: task.origin == Origin::User,
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            preview: watch::Sender::default(),
        };
        self.0.send_modify(|turns| _ = turns.insert(task.id, turn.clone()));
        Listed { turns: self, id: task.id, turn }
    }

    pub fn watch(&self) -> watch::Receiver<HashMap<TaskId, LiveTurn>> {
        self.0.subscribe()
    }

    /// Stops the turns that `which` picks, and returns them.
    pub fn stop(&self, which: impl Fn(TaskId) -> bool) -> Vec<TaskId> {
        let turns = self.0.borrow();
        turns.iter().filter(|(id, _)| which(**id)).inspect(|(_, turn)| turn.stop.cancel()).map(|(id, _)| *id).collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.turn.ended.cancel();
        self.turns.0.send_modify(|turns| _ = turns.remove(&self.id));
    }
}

/// How each long-running part is doing, by name.
#[derive(Default)]
pub struct Health(Mutex<BTreeMap<String, PartHealth>>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartHealth {
    pub last_success: Option<Time>,
    pub problem: Option<String>,
}

impl Health {
    /// Whether it had a problem until now.
    pub fn succeeded(&self, name: &str) -> bool {
        self.with(|parts| parts.insert(name.into(), PartHealth { last_success: Some(Utc::now()), problem: None }))
            .is_some_and(|part| part.problem.is_some())
    }

    /// Whether this is news, and so worth a line in the log.
    pub fn failed(&self, name: &str, problem: &str) -> bool {
        let problem = Some(redact::text(problem));
        self.with(|parts| {
            std::mem::replace(&mut parts.entry(name.into()).or_default().problem, problem.clone()) != problem
        })
    }

    pub fn forget(&self, name: &str) {
        self.with(|parts| parts.remove(name));
    }

    pub fn parts(&self) -> BTreeMap<String, PartHealth> {
        self.with(|parts| parts.clone())
    }

    fn with<T>(&self, work: impl FnOnce(&mut BTreeMap<String, PartHealth>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
