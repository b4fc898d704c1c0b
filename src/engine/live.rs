//! What is going on right now, and is of no interest after a restart: running turns and health.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    engine::{events::event, ids::TurnId, log::conversation::Conversation, turn::answer},
    sys::{clock::Clock, redact, timing::Time},
};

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
    /// The tool waits for the user's answer.
    pub is_asking: bool,
}

impl Preview {
    pub fn text(&self) -> String {
        let more = answer::so_far(&self.growing, self.expects_reasoning);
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

    pub fn set_asking(&self, id: TurnId, is_asking: bool) {
        if let Some(turn) = self.0.borrow().get(&id) {
            turn.preview.send_modify(|preview| preview.is_asking = is_asking);
        }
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
pub struct Health(watch::Sender<BTreeMap<String, PartHealth>>);

#[derive(Clone, Default)]
pub struct PartHealth {
    pub last_success: Option<Time>,
    pub problem: Option<String>,
    /// Ends the pause of a part that polls.
    alarm: Arc<Notify>,
}

impl Health {
    /// Records a success. Returns whether the part had a problem until now.
    pub fn succeeded(&self, name: &str) -> bool {
        self.with(name, |part| {
            part.last_success = Some(Clock::system().now());
            part.problem.take().is_some()
        })
    }

    /// Records a problem. Returns whether it is a new one, and so worth a line in the log.
    pub fn failed(&self, name: &str, problem: &str) -> bool {
        let problem = Some(redact::text(problem));
        self.with(name, |part| std::mem::replace(&mut part.problem, problem.clone()) != problem)
    }

    pub fn forget(&self, name: &str) {
        self.0.send_modify(|parts| _ = parts.remove(name));
    }

    /// Without members' sources.
    pub fn parts(&self) -> BTreeMap<String, PartHealth> {
        let mut parts = self.0.borrow().clone();
        parts.retain(|name, _| !event::is_private(name));
        parts
    }

    /// `None` until it has worked or failed.
    pub fn part(&self, name: &str) -> Option<PartHealth> {
        self.0.borrow().get(name).cloned()
    }

    pub fn watch(&self) -> watch::Receiver<BTreeMap<String, PartHealth>> {
        self.0.subscribe()
    }

    /// Returns after `time`, or as soon as the part is woken.
    pub async fn pause(&self, name: &str, time: Duration) {
        let alarm = self.with(name, |part| part.alarm.clone());
        let _ = tokio::time::timeout(time, alarm.notified()).await;
    }

    /// A part that is at work skips its next pause.
    pub fn wake(&self, name: &str) {
        self.part(name).inspect(|part| part.alarm.notify_one());
    }

    fn with<T: Default>(&self, name: &str, work: impl FnOnce(&mut PartHealth) -> T) -> T {
        let mut result = T::default();
        self.0.send_modify(|parts| result = work(parts.entry(name.into()).or_default()));
        result
    }
}
