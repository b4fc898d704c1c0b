//! Waking at a time of the wall clock, also after the machine has slept.
//!
//! tokio-cron-scheduler only wakes, with one job for the earliest due time. It gets no cron
//! expressions: it would freeze the zone's offset, and it reads the day fields unlike crontab.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::sys::{clock::Clock, timing::Time};

/// A job fires up to two seconds early, or half a second late, so the last stretch is a plain sleep.
const LAST_STRETCH: Duration = Duration::from_secs(4);

pub struct Alarm {
    clock: Clock,
    /// Made on first use: it ticks twice a second.
    scheduler: Option<JobScheduler>,
    job: Option<Job>,
    rung: Arc<Notify>,
    time: Option<Time>,
    is_near: bool,
}

impl Alarm {
    pub fn new(clock: Clock) -> Self {
        Self { clock, scheduler: None, job: None, rung: Arc::default(), time: None, is_near: false }
    }

    pub async fn set(&mut self, time: Option<Time>) -> Result<()> {
        let wait = time.map(|time| (time - self.clock.now()).to_std().unwrap_or_default());
        self.time = time;
        self.is_near = wait.is_some_and(|wait| wait <= LAST_STRETCH);
        if let (Some(scheduler), Some(job)) = (&self.scheduler, self.job.take()) {
            scheduler.remove(&job.guid()).await?;
        }
        if self.is_near {
            return Ok(());
        }
        let Some(wait) = wait else { return Ok(()) };
        let scheduler = match &mut self.scheduler {
            Some(scheduler) => scheduler,
            empty => {
                let scheduler = JobScheduler::new_with_channel_size(8).await?;
                scheduler.start().await?;
                empty.insert(scheduler)
            }
        };
        let rung = self.rung.clone();
        let job = Job::new_one_shot(wait - LAST_STRETCH / 2, move |_, _| rung.notify_one())?;
        scheduler.add(job.clone()).await?;
        self.job = Some(job);
        Ok(())
    }

    /// May ring early: the caller looks at the clock and sets it again.
    pub async fn rings(&self) {
        if self.is_near || self.time.is_none() {
            return self.clock.sleep_until(self.time).await;
        }
        // The job keeps its time of the wall clock, which is far off once the clock has gone back.
        tokio::select! {
            () = self.rung.notified() => {}
            () = self.clock.jumped() => {}
        }
    }
}
