//! Each transaction's time, and what a jump of the clock does to stored deadlines.

use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::TimeDelta;

use super::{Db, Queue, facts::Fact};
use crate::sys::{
    clock::{Correction, Skew, Timeline},
    timing::Time,
};

/// The timeline is stored along with a write, at most this often.
const SAVE_EVERY: Duration = Duration::from_secs(60);
const SAVE_WHILE_IDLE: Duration = Duration::from_hours(6);

pub struct Timekeeper {
    timeline: Timeline,
    read_at: Instant,
    saved_at: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub now: Time,
    pub settled: Time,
    pub correction: Option<Correction>,
    pub skew: Skew,
    pub jump: Option<TimeDelta>,
}

impl Timekeeper {
    pub fn new(timeline: Timeline) -> Self {
        Self { timeline, read_at: Instant::now(), saved_at: None }
    }

    pub fn read(&mut self, now: Time) -> Reading {
        let running = std::mem::replace(&mut self.read_at, Instant::now()).elapsed();
        let jump = self.timeline.advance(now, running);
        let Timeline { correction, skew, .. } = self.timeline;
        Reading { now, settled: self.timeline.settled(now), correction, skew, jump }
    }

    /// At the end of a transaction.
    pub fn save_if_due(&mut self, db: &Db, has_written: bool) -> Result<()> {
        let age = self.saved_at.map(|time| time.elapsed());
        let is_due = match has_written {
            true => db.must_store_time.get() || age.is_none_or(|age| age > SAVE_EVERY),
            false => age.is_some_and(|age| age > SAVE_WHILE_IDLE),
        };
        if is_due { self.save(db) } else { Ok(()) }
    }

    /// Whoever waits for a time looks again. What waits for a span, such as a throttle, waits no longer than that.
    pub fn follow_jump(&mut self, db: &Db, jump: TimeDelta) -> Result<()> {
        db.wake(Queue::ALL);
        if jump < TimeDelta::zero() {
            tracing::warn!("the clock has gone back to {}; schedules go on from there", db.now.format("%F %R UTC"));
            let shifts = [
                "UPDATE windows SET until = until + ?",
                "UPDATE tasks SET not_before = not_before + ? WHERE finished IS NULL",
            ];
            shifts.iter().try_for_each(|sql| db.execute(sql, [jump.num_milliseconds()]).map(drop))?;
            db.execute("DELETE FROM facts WHERE key GLOB 'quiet/*'", [])?;
            db.features.hooks().try_for_each(|hooks| hooks.clock_went_back(db, jump))?;
        }
        self.save(db)
    }

    fn save(&mut self, db: &Db) -> Result<()> {
        self.saved_at = Some(Instant::now());
        db.set_fact(&timeline_fact(), &self.timeline)
    }
}

/// What the clock has said so far.
pub fn timeline_fact() -> Fact<Timeline> {
    Fact::new("timeline")
}
