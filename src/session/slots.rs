//! `max_processes`: who may run an agent process, and when an idle one has to make room.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

pub struct Slots {
    count: usize,
    free: Arc<Semaphore>,
    /// How many slots are still needed: the conversations that wait, minus the idle ones that are stopping.
    wanted: watch::Sender<isize>,
}

pub type Slot = OwnedSemaphorePermit;

/// Takes its amount back out of `wanted` when it is dropped.
pub struct Counted<'a>(&'a Slots, isize);

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { count, free: Arc::new(Semaphore::new(count)), wanted: watch::Sender::new(0) }
    }

    /// First come, first served.
    pub async fn take(&self) -> anyhow::Result<Slot> {
        if let Ok(slot) = self.free.clone().try_acquire_owned() {
            return Ok(slot);
        }
        let _waiting = self.want(1);
        Ok(self.free.clone().acquire_owned().await?)
    }

    pub fn has_free(&self) -> bool {
        self.free.available_permits() > 0
    }

    pub fn are_all_free(&self) -> bool {
        self.free.available_permits() == self.count
    }

    pub fn is_wanted(&self) -> bool {
        *self.wanted.borrow() > 0
    }

    /// Returns when the caller should give up its slot. It holds on to the result until it has.
    pub async fn asked_to_yield(&self) -> Counted<'_> {
        let _ = self.wanted.subscribe().wait_for(|wanted| *wanted > 0).await;
        self.want(-1)
    }

    fn want(&self, amount: isize) -> Counted<'_> {
        self.wanted.send_modify(|wanted| *wanted += amount);
        Counted(self, amount)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.wanted.send_modify(|wanted| *wanted -= self.1);
    }
}
