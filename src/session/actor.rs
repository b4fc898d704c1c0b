//! The conversation actor: takes its lane's tasks one at a time, and stops its pi when idle.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chrono::Utc;
use tokio::{sync::watch, time::Instant};

use super::{
    control, outcome,
    record::End,
    seat::{Cast, Seat},
    slots::Slots,
    turn::Turn,
};
use crate::{
    app::App,
    budget, footprint,
    pi::Event,
    store::{Db, Queue},
    task::{self, Task},
    timing,
};

/// A conversation with a backlog keeps its slot this long before it lets a waiting one in.
const FAIR_SHARE: Duration = Duration::from_secs(30);

pub struct Actor {
    app: Arc<App>,
    slots: Arc<Slots>,
    lane: String,
    seat: Seat,
    changed: watch::Receiver<()>,
}

enum Next {
    Run(Box<(Task, Cast)>),
    /// Jobs wait for tomorrow's budget.
    Paused,
    Nothing,
}

impl Actor {
    pub fn new(app: Arc<App>, slots: Arc<Slots>, lane: String) -> Self {
        Self { seat: Seat::new(app.clone(), slots.clone()), changed: app.store.watch(Queue::Tasks), app, slots, lane }
    }

    /// Returns when there is neither work nor a pi.
    pub async fn run(mut self) -> Result<()> {
        let mut idle_since = Instant::now();
        while !self.app.closing.is_cancelled() {
            match self.next().await {
                Next::Run(next) => {
                    self.work(next.0, next.1).await;
                    idle_since = Instant::now();
                }
                Next::Nothing if self.seat.pi().is_none() => break,
                Next::Nothing | Next::Paused => self.idle(idle_since).await,
            }
        }
        self.seat.leave().await;
        if self.slots.are_all_free() {
            footprint::shrink();
        }
        Ok(())
    }

    async fn next(&mut self) -> Next {
        self.changed.mark_unchanged();
        let config = self.app.config();
        let lane = self.lane.clone();
        let next = move |db: &Db| {
            let paused = budget::is_spent(db, &config)?;
            match db.next_task(&lane, paused)? {
                Some(task) => Cast::of(db, config.clone(), &task).map(|cast| Next::Run(Box::new((task, cast)))),
                None if paused && db.next_task(&lane, false)?.is_some() => {
                    budget::announce_pause(db, &config).map(|()| Next::Paused)
                }
                None => Ok(Next::Nothing),
            }
        };
        self.app.store.insist(next).await
    }

    async fn work(&mut self, task: Task, cast: Cast) {
        let app = self.app.clone();
        let is_fresh = task.is_fresh();
        let mut turn = Turn::new(&app, &self.lane, task, cast);
        loop {
            let (end, successor) = if turn.task().tries >= task::MAX_TRIES {
                (End::Failed(task::given_up().into()), None)
            } else if let Some(end) = control::run(&mut turn, &mut self.seat).await {
                (end, None)
            } else {
                turn.run(&mut self.seat).await
            };
            // Whatever went wrong with it, the next turn gets a new one.
            let is_suspect = matches!(end, End::Failed(_) | End::Interrupted);
            let next = successor.map(|steering| turn.successor(steering));
            outcome::finish(&app, turn, end).await;
            match next {
                Some(next) => turn = next,
                None if is_suspect || is_fresh || (self.slots.is_wanted() && self.seat.held_for() > FAIR_SHARE) => {
                    return self.seat.leave().await;
                }
                None => return,
            }
        }
    }

    /// Returns when something may have changed.
    async fn idle(&mut self, since: Instant) {
        let config = self.app.config();
        let has_pi = self.seat.pi().is_some();
        let pi_ends = async {
            let Some(pi) = self.seat.pi() else { return std::future::pending().await };
            while let Ok(event) = pi.next().await {
                if let Event::Dialog { id, .. } | Event::Request { id, .. } = event {
                    pi.responder().cancel(&id).await;
                }
            }
        };
        let _yielding = tokio::select! {
            biased;
            () = pi_ends => None,
            _ = self.changed.changed() => return,
            () = self.app.closing.cancelled() => return,
            () = timing::sleep_until(timing::next_midnight(Utc::now(), config.zone)) => return,
            () = tokio::time::sleep_until(since + config.pi.idle_timeout), if has_pi => None,
            counted = self.slots.asked_to_yield(), if has_pi => Some(counted),
        };
        self.seat.leave().await;
        // Lets the waiting conversation take the slot before the count says again that one is wanted.
        tokio::task::yield_now().await;
    }
}
