//! What is going on right now, and is of no interest after a restart: running turns and health.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use chrono::Utc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{conversation::Conversation, ids::TurnId, speech, timing::Time};
use crate::sys::redact;

/// The turns that are running.
#[derive(Clone, Default)]
pub struct Turns(watch::Sender<HashMap<TurnId, LiveTurn>>);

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
    /// What the agent's finished messages of this turn say.
    pub said: String,
    /// The message that is still growing, as the model writes it.
    pub growing: String,
    /// This model's answers begin with reasoning that has no opening tag.
    pub expects_reasoning: bool,
    /// The tool at work, in a few words.
    pub activity: Option<String>,
}

impl Preview {
    pub fn text(&self) -> String {
        let more = speech::so_far(&self.growing, self.expects_reasoning);
        let gap = if self.said.is_empty() || more.is_empty() { "" } else { "\n\n" };
        redact::partial(&format!("{}{gap}{more}", self.said))
    }
}

/// A turn counts as running for as long as this lives.
pub struct Registration {
    turns: Turns,
    id: TurnId,
    pub turn: LiveTurn,
}

impl Turns {
    pub fn register(&self, id: TurnId, conversation: &Conversation, is_shown: bool) -> Registration {
        let turn = LiveTurn {
            conversation: conversation.clone(),
            is_shown,
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            preview: watch::Sender::default(),
        };
        self.0.send_modify(|turns| _ = turns.insert(id, turn.clone()));
        Registration { turns: self.clone(), id, turn }
    }

    pub fn watch(&self) -> watch::Receiver<HashMap<TurnId, LiveTurn>> {
        self.0.subscribe()
    }

    /// Stops the turns that `which` picks, and returns them.
    pub fn stop(&self, which: impl Fn(TurnId) -> bool) -> Vec<TurnId> {
        let mut stopped = Vec::new();
        for (id, turn) in self.0.borrow().iter().filter(|(id, _)| which(**id)) {
            turn.stop.cancel();
            stopped.push(*id);
        }
        stopped
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.turn.ended.cancel();
        self.turns.0.send_modify(|turns| _ = turns.remove(&self.id));
    }
}

/// How each long-running part is doing, by name.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, PartHealth>>>);

#[derive(Clone, Default)]
pub struct PartHealth {
    pub last_success: Option<Time>,
    pub problem: Option<String>,
}

impl Health {
    /// Records a success. Returns whether the part had a problem until now.
    pub fn succeeded(&self, name: &str) -> bool {
        self.with(|parts| parts.insert(name.into(), PartHealth { last_success: Some(Utc::now()), problem: None }))
            .is_some_and(|part| part.problem.is_some())
    }

    /// Records a problem. Returns whether it is a new one, and so worth a line in the log.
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
