//! The actor of a lane: takes its turns one at a time, and stops its agent when it is idle.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::watch, time::Instant};

use super::{
    SessionManager, commands, context::TurnContext, outcome, process::AgentProcess, record::End, run::Turn,
    slots::Slots,
};
use crate::{
    engine::{
        backend::Backends,
        people::{budget, viewer::Viewer},
        queue::{
            Queued,
            task::Task,
            turn::{self, Lane},
            typing,
        },
        store::{Db, Queue},
    },
    sys::{
        memory,
        timing::{self, Time},
    },
};

/// A conversation with a backlog keeps its slot this long before it lets a waiting one in.
const FAIR_SHARE: Duration = Duration::from_secs(30);

pub struct Actor {
    sessions: SessionManager,
    slots: Arc<Slots>,
    lane: Lane,
    process: AgentProcess,
    changed: watch::Receiver<()>,
}

enum Next {
    Run {
        queued: Queued,
        context: Box<TurnContext>,
    },
    /// A message is on its way.
    Prepare(Box<TurnContext>),
    /// Jobs wait for a model.
    WaitUntil(Time),
    /// Jobs wait for tomorrow's budget.
    WaitForMidnight,
    Nothing,
}

fn next(db: &Db, backends: &Backends, viewer: &Viewer, lane: &Lane) -> Result<Next> {
    let is_paused = budget::is_spent(db, viewer)?;
    if let Some(queued) = db.next_in_lane(lane, is_paused)? {
        let context = match &queued {
            Queued::Task(task) => TurnContext::of_task(db, backends, viewer.clone(), task)?,
            Queued::Command(command) => {
                TurnContext::of_conversation(db, backends, viewer.clone(), &command.conversation)?
            }
        };
        return Ok(Next::Run { queued, context: Box::new(context) });
    }
    if let Lane::Conversation(conversation) = lane
        && db.fact::<bool>(&typing(conversation))?.is_some()
    {
        db.forget(&typing(conversation))?;
        return Ok(Next::Prepare(TurnContext::of_conversation(db, backends, viewer.clone(), conversation)?.into()));
    }
    if is_paused && db.next_in_lane(lane, false)?.is_some() {
        budget::announce_pause(db, viewer)?;
        return Ok(Next::WaitForMidnight);
    }
    Ok(db.next_postponed(lane)?.map_or(Next::Nothing, Next::WaitUntil))
}

impl Actor {
    pub fn new(sessions: SessionManager, slots: Arc<Slots>, lane: Lane) -> Self {
        let SessionManager { store, workspaces, sandbox, .. } = sessions.clone();
        let changed = store.watch(Queue::TURNS);
        Self { process: AgentProcess::new(store, workspaces, sandbox, slots.clone()), changed, sessions, slots, lane }
    }

    /// Returns when there is neither work nor a running agent.
    pub async fn run(mut self) -> Result<()> {
        let mut idle_since = Instant::now();
        while !self.sessions.closing.is_cancelled() {
            self.changed.mark_unchanged();
            let viewer = self.sessions.registry.refresh(&self.sessions.store).await?;
            let (lane, backends) = (self.lane.clone(), self.sessions.backends.clone());
            match self.sessions.store.run_retrying(move |db| next(db, &backends, &viewer, &lane)).await? {
                Next::Run { queued, context } => {
                    match queued {
                        Queued::Task(task) => self.run_task(*task, *context).await?,
                        Queued::Command(command) => {
                            commands::run(&self.sessions, &mut self.process, command, &context).await?
                        }
                    }
                    if self.slots.is_wanted() && self.process.has_run_for() > FAIR_SHARE {
                        self.process.stop().await;
                    }
                    idle_since = Instant::now();
                }
                Next::Prepare(context) => {
                    self.prepare(&context).await;
                    idle_since = Instant::now();
                }
                Next::Nothing if self.process.session().is_none() => break,
                Next::Nothing | Next::WaitForMidnight => self.idle(idle_since, None).await,
                Next::WaitUntil(time) => self.idle(idle_since, Some(time)).await,
            }
        }
        self.process.stop().await;
        if self.slots.are_all_free() {
            memory::release_freed();
        }
        Ok(())
    }

    /// Starts the agent ahead of a message, unless another conversation would have to make room for it.
    async fn prepare(&mut self, context: &TurnContext) {
        if self.process.session().is_none() && self.slots.has_free() && context.check_agent().is_ok() {
            // The message tries again, and reports what is wrong.
            let _ = self.sessions.closing.run_until_cancelled(self.process.session_for(context)).await;
        }
    }

    /// Also runs the messages that the agent takes up right after it.
    async fn run_task(&mut self, task: Task, context: TurnContext) -> Result<()> {
        let shares_session = task.shares_session();
        let mut turn = Turn::new(&self.sessions, task, context);
        loop {
            let end = match turn.task.tries {
                turn::MAX_TRIES.. => End::Failed(turn::given_up().into()),
                _ => turn.run(&mut self.process).await,
            };
            // After any trouble the next turn gets a new process, which also tries the usual model again.
            let had_trouble = matches!(end, End::Failed(_) | End::Interrupted) || turn.record.fallback.is_some();
            let successor = turn.successor();
            outcome::finish(turn, end).await?;
            let Some(successor) = successor else {
                if had_trouble || !shares_session {
                    self.process.stop().await;
                }
                return Ok(());
            };
            turn = successor;
        }
    }

    /// Returns when something may have changed, and at midnight unless `until` is given.
    async fn idle(&mut self, since: Instant, until: Option<Time>) {
        let viewer = self.sessions.registry.owner();
        let is_running = self.process.session().is_some();
        let agent_ends = async {
            let Some(session) = self.process.session() else { return std::future::pending().await };
            while let Ok(event) = session.next().await {
                event.refuse();
            }
        };
        let store = &self.sessions.store;
        let wake_at = until.or(timing::next_midnight(store.now(), viewer.zone));
        let _yielding = tokio::select! {
            biased;
            () = agent_ends => None,
            _ = self.changed.changed() => return,
            () = self.sessions.closing.cancelled() => return,
            () = store.clock().sleep_until(wake_at) => return,
            () = tokio::time::sleep_until(since + viewer.config.pi.idle_timeout), if is_running => None,
            counted = self.slots.asked_to_yield(), if is_running => Some(counted),
        };
        self.process.stop().await;
        // Lets the waiting conversation take the slot before the count says again that one is wanted.
        tokio::task::yield_now().await;
    }
}
